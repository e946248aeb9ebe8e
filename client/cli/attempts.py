"""`attempts`, and the flags with which other commands start some."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .exits import ExitCode
from .flags import duration
from .invoke import AsJson, Commands, SessionId, connected
from .terminal import say_json

if TYPE_CHECKING:
    from ...core.wire import Prompt
    from ...plugins.attempts.records import Compare

app = Commands()

AttemptCount = Annotated[
    int | None,
    typer.Option(
        "--attempts", metavar="N", min=2, max=8, help="Try the task in N worktrees, and keep the best."
    ),
]
AttemptModels = Annotated[
    list[str] | None,
    typer.Option(
        "--attempt-model", metavar="MODEL", help="The attempts take these models in turn. Repeatable."
    ),
]
CheckCommand = Annotated[
    str | None, typer.Option("--check", metavar="COMMAND", help="The command that judges each attempt.")
]
CheckTimeout = Annotated[
    float | None,
    typer.Option("--check-timeout", metavar="TIME", parser=duration, help="For each check. By default, 30m."),
]
Picking = Annotated[
    Literal["ask", "smallest"] | None,
    typer.Option(
        "--pick", metavar="ask|smallest", help="Which attempt wins. `run` asks if it has a terminal."
    ),
]


def comparing(
    count: int | None,
    models: list[str] | None,
    check: str | None,
    timeout: float | None,
    pick: Literal["ask", "smallest"] | None,
    *,
    asks: bool,
) -> "Callable[[Prompt], Compare] | None":
    """What the flags ask for, given the task. None if they ask for no attempts."""
    if count is None:
        given = {"--attempt-model": models, "--check": check, "--check-timeout": timeout, "--pick": pick}
        for flag in (flag for flag, value in given.items() if value is not None):
            raise typer.BadParameter("it needs --attempts", param_hint=flag)
        return None
    from ...plugins.attempts.records import CHECK_SECONDS, Compare

    if check is not None and not check.strip():
        raise typer.BadParameter("it is empty", param_hint="--check")
    if pick == "smallest" and not check:
        raise typer.BadParameter("only a check can say which attempts pass", param_hint="--pick")
    if len(models or ()) > count:
        raise typer.BadParameter("there are more models than attempts", param_hint="--attempt-model")
    request = Compare.model_validate(
        {
            "prompt": {},
            "count": count,
            "models": models or (),
            "check": check,
            "check_timeout_seconds": timeout or CHECK_SECONDS,
            "pick": pick or ("ask" if asks else "smallest"),
        }
    )
    return lambda prompt: request.replace(prompt=prompt)


@app.command()
async def attempts(
    id: SessionId,
    show: Annotated[
        int | None, typer.Option(metavar="N", help="Print one attempt's answer, diff and check.")
    ] = None,
    pick: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Apply one, and remove the rest.")
    ] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Remove them all, and apply none.")] = False,
    json: AsJson = False,
) -> None:
    """Compare a session's attempts, or pick one."""
    from pydantic_core import to_json

    from . import scoreboard

    if (show is not None) + (pick is not None) + discard > 1:
        raise typer.BadParameter("give only one of --show, --pick and --discard")
    async with connected() as client:
        comparison = await (client.pick(id, pick) if pick or discard else client.comparison(id))
        if show is not None:
            if not 1 <= show <= len(comparison.attempts):
                raise typer.BadParameter(
                    f"there are {len(comparison.attempts)} attempts", param_hint="--show"
                )
            attempt = comparison.attempts[show - 1]
            evidence = await client.evidence(attempt)
            if json:
                say_json(to_json(comparison.report()["attempts"][show - 1] | evidence.to_data()))
            else:
                scoreboard.show_attempt(attempt, evidence)
        elif json:
            say_json(to_json(comparison.report()))
        else:
            await scoreboard.show(client, id, comparison)
    if (pick or discard) and (comparison.problem or not comparison.over):
        raise typer.Exit(ExitCode.OTHER)
