"""Finding the errors that an edit has brought into its file."""

import asyncio
from collections import Counter
from collections.abc import Hashable, Sequence

from ....plugin import ToolContext, ToolError
from ..records import Config
from .catalogue import found_for
from .documents import Document
from .pool import NoServer, serving
from .server import Problem
from .wording import listed, quoted, shown

BRIEF_WAIT_MS = 1000
"""For an edit that comes while the server is still behind."""

_checks: dict[asyncio.Task[list[Problem]], str] = {}
"""Those under way, with their sessions."""


class Late(Exception):
    """The text is for the model."""


async def report(ctx: ToolContext, before: Document | None, after: Document) -> str | None:
    """What the model should hear. A late check goes on, so that the server gets to load the project."""
    config, name, behind = ctx.config(Config), shown(ctx, after.path), f"server behind {after.path.suffix}"
    wait_ms = min(config.wait_ms, BRIEF_WAIT_MS) if ctx.folder.recall(behind) else config.wait_ms

    async def check() -> list[Problem]:
        async with asyncio.timeout(max(config.timeout_ms, config.wait_ms * 2) / 1000):
            problems = await _new_errors(ctx, before, after)
        ctx.folder.remember(behind, "")
        return problems

    task = asyncio.create_task(check())
    _checks[task] = ctx.session.session.id
    task.add_done_callback(_forget)
    if not (await asyncio.wait([task], timeout=wait_ms / 1000))[0]:
        ctx.folder.remember(behind, "yes")
        raise Late(f"[The language server has not checked {name} yet.]")
    try:
        problems = task.result()
    except ToolError as error:
        # One that was merely found on the PATH, and does not start, is as good as missing.
        asked_for = any(choice.configured for choice in found_for(ctx, after.path))
        if isinstance(error, NoServer) and not (asked_for and str(error)):
            return None
        return f"[{name} was not checked: {await quoted(ctx, str(error), 400)}]"
    heading = f"New errors in {name}:" if before else f"Errors in {name}:"
    return f"{heading}\n{await describe(ctx, after, problems, config.max_errors)}" if problems else None


async def abandon(session: str) -> None:
    """A check that is left waiting would start a server again."""
    if late := [task for task, owner in _checks.items() if owner == session and task.cancel()]:
        await asyncio.wait(late)


async def describe(ctx: ToolContext, document: Document, problems: Sequence[Problem], most: int) -> str:
    lines = [
        f"{one.position.line + 1}:{document.column(one.position) + 1}: "
        + " ".join((await quoted(ctx, one.message, 500)).split())
        + (f" ({one.code[:60]})" if one.code else "")
        for one in sorted(problems, key=lambda one: one.position)[:most]
    ]
    return listed(lines, len(problems))


async def _new_errors(ctx: ToolContext, before: Document | None, after: Document) -> list[Problem]:
    async with serving(ctx, before or after, insist=False) as server:
        old = await server.errors(before) if before else []
        new = await server.errors(after)
    # Lines move, so an error is known by its words and its line's text, or else by its words alone.
    for by_line in (True, False) if before else ():
        old_keys = [(one.code, one.message, by_line and _text_at(before, one)) for one in old]
        new_keys = [(one.code, one.message, by_line and _text_at(after, one)) for one in new]
        old, new = _unmatched(old, old_keys, new_keys), _unmatched(new, new_keys, old_keys)
    return new


def _text_at(document: Document | None, problem: Problem) -> str:
    return document.line(problem.position.line).strip() if document else ""


def _unmatched(
    problems: list[Problem], keys: Sequence[Hashable], others: Sequence[Hashable]
) -> list[Problem]:
    spare, left = Counter(others), list[Problem]()
    for problem, key in zip(problems, keys, strict=True):
        spare[key] -= 1
        left += [problem] if spare[key] < 0 else []
    return left


def _forget(task: asyncio.Task[list[Problem]]) -> None:
    del _checks[task]
    if not task.cancelled():
        task.exception()
