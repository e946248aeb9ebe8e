"""Undo and redo. Each is planned and journaled before a file is touched, so a retry can finish it."""

from collections.abc import Mapping, Sequence

from ....plugin import FOLDER_MISSING, PerdureError
from ..records import Conflict, Revert, Undone
from .history import Clash, edits_in_effect, runs, without
from .journal import Author, Edit, Entry, Snapshot, Version, shown
from .restoring import restore
from .shadow import Shadow


def revert(shadow: Shadow, session: str, request: Revert, author: Author) -> Undone:
    with shadow.locked():
        if shadow.busy:
            raise PerdureError("a subagent is changing files. Wait for it, or cancel it first", code="BUSY")
        if shadow.state.snapshot is None and shadow.state.problem is None and not request.redo:
            return Undone()
        if not shadow.git.root.is_dir():
            raise PerdureError(
                f"the working folder {shadow.git.root} was moved or deleted. Put it back, or name its new "
                f"place: perdure relocate {session} FOLDER",
                code=FOLDER_MISSING,
            )
        if (now := shadow.look(insist=True)) is None:
            raise PerdureError(f"there is no checkpoint of the files as they are now: {shadow.state.problem}")
        journal, files = shadow.journal(), shadow.git.files(now.tree)
        number = next((n for n, entry in enumerate(journal) if entry.author.key == request.id), len(journal))
        if number == len(journal):
            entry = Entry(author=author, edits=[], before=now.tree, after=now.tree)
            for path, edits in _choose(shadow, journal, session, request, entry).items():
                _plan(shadow, entry, path, now.version(path, files.get(path)), edits, now)
            journal.append(entry)
            shadow.append(entry)
            shadow.save()
        entry = journal[number]
        due = (edit for edit in entry.edits if edit.before != edit.after)
        due = [edit for edit in due if now.version(edit.path, files.get(edit.path)) == edit.before]
        entry.conflicts |= restore(shadow.git, due)
        _drop_conflicts(entry)
        entry.after = (shadow.look() or now).tree
        shadow.rewrite(number, entry)
    return Undone(
        restored=tuple(shown(edit.path) for edit in entry.edits if edit.before != edit.after),
        conflicts=tuple(
            Conflict(path=shown(path), reason=why) for path, why in sorted(entry.conflicts.items())
        ),
    )


def _choose(
    shadow: Shadow, journal: Sequence[Entry], session: str, request: Revert, entry: Entry
) -> Mapping[bytes, Sequence[Edit]]:
    """The edits to take back, by path. The entry learns what they belong to."""
    if not request.redo:
        found = edits_in_effect(journal, session, request, shadow.git.root)
        entry.undoes = {path: list(edits) for path, edits in found.items()}
        return {path: runs(edits.values()) for path, edits in found.items()}
    redone = {(other.redoes, edit.path) for other in journal for edit in other.edits}
    for number, undo in reversed(list(enumerate(journal))):
        left = [edit for edit in undo.edits if undo.undoes and (number, edit.path) not in redone]
        if left and session in undo.author.places:
            entry.redoes = number
            return {edit.path: runs([edit]) for edit in left}
    raise PerdureError("there is no undo to take back")


def _plan(
    shadow: Shadow, entry: Entry, path: bytes, version: Version | None, edits: Sequence[Edit], now: Snapshot
) -> None:
    try:
        if edits and path in now.skipped:
            raise Clash("it is now unreadable, or too large for checkpoints")
        entry.edits.append(Edit(path=path, before=version, after=without(shadow.git, version, edits)))
    except Clash as clash:
        entry.conflicts[path] = str(clash)
        (entry.undoes or {}).pop(path, None)


def _drop_conflicts(entry: Entry) -> None:
    """The agent's edits of those files still stand."""
    entry.edits = [edit for edit in entry.edits if edit.path not in entry.conflicts]
    for path in entry.conflicts:
        (entry.undoes or {}).pop(path, None)
