"""The table that `ls` prints."""

import sys
from collections import defaultdict
from collections.abc import Sequence

import typer
from rich.cells import cell_len, set_cell_size

from ...core.records import one_line
from ...store.base import StoredSession
from ...store.text import fold
from ..places import place_of, short_names
from ..sessions import is_parent
from ..stages import job_in, wanted_of_user
from . import describe
from .terminal import printable, say

_STATES = {
    "needs-you": ("needs you",),
    "working": ("starting", "running", "maintenance", "working", "checking"),
    "failed": ("failed", "blocked"),
}
_COLORS = {"STATE": "dim", "needs you": "magenta", "running": "green", "failed": "red"}

_Branch = list[tuple[int, StoredSession]]


def fits(stored: StoredSession, text: str, state: str | None) -> bool:
    status = stored.status
    known_by = fold(f"{stored.header.id} {status.title} {place_of(status)}")
    in_state = state is None or describe.describe_state(status) in _STATES[state]
    return in_state and all(word in known_by for word in fold(text).split())


def print_table(sessions: Sequence[StoredSession]) -> None:
    """Only titles are cut to fit a terminal, so that an id can always be copied."""
    folders = short_names(place_of(stored.status) for stored in sessions)
    rows = [["ID", "STATE", "UPDATED", "TOKENS", "CACHED", "COST", "FOLDER", "TITLE"]]
    for depth, stored in _as_tree(sessions):
        found, branch = stored.status, "  " * (depth - 1) + "└ " if depth else ""
        origin = f"({stored.header.origin}) " if stored.header.origin and not depth else ""
        asks = f" (asks: {one_line(found.questions[0].title, 80)})" if found.questions else ""
        if not asks and (job := job_in(found)) and job.waiting:
            asks = f" ({one_line(job.line, 80)})"
        rows.append(
            [
                branch + printable(stored.header.id),
                describe.describe_state(found),
                describe.describe_age(stored.updated_at),
                describe.describe_count(found.usage.total_tokens),
                describe.describe_cache(found),
                describe.describe_cost(found),
                printable(one_line(folders[place_of(found)], 200)),
                printable(origin + found.title + asks),
            ]
        )
    if len(folders) == 1:
        rows = [[*row[:-2], row[-1]] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    if sys.stdout.isatty():
        widths[-1] = max(12, typer.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths))
    for row in rows:
        say("  ".join(map(set_cell_size, row, widths)).rstrip(), color=_COLORS.get(row[1]))


def _as_tree(sessions: Sequence[StoredSession]) -> _Branch:
    """Each session with its depth, subagents below their parent. A branch with a question comes first."""
    by_id = {stored.header.id: stored for stored in sessions}
    children: dict[str | None, list[StoredSession]] = defaultdict(list)
    for stored in sessions:
        parent = by_id.get(stored.header.parent_session or "")
        nested = stored.header.origin == "subagent" and parent and is_parent(parent, stored)
        children[stored.header.parent_session if nested else None].append(stored)

    def walk(parent: str | None, depth: int) -> _Branch:
        branches = [[(depth, stored), *walk(stored.header.id, depth + 1)] for stored in children[parent]]
        branches.sort(key=lambda branch: not any(wanted_of_user(stored.status) for _, stored in branch))
        return [row for branch in branches for row in branch]

    return walk(None, 0)
