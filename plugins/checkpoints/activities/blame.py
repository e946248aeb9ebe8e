"""Following a line back through the journal to the call that wrote it."""

import os
import re

from ....plugin import PerdureError
from ..records import Line, Origin, Selection
from . import disk
from .git import Git
from .history import edits_in_effect
from .journal import Edit, Version, absolute, journal_path
from .repository import split
from .review import line_ranges
from .shadow import Shadow


def blame(shadow: Shadow, session: str, line: Line) -> Origin:
    git = shadow.git
    path = journal_path(git.root, absolute(git.root, os.fsencode(line.path)))
    with shadow.locked():
        if shadow.state.snapshot:
            shadow.look()
        journal = shadow.journal()
        edits = edits_in_effect(journal, session, Selection())
        try:
            version = shadow.keep(absolute(git.root, path)) if path in edits else None
        except disk.Unreadable:
            raise PerdureError(f"{line.path} is unreadable, or too large") from None
        at: int | None = line.number - 1
        for number in reversed(range(len(journal))):
            if (edit := edits.get(path, {}).get(number)) is None:
                continue
            if (at := _earlier(git, edit.after, version, at)) is None:
                break
            for source in [edit] if edit.before else _deleted(journal[number].edits):
                if (earlier := _earlier(git, source.before, edit.after, at)) is not None:
                    path, version, at = source.path, source.before, earlier
                    break
            else:
                author, time = journal[number].author, shadow.entry_path(number).stat().st_mtime_ns // 10**6
                id, place = [*author.places.items()][-1]
                call = dict(author.called_at or place)
                return Origin(session=id, tool=author.tool, time=time, uncertain=edit.uncertain, **call)
    return Origin()


def _deleted(edits: list[Edit]) -> list[Edit]:
    """Those that a new file may be a rename of."""
    return [edit for edit in edits if edit.before and not edit.after and not split(edit.path)][:20]


def _earlier(git: Git, old: Version | None, new: Version | None, at: int) -> int | None:
    """Where a line of the new version was in the old one, counted from 0, if it was there."""
    if not (old and new):
        return None
    shift = 0
    for header in re.findall(rb"(?m)^@@ .*", git.run("diff", "--text", "-U0", old.blob, new.blob)):
        was, now = line_ranges(header)
        if now.start > at:
            break
        if at < now.stop:
            return None
        shift = was.stop - now.stop
    return at + shift
