"""`ship --label` and `queues`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .flags import SessionFlags
from .invoke import AsJson, Commands, connected
from .terminal import note, say, say_json

if TYPE_CHECKING:
    from ...plugins.ship.queue import QueueStatus

app = Commands()


@app.command()
async def queues(json: AsJson = False) -> None:
    """Show the queues of labelled issues, with their jobs and what they have spent."""
    from ..queues import Queue

    async with connected() as client:
        found = [await queue.status() for queue in await Queue.all_running(client)]
    for status in found:
        _show(status, json=json)
    if not (found or json):
        note("No queue is running. `perdure ship --label NAME` starts one.")


async def start_queue(label: str, given: dict[str, Any], flags: SessionFlags, *, json: bool) -> None:
    """`given` has the fields of its input that the user has named, besides the flags."""
    from ...plugins.ship.queue import QueueInput
    from ..queues import Queue

    id = _id_of(label, flags)
    input = QueueInput.model_validate({**dict(await flags.settle(id)), **given, "label": label})
    async with connected() as client:
        queue = Queue(client, id)
        if not await queue.start(input, {*given, *flags.options(new=False).to_data()}):
            note("The queue is running already. What you have named applies to its next jobs.", color="dim")
        _show(await queue.first_look(), json=json)
    note(f"Show it: perdure queues. Stop it: perdure ship --label {shlex.quote(label)} --stop", color="dim")


async def stop_queue(label: str, flags: SessionFlags, *, json: bool) -> None:
    from ...core.errors import SetupError
    from ..queues import Queue

    async with connected() as client:
        if not await (queue := Queue(client, _id_of(label, flags))).running():
            raise SetupError(f"this clone has no queue for the label {label}. `perdure queues` lists all")
        await queue.stop()
        status = (await queue.status()).replace(waiting="stopped")
    _show(status, json=json)
    if status.jobs:
        note("Its open jobs go on. `perdure ship --id ID --stop` ends one.", color="dim")


def _id_of(label: str, flags: SessionFlags) -> str:
    from ...plugins.ship.queue import queue_id
    from ..starting import full_path

    here = Path(full_path(flags.cwd or "."))
    return queue_id(
        str(next((each for each in (here, *here.parents) if (each / ".git").exists()), here)), label
    )


def _show(status: "QueueStatus", *, json: bool) -> None:
    from ..configuration import table

    if json:
        say_json(status.to_json())
        return
    budget = "" if status.max_cost is None else f" of ${status.max_cost:,.2f}"
    counts = f"{len(status.jobs)} of {status.at_once} open, {status.backlog} in line, {status.ended} ended"
    say(f"Label {status.label}{f' in {status.repo.url}' if status.repo else ''}: {status.waiting}")
    say(f"  {counts}. Spent ${status.cost:,.2f}{budget}.")
    rows = [
        (f"#{job.number}", job.session, f"${job.cost:,.2f}", job.line, job.pull_url or "")
        for job in status.jobs
    ]
    for line in table(*rows):
        say(f"  {line}")
    for failure in status.failures:
        say(f"  Could not begin {failure}", color="yellow")
    if status.ignored:
        say(f"  Left alone, since the label is from someone without write access: {status.ignored}")
    if status.unread:
        numbers = ", ".join(f"#{number}" for number in status.unread)
        say(
            f"  Changed since the label. Read each, then comment or label it again: {numbers}", color="yellow"
        )
