"""`run`, `start` and `wait`."""

import sys
from contextlib import aclosing, nullcontext
from typing import Annotated

import typer

from .attempts import AttemptCount, AttemptModels, CheckCommand, CheckTimeout, Picking, comparing
from .exits import ExitCode
from .flags import SessionFlags, with_session_flags
from .invoke import AsJson, Commands, Images, SessionId, connected, text_or_stdin
from .terminal import is_interactive, note, say, say_json

app = Commands()

Task = Annotated[str | None, typer.Argument(metavar="TASK", help="What to do. - reads standard input.")]
ChosenId = Annotated[
    str | None, typer.Option("--id", metavar="ID", help="Name the session, or continue the one of this name.")
]
Ephemeral = Annotated[
    bool, typer.Option("--ephemeral", help="Use a private stack that ends with this command (run only).")
]
WaitForApproval = Annotated[
    bool, typer.Option("--wait-for-approval", help="With no terminal, leave approvals open, not rejected.")
]


@app.command()
@with_session_flags
async def run(
    task: Task = None,
    *,
    id: ChosenId = None,
    flags: SessionFlags,
    image: Images = None,
    attempts: AttemptCount = None,
    attempt_model: AttemptModels = None,
    check: CheckCommand = None,
    check_timeout: CheckTimeout = None,
    pick: Picking = None,
    ephemeral: Ephemeral = False,
    wait_for_approval: WaitForApproval = False,
    json: Annotated[bool, typer.Option("--json", help="Print the events as JSON Lines.")] = False,
) -> None:
    """Run a task and print the answer."""
    from ...core.errors import SetupError
    from ...host.local import private
    from ..starting import session_id
    from .foreground import Attendant

    asks = is_interactive() and not json
    compare = comparing(attempts, attempt_model, check, check_timeout, pick, asks=asks)
    if compare and ephemeral:
        raise typer.BadParameter("attempts that do not pass would be lost", param_hint="--ephemeral")
    goes_on = task is None and id is not None and flags.has_budget and not compare
    text = _piped() if goes_on else text_or_stdin(task)
    if not (text.strip() or image or goes_on):
        raise SetupError("there is no task: give one as an argument or on standard input")
    async with private.ephemeral() if ephemeral else nullcontext():
        id = session_id(id)
        options = await flags.settle(id)
        async with connected() as client:
            if not text.strip() and not image:
                await client.status(id)  # Only a session that exists can go on.
                text = "continue"
            message = await client.compose(text, images=image or ())
            if compare:
                from .comparing import Referee

                referee = Referee(client, id, json=json, wait_for_approval=wait_for_approval)
                raise typer.Exit(await referee.run(compare(message), options))
            attendant = Attendant(client, id, json=json, wait_for_approval=wait_for_approval)
            raise typer.Exit(await attendant.run(message, options))


@app.command()
@with_session_flags
async def start(
    task: Task = None,
    *,
    id: ChosenId = None,
    flags: SessionFlags,
    image: Images = None,
    attempts: AttemptCount = None,
    attempt_model: AttemptModels = None,
    check: CheckCommand = None,
    check_timeout: CheckTimeout = None,
    pick: Picking = None,
    ephemeral: Ephemeral = False,
    wait_for_approval: WaitForApproval = False,
    json: AsJson = False,
) -> None:
    """Start an agent in the background and print its id."""
    from pydantic_core import to_json

    from ..starting import session_id

    if ephemeral:
        raise typer.BadParameter("the agent would end at once; use `run`", param_hint="--ephemeral")
    compare = comparing(attempts, attempt_model, check, check_timeout, pick, asks=False)
    text = _piped() if task is None else text_or_stdin(task)
    if compare and not (text.strip() or image):
        raise typer.BadParameter("it needs a task", param_hint="--attempts")
    id = session_id(id)
    options = await flags.settle(id)
    async with connected() as client:
        message = await client.compose(text, images=image or ()) if task or text.strip() or image else None
        await client.start(None if compare else message, id=id, options=options)
        if compare and message:
            await client.compare(id, compare(message))
        if stalled := (await client.wait_until_open(id)).stalled:
            note(f"Waiting: {stalled}", color="yellow")
        if json:
            say_json(to_json({"id": id, "ui": client.ui_url(id)}))
        else:
            say(id)


@app.command()
async def wait(id: SessionId, json: AsJson = False) -> None:
    """Wait until an agent is at rest, and print its last answer."""
    from ...core.events import Event, PersonAsked
    from ...plugins.attempts.records import comparison_in
    from ..follow import Stalled
    from .foreground import report_end
    from .questions import tell_how_to_answer

    async with connected() as client:
        head, status = await client.head(id), await client.status(id)
        if (comparison := comparison_in(status)) and (comparison.turn, "idle") == (
            status.turn,
            status.status,
        ):
            from .comparing import Referee

            code = await Referee(client, id, json=False, wait_for_approval=True).watch(quiet=json)
            if json:
                say_json((await client.status(id)).to_json())
            raise typer.Exit(code)
        told = {question.id: question for question in status.questions}
        for question in told.values():
            tell_how_to_answer(id, question)
        async with aclosing(client.follow(id, start=head or 0, until_idle=True)) as updates:
            async for update in updates:
                match update:
                    case Stalled(reason=str(reason)):
                        note(f"Waiting: {reason}", color="yellow")
                    case Event(body=PersonAsked() as question) if question.id not in told:
                        tell_how_to_answer(id, question)
        status = await client.status(id)
        if json:
            say_json(status.to_json())
        elif answer := await client.last_answer(id):
            say(answer.removesuffix("\n"))
    if status.stalled:
        note(f"perdure: {id}: {status.stalled}", color="red")
        raise typer.Exit(ExitCode.OTHER)
    if status.last_reason:
        raise typer.Exit(report_end(id, status.last_reason))


def _piped() -> str:
    """Where the task is optional, a terminal is not asked for one."""
    return "" if sys.stdin is None or sys.stdin.isatty() else text_or_stdin(None)
