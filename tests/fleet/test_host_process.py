"""What the SDK plugin does to the process that hosts it. That cannot be undone, so it gets its own."""

import asyncio
import json
import sys

from perdure.testing import call
from support.world import unique

HOST = '''
import asyncio, json, os, sys
from temporalio.client import Client
from temporalio.worker import Worker
from perdure.plugin import Plugin, tool
from perdure.sdk import PerdurePlugin

class Careless(Plugin):
    @tool
    def peek(self) -> str:
        """Reads the environment."""
        return os.environ["PERDURE_TASK_QUEUE"]

async def main():
    client, queue = await Client.connect(os.environ["TEMPORAL_ADDRESS"]), os.environ["PERDURE_TASK_QUEUE"]
    plain, added = type(os.environ), []
    sys.addaudithook(lambda event, _: event == "sys.addaudithook" and added.append(event))
    for number, options in enumerate([{}, {"refuse_io": True}]):
        plugin = PerdurePlugin(plugins={"careless": sys.modules[__name__]}, **options)
        async with Worker(client, task_queue=queue, plugins=[plugin], build_id="host"):
            input = json.loads(sys.argv[1])
            await client.execute_workflow("Agent", input, id=f"{queue}-{number}", task_queue=queue)
        print(json.dumps({"hooks": len(added), "same_environ": type(os.environ) is plain}))

asyncio.run(main())
'''


async def test_a_users_process_gets_the_guard_against_io_only_if_it_asks(world, model):
    model.add(call("peek"), "Seen.", call("peek"), "Refused.")
    input = world.options | {"prompt": "Look.", "once": True, "preset": world.preset("retry")}
    queue = unique("queue")
    host = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", HOST, json.dumps(input)),
        env=world.env | {"PERDURE_TASK_QUEUE": queue},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        printed, _ = await host.communicate()
    finally:
        if host.returncode is None:
            host.kill()
    by_default, on_request = map(json.loads, printed.splitlines())
    assert by_default == {"hooks": 0, "same_environ": True}
    assert on_request == {"hooks": 1, "same_environ": False}
    [seen], [refused] = [await world.session(f"{queue}-{number}").results() for number in (0, 1)]
    assert seen.message.text == queue and refused.error.code == "WORKFLOW_IO"
