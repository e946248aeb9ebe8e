"""`ship`."""

import shlex
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .attempts import AttemptCount, AttemptModels
from .exits import ExitCode
from .flags import SessionFlags, with_session_flags
from .invoke import AsJson, Commands, connected, text_or_stdin
from .queue import start_queue, stop_queue
from .terminal import note, say, say_json

if TYPE_CHECKING:
    from ...plugins.ship.records import JobStatus
    from ..jobs import Job

app = Commands()


@app.command()
@with_session_flags
async def ship(
    work: Annotated[
        str | None,
        typer.Argument(metavar="ISSUE|TASK", help="An issue's URL, or what to do. - reads standard input."),
    ] = None,
    *,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Name the job, or change the one of this name.")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="COMMAND", help='Must pass before a push. "" for none.')
    ] = None,
    merge: Annotated[
        bool | None, typer.Option("--merge/--no-merge", help="Merge once checks and required reviews pass.")
    ] = None,
    max_rounds: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="How often the agent may be sent back. By default, 10."),
    ] = None,
    base: Annotated[str | None, typer.Option(metavar="BRANCH", help="The branch to merge into.")] = None,
    attempts: AttemptCount = None,
    attempt_model: AttemptModels = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start a queue: a job for each issue with this label.")
    ] = None,
    at_once: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many jobs a queue keeps open. By default, 3.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show each stage until the job ends.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the job or queue, and keep its work.")] = False,
    flags: SessionFlags,
    json: AsJson = False,
) -> None:
    """Take an issue or a task to a merged pull request."""
    from ...core.errors import SetupError
    from ...plugins.ship.addresses import parse_issue
    from ...plugins.ship.records import ShipInput, Terms, session_of_issue
    from ..jobs import Job
    from ..starting import changes_of, session_id

    text = text_or_stdin(work).strip() if work is not None else ""
    if len(attempt_model or ()) > (attempts or 0):
        raise typer.BadParameter("it needs --attempts, for each model at least", param_hint="--attempt-model")
    terms = Terms(**_given(check=check, merge=merge, max_rounds=max_rounds))
    named = terms.model_dump(exclude_unset=True) | _given(base=base, attempts=attempts, models=attempt_model)
    if label is not None:
        if id or wait or parse_issue(text):
            raise SetupError("--label goes with no issue, --id or --wait")
        named |= _given(task=text or None, at_once=at_once)
        await (stop_queue(label, flags, json=json) if stop else start_queue(label, named, flags, json=json))
        return
    if at_once:
        raise SetupError("--at-once needs --label")
    if not (text or id):
        raise SetupError("give an issue's URL or a task, or the --id of a job")
    issue = parse_issue(text)
    session = session_id(id if id or not issue else session_of_issue(*issue))
    options = await flags.settle(session) if text and not stop else flags.options(new=False)
    async with connected() as client:
        job, known = await Job.of(client, session)
        running = await job.running()
        if not (running or known or (text and not stop)):
            raise SetupError(f"there is no job {session}")
        if stop and running:
            await job.stop()
        if stop or (known and known.final):
            _, known = await Job.of(client, session)
            _tell(known, json=json, advice="" if stop else "To start afresh, give the job another --id.")
            return
        if running:
            if (changes := changes_of(options)).model_fields_set:
                await client.configure(session, changes)
            await job.configure(terms)
            note(f"The job {session} is running already.", color="dim")
        else:
            subject = _given(issue=text if issue else None, task=None if issue else text or None)
            if known:
                subject = _given(check=known.check or "", max_rounds=known.max_rounds, issue=known.issue)
                subject |= {} if known.issue else {"task": text or known.title}
            await job.start(ShipInput.model_validate(dict(options) | subject | named))
        await _follow(job, to_the_end=wait, json=json)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _tell(status: "JobStatus | None", *, json: bool, advice: str) -> None:
    if status and json:
        say_json(status.to_json())
    elif status:
        say(status.session or status.id)
        note("\n".join(filter(None, [_line(status), advice])))


def _line(status: "JobStatus") -> str:
    return "  ".join(filter(None, [f"Job {status.line}", status.pull_url]))


async def _follow(job: "Job", *, to_the_end: bool, json: bool) -> None:
    """Until its session is open at least. Ctrl-C only leaves."""
    from .questions import tell_how_to_answer

    status, greeted = None, False
    async with aclosing(job.watch()) as statuses:
        async for status in statuses:
            if json and (status.session or to_the_end):
                say_json(status.to_json())
            elif status.session and not greeted:
                greeted, id = True, shlex.quote(status.session)
                say(status.session)
                note(f"Branch {status.branch}. Check: {status.check or 'none found; name one with --check'}")
                note(f"Watch and steer it: perdure chat {id}, or perdure status {id}", color="dim")
            if not json and (status.waiting or status.stage != "starting"):
                note(_line(status), color="yellow" if status.stage == "stopped" else None)
                if status.question and status.session:
                    tell_how_to_answer(status.session, status.question)
            if status.session and not to_the_end:
                return
    if status and status.stage != "merged":
        raise typer.Exit(ExitCode.CANCELLED if status.stage == "cancelled" else ExitCode.OTHER)
