"""A comparison as text: the attempts side by side, and one of them in full."""

import shlex
import textwrap
from collections.abc import Callable
from itertools import zip_longest

from ...core.records import one_line
from ...core.wire import Status
from ...plugins.attempts.records import Attempt, Comparison, Evidence
from ..agents import AgentClient
from ..display import describe_end
from .describe import describe_cost, describe_count
from .questions import tell_how_to_answer
from .review import show_lines
from .terminal import note, say

_HEADINGS = ("#", "RESULT", "DIFF", "FILES", "STEPS", "TOKENS", "COST", "MODEL")


async def show(
    client: AgentClient, id: str, comparison: Comparison, write: Callable[..., None] = say
) -> None:
    """The table, what is to be known of each attempt, and what can be done next."""
    live = [
        stored.status
        for each in comparison.attempts
        if not each.ending and (stored := await client.store.session(each.session))
    ]
    show_table(comparison, write, live)
    write(comparison.summary())
    for status in live:
        for question in status.questions:
            tell_how_to_answer(status.id, question)
    advise(id, comparison, kept=bool(comparison.winner and await client.head(comparison.winner.session)))


def show_table(comparison: Comparison, write: Callable[..., None], live: list[Status] | None = None) -> None:
    statuses = {status.id: status for status in live or ()}
    rows = [_HEADINGS, *(_row(each, statuses.get(each.session)) for each in comparison.attempts)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, attempt in zip_longest(rows, (None, *comparison.attempts)):
        line = "  ".join(map(str.ljust, row, widths)).rstrip()
        write(line, color="dim" if attempt is None else None if attempt.objection else "green")
        for remark in _remarks(attempt) if attempt else ():
            write(f"   {remark}", color="yellow")


def advise(id: str, comparison: Comparison, *, kept: bool) -> None:
    verb = f"perdure attempts {shlex.quote(id)}"
    if comparison.stage == "undecided":
        note(f"Next: `{verb} --show N`, `--pick N` or `--discard`", color="dim")
    elif comparison.stage == "applied" and comparison.winner and kept:
        note(
            f"To go on with its conversation: perdure run --id {comparison.winner.session} TASK", color="dim"
        )


def show_attempt(attempt: Attempt, evidence: Evidence) -> None:
    say(f"Attempt {attempt.number}: {attempt.result}", color="cyan")
    for remark in _remarks(attempt):
        say(f"   {remark}", color="yellow")
    if attempt.ending and attempt.ending.answer:
        say(textwrap.indent(attempt.ending.answer.strip(), "   "))
    show_lines("".join(patch.text for patch in evidence.patches))
    if (verdict := attempt.verdict) is None:
        return
    if (unseen := verdict.files - len(evidence.patches)) > 0:
        say(f"{unseen:,} more changed files are too many or too large to show.", color="yellow")
    if verdict.check != "not run" or evidence.output:
        code = f", with the exit code {verdict.exit_code}" if verdict.exit_code else ""
        say(f"Check: {verdict.check}{code}", color="cyan")
        say(evidence.output.rstrip())


def _row(attempt: Attempt, live: Status | None) -> tuple[str, ...]:
    verdict, spent = attempt.verdict, live or Status(id=attempt.session, cost=0)
    if ending := attempt.ending:
        spent = spent.replace(steps=ending.steps, usage=ending.usage, cost=ending.cost)
    return (
        str(attempt.number),
        "needs you" if spent.questions else attempt.result,
        f"+{verdict.added} -{verdict.removed}" if verdict else "",
        f"{verdict.files:,}" if verdict else "",
        f"{spent.steps:,}",
        describe_count(spent.usage.total_tokens),
        describe_cost(spent),
        one_line(attempt.model or spent.model or "", 40),
    )


def _remarks(attempt: Attempt) -> list[str]:
    ending, verdict = attempt.ending, attempt.verdict
    ended = (
        [describe_end(ending.reason)] if ending and ending.reason.kind not in ("completed", "aborted") else []
    )
    return [one_line(text, 300) for text in (*ended, *((*verdict.flags, *verdict.notes) if verdict else ()))]
