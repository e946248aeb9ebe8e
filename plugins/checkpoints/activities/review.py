"""The agent's changes, as a list and as a patch."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from ..records import Changes, Checkpoint, FileChange, Selection
from .git import Git, names
from .history import Clash, edits_in_effect, runs, without
from .journal import Edit, Version, shown
from .shadow import Shadow

Lines = tuple[int, int] | None
"""Added and removed. None for a binary file."""


def review(shadow: Shadow, session: str, selection: Selection) -> tuple[Changes, bytes]:
    with shadow.locked():
        if shadow.state.snapshot:
            shadow.look()
        journal, git = shadow.journal(), shadow.git
        found = edits_in_effect(journal, session, selection, git.root)
        net = [edits for each in found.values() if (edits := _net(git, runs(each.values())))]
        patch, lines = b"", dict[bytes, list[Lines]]()
        for layer in zip_longest(*net):
            patch += _patch(git, [edit for edit in layer if edit], lines)
    counts = Counter(number for edits in found.values() for number in edits)
    checkpoints = (
        Checkpoint(
            **dict(journal[number].author.places[session]), tool=journal[number].author.tool, files=count
        )
        for number, count in sorted(counts.items())
    )
    files = (_describe(edits, lines.get(edits[0].path, [])) for edits in net)
    return Changes(files=tuple(files), checkpoints=tuple(checkpoints), problem=shadow.state.problem), patch


def _net(git: Git, edits: list[Edit]) -> list[Edit]:
    """One edit that holds none of the user's. Where theirs cannot be set apart, each of the agent's."""
    if len(edits) < 2:
        return edits
    last = edits[-1]
    try:
        return runs([Edit(path=last.path, before=without(git, last.after, edits), after=last.after)])
    except Clash:
        return edits


def _patch(git: Git, edits: Sequence[Edit], lines: dict[bytes, list[Lines]]) -> bytes:
    old = _tree(git, ((edit.path, edit.before) for edit in edits))
    new = _tree(git, ((edit.path, edit.after) for edit in edits))
    for row in names(git.run("diff-tree", "-r", "-z", "--numstat", old, new)):
        added, removed, path = row.split(b"\t", 2)
        lines.setdefault(path, []).append(None if added == b"-" else (int(added), int(removed)))
    return git.run("diff-tree", "-r", "-p", old, new)


def _tree(git: Git, files: Iterable[tuple[bytes, Version | None]]) -> str:
    git = git.with_new_index()
    git.stage({path: version.stored for path, version in files if version})
    return git.write_tree()


def _describe(edits: Sequence[Edit], lines: Sequence[Lines]) -> FileChange:
    before, after, binary = edits[0].before, edits[-1].after, None in lines
    return FileChange(
        path=shown(edits[0].path),
        status="deleted" if after is None else "added" if before is None else "modified",
        added=None if binary else sum(counts[0] for counts in lines if counts),
        removed=None if binary else sum(counts[1] for counts in lines if counts),
        old_mode=f"{before.mode:o}" if before else None,
        new_mode=f"{after.mode:o}" if after else None,
    )
