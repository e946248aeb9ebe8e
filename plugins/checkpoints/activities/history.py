"""Reading the journal: which of the agent's edits still stand, and what a file would be without them."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ....plugin import GitFailed
from ..records import Selection
from .git import LINK, Git
from .journal import Edit, Entry, Version
from .repository import split

EditsByPath = dict[bytes, dict[int, Edit]]
"""By path, and then by journal entry in order."""

_MARKER_SIZE = 41
_MARKER = b"<" * _MARKER_SIZE


class Clash(Exception):
    """A later edit is in the way. The text says how."""


def entries_of(journal: Sequence[Entry], session: str, selection: Selection) -> Iterator[tuple[int, Entry]]:
    """The selected calls of a session and its subagents."""
    for number, entry in enumerate(journal):
        place, is_call = entry.author.places.get(session), entry.undoes is None and entry.redoes is None
        if place and is_call and place.seq > (selection.to or 0) and selection.turn in (None, place.turn):
            yield number, entry


def edits_in_effect(journal: Sequence[Entry], session: str, selection: Selection) -> EditsByPath:
    """The edits of those calls that no undo has taken back."""
    undone: set[tuple[bytes, int]] = set()
    for entry in journal:
        if entry.undoes is not None:
            undone |= {(path, number) for path, numbers in entry.undoes.items() for number in numbers}
        elif entry.redoes is not None:
            taken = journal[entry.redoes].undoes or {}
            undone -= {(edit.path, number) for edit in entry.edits for number in taken[edit.path]}
    found: EditsByPath = {}
    for number, entry in entries_of(journal, session, selection):
        for edit in entry.edits:
            if (edit.path, number) not in undone:
                found.setdefault(edit.path, {})[number] = edit
    return dict(sorted(found.items()))


def with_undone_hunks(journal: Sequence[Entry], found: EditsByPath) -> EditsByPath:
    """Adds each undo of a hunk in a new or renamed file. Taken for the user's, it would be a conflict."""
    redone = {(entry.redoes, edit.path) for entry in journal if entry.redoes for edit in entry.edits}
    for number, entry in enumerate(journal):
        for edit in entry.edits if entry.undoes else ():
            edits, is_hunk = found.get(edit.path, {}), (entry.undoes or {}).get(edit.path) == []
            is_new = any(earlier < number and not each.before for earlier, each in edits.items())
            if is_hunk and is_new and (number, edit.path) not in redone:
                found[edit.path] = dict(sorted((edits | {number: edit}).items()))
    return found


def runs(edits: Iterable[Edit]) -> list[Edit]:
    """Edits of one file, joined wherever nobody else changed it in between."""
    joined: list[Edit] = []
    for edit in edits:
        if joined and joined[-1].after == edit.before:
            edit = joined.pop().model_copy(update={"after": edit.after})
        if edit.before != edit.after:
            joined.append(edit)
    return joined


def without(git: Git, version: Version | None, edits: Iterable[Edit]) -> Version | None:
    """A file with these edits taken out of it, and all others kept. Raises `Clash`."""
    for edit in reversed(runs(edits)):
        if split(edit.path) and version not in (edit.before, edit.after):
            raise Clash("it has moved since")
        version = _take_out(git, version, edit.before, edit.after)
    return version


def _take_out(git: Git, now: Version | None, before: Version | None, after: Version | None) -> Version | None:
    if now in (before, after):
        return before
    if now is None:
        raise Clash("it has been deleted since")
    if after is None:
        raise Clash("it has been created again since")
    if before is None:
        raise Clash("it is a new file that has been changed since")
    if LINK in (now.mode, before.mode, after.mode):
        raise Clash("it is or was a link, and has been changed since")
    mode = before.mode if now.mode == after.mode else now.mode
    if now.blob in (before.blob, after.blob):
        return Version(mode=mode, blob=before.blob)
    if before.blob == after.blob:
        return Version(mode=mode, blob=now.blob)
    return Version(mode=mode, blob=_merge(git, now.blob, after.blob, before.blob))


def _merge(git: Git, ours: str, base: str, theirs: str) -> str:
    with tempfile.TemporaryDirectory(dir=git.folder) as folder:
        files = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for file, content in zip(files, git.contents([ours, base, theirs]), strict=True):
            file.write_bytes(content)
        try:
            merged = git.run("merge-file", "-p", f"--marker-size={_MARKER_SIZE}", *map(str, files), worst=127)
        except GitFailed:
            raise Clash("it is not text, and has been changed since") from None
    if clash := re.search(b"^" + _MARKER, merged, re.MULTILINE):
        line = merged.count(b"\n", 0, clash.start()) + 1
        raise Clash(f"a later edit near line {line} overlaps the change")
    return git.keep(merged)
