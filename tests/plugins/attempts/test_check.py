import asyncio

import pytest
from temporalio.testing import ActivityEnvironment

from perdure.core.errors import UnknownSession
from perdure.plugins.attempts.activities import run_check
from perdure.plugins.attempts.records import Check
from support.waiting import eventually


async def test_a_check_runs_once_in_the_sandbox_of_a_closed_session(world, model, sites):
    (world.cwd / ".env").write_text("API_TOKEN=tok-4f9a8b7c6d5e4f3a2b1c\n")
    session, site = await world.run(None), sites()
    await world.client.close(session.id)
    await world.client.wait(session.id)
    events = await session.events()

    def check(key, command, stop=False, **more):
        request = Check(session=session.id, key=key, command=command, **more)
        return asyncio.ensure_future(ActivityEnvironment().run(run_check, world.services, request, stop=stop))

    script = "echo x >> runs; until test -e go; do sleep .02; done; seq 99999; cat .env; exit 3"
    lost = check("a", script)
    await eventually((world.cwd / "runs").exists, "the check to start")
    lost.cancel()
    (world.cwd / "go").touch()
    done = await check("a", script)
    assert done == await check("a", script) and (world.cwd / "runs").read_text() == "x\n"
    assert done.exit_code == 3 and done.output.startswith("1\n2\n") and len(done.output) <= 16_000
    assert "API_TOKEN=[masked" in done.output

    escape = await check("b", f"touch {world.cwd.parent}/out; curl -fsS {site.url}")
    assert not (escape.passed or site.requests or (world.cwd.parent / "out").exists())
    slow = await check("c", "sleep 60", timeout_seconds=0.1)
    assert slow.timed_out and slow.exit_code is None and slow.output == "[The check timed out after 0.1 s.]"
    assert (await check("d", "true")).passed
    lost = check("e", "touch began; sleep 600")
    await eventually((world.cwd / "began").exists, "the check to start")
    lost.cancel()
    stopped = await check("e", "-", stop=True)
    assert (stopped.exit_code, stopped.output) == (None, "[The check was stopped.]")
    assert not model.requests and await session.events() == events
    with pytest.raises(UnknownSession):
        await run_check(world.services, Check(session="nobody", key="a", command="true"))
