"""The agent's changes, as a list and as a patch."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..records import Change, Changes, Checkpoint, Conflict, FileChange, GitChange, Hunk, Selection
from .git import Git, names
from .journal import shown
from .plan import Plan, is_index, name_of, require_folder
from .repository import describe, split
from .rows import Row
from .shadow import Shadow

MAX_SHOWN_BYTES = 8 * 2**20
"""Of all the hunks in a list together."""
Lines = tuple[int, int] | None
"""Added and removed. None for a binary file."""


def review(
    shadow: Shadow, session: str, selection: Selection, mask: Callable[[bytes], bytes] = bytes
) -> tuple[Changes, bytes]:
    require_folder(shadow, session)
    with shadow.locked():
        if shadow.state.snapshot or shadow.state.problem:
            shadow.look()
        plan = Plan(shadow, session, selection)
        files, patch = tuple(_files(shadow.git, plan.files, mask)), _patch(shadow.git, plan.files)
    return Changes(
        files=files,
        git=tuple(map(_of_git, plan.git)),
        lost=losses(plan.lost),
        checkpoints=tuple(_checkpoints(plan, session)),
        fingerprint=plan.fingerprint,
    ), patch


def losses(lost: dict[bytes, str]) -> tuple[Conflict, ...]:
    return tuple(Conflict(path=shown(path), reason=why) for path, why in sorted(lost.items()))


def hunks_of(git: Git, rows: Sequence[Row]) -> list[tuple[Lines, list[bytes]]]:
    if not rows:
        return []
    old, new = (
        git.tree_of({b"%d" % number: each.stored for number, each in enumerate(side) if each})
        for side in ([row.before for row in rows], [row.after for row in rows])
    )
    lines: dict[int, Lines] = {}
    for added, removed, number in map(bytes.split, names(git.run("diff-tree", "-z", "--numstat", old, new))):
        lines[int(number)] = None if added == b"-" else (int(added), int(removed))
    hunks: dict[int, list[bytes]] = {}
    _, *sections = re.split(rb"(?m)^diff --git a/(\d+) ", git.run("diff-tree", "-p", old, new))
    for number, section in zip(sections[::2], sections[1::2], strict=True):
        hunks.setdefault(int(number), []).extend(re.split(rb"(?m)^(?=@@ )", section)[1:])
    return [(lines.get(number, (0, 0)), hunks.get(number, [])) for number in range(len(rows))]


def hunk_id(row: Row, number: int) -> str:
    return f"{row.id}.{number + 1}"


def line_ranges(hunk: bytes) -> Iterator[slice]:
    """The lines that a hunk covers, in the old file and in the new."""
    for start, count in re.findall(rb"[-+](\d+)(?:,(\d+))?", hunk.split(b"@@")[1]):
        size = int(count or 1)
        yield slice(first := int(start) - bool(size), first + size)


def _files(git: Git, rows: Sequence[Row], mask: Callable[[bytes], bytes]) -> Iterator[FileChange]:
    room = MAX_SHOWN_BYTES
    for row, (lines, hunks) in zip(rows, hunks_of(git, rows), strict=True):
        hidden, size = None, sum(map(len, hunks))
        if row.ignored:
            hidden, hunks = "it is not part of the project's sources, and may hold secrets", []
        elif size > room:
            hidden, hunks = "there are too many to show at once", []
        else:
            room -= size
        before, after, renamed = row.before, row.after, len(row.parts) > 1
        status = "deleted" if after is None else "added" if before is None else "modified"
        texts = (mask(hunk).decode(errors="replace") for hunk in hunks)
        yield FileChange(
            **dict(_change(row)),
            path=shown(row.path),
            status="renamed" if renamed else status,
            old_path=shown(row.parts[0].path) if renamed else None,
            added=lines and lines[0],
            removed=lines and lines[1],
            old_mode=f"{before.mode:o}" if before else None,
            new_mode=f"{after.mode:o}" if after else None,
            hunks=tuple(Hunk(id=hunk_id(row, number), text=text) for number, text in enumerate(texts)),
            hidden=hidden,
            in_patch=_is_in_patch(row),
        )


def _of_git(row: Row) -> GitChange:
    count, inside = len(row.parts), (split(row.path) or (b"", b""))[1]
    staged = f"changed for {count:,} file{'s' * (count != 1)}"
    what = staged if is_index(row.path) else describe(inside, row.before, row.after)[1]
    return GitChange(**dict(_change(row)), name=name_of(row.path), what=what)


def _change(row: Row) -> Change:
    return Change(id=row.id, uncertain=row.uncertain, conflict=row.conflict)


def _checkpoints(plan: Plan, session: str) -> Iterator[Checkpoint]:
    standing = {part.path for row in plan.rows for part in row.parts}
    counts: Counter[int] = Counter()
    for path, edits in plan.edits.items():
        if path in standing or plan.selects(path):
            counts.update(dict.fromkeys(edits, 0 if split(path) else 1))
    entries = ((plan.journal[number], count) for number, count in sorted(counts.items()))
    authors = ((entry.author, count) for entry, count in entries if entry.undoes is None)
    points = (Checkpoint(**dict(each.places[session]), tool=each.tool, files=n) for each, n in authors)
    merged: dict[tuple[int, str], Checkpoint] = {}
    for point in points:
        earlier = merged.setdefault(key := (point.seq, point.tool), point)
        merged[key] = point if earlier is point else point.replace(files=earlier.files + point.files)
    return iter(sorted(merged.values(), key=lambda point: point.seq))


def _is_in_patch(row: Row) -> bool:
    return not row.ignored and all(part.path[:1] != b"/" for part in row.parts)


def _patch(git: Git, rows: Sequence[Row]) -> bytes:
    """What is uncertain comes first, since a file's other changes are made against that."""
    patch = b""
    for uncertain in (True, False):
        if parts := [
            p for row in rows if _is_in_patch(row) and row.uncertain == uncertain for p in row.parts
        ]:
            old = git.tree_of({part.path: part.before.stored for part in parts if part.before})
            new = git.tree_of({part.path: part.after.stored for part in parts if part.after})
            patch += git.run("diff-tree", "-r", "-p", "-M", "--binary", old, new)
    return patch
