"""Undo and redo. Each is planned and journaled before a file is touched, so a retry can finish it."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress

from ....plugin import PerdureError, overwrite
from ..records import NOT_AS_SHOWN, STALE, Conflict, Revert, Undone
from .git import Git
from .history import Clash, without
from .journal import Author, Edit, Entry, Version, shown
from .plan import Plan, Present, is_index, name_of, names_of, require_folder
from .repository import HEAD, WHOLE, split
from .restoring import restore
from .review import hunk_id, hunks_of, line_ranges, losses
from .rows import Part, Row, hold_back
from .shadow import Shadow


def revert(shadow: Shadow, session: str, request: Revert, author: Author) -> Undone:
    require_folder(shadow, session)
    with shadow.locked():
        if shadow.busy:
            raise PerdureError("a subagent is changing files. Wait for it, or cancel it first", code="BUSY")
        if not (shadow.state.snapshot or shadow.state.problem or request.redo):
            return Undone()
        journal = shadow.journal()
        number = next((n for n, entry in enumerate(journal) if entry.author.key == request.id), None)
        shadow.look(explained=[edit.path for edit in journal[number].edits] if number is not None else ())
        if number is None:
            tree = shadow.tree
            number, entry = shadow.state.entries, Entry(author=author, edits=[], before=tree, after=tree)
            (_plan_redo if request.redo else _plan_undo)(shadow, session, request, entry)
            shadow.append(entry)
            shadow.save()
        else:
            entry = journal[number]
        _carry_out(shadow, entry)
        shadow.look(explained=[edit.path for edit in entry.edits])
        entry.after = shadow.tree
        shadow.rewrite(number, entry)
    changed = [edit for edit in entry.edits if edit.before != edit.after]
    conflicts = {name_of(path): why for path, why in sorted(entry.conflicts.items())}
    return Undone(
        restored=names_of([edit for edit in changed if not split(edit.path)]),
        git=names_of([edit for edit in changed if split(edit.path)]),
        conflicts=tuple(Conflict(path=name, reason=why) for name, why in conflicts.items()),
        uncertain=tuple(dict.fromkeys(name_of(path) for path in entry.unconfirmed)),
        lost=losses(entry.lost),
    )


def _plan_undo(shadow: Shadow, session: str, request: Revert, entry: Entry) -> None:
    plan = Plan(shadow, session, request)
    if request.expect not in (None, plan.fingerprint):
        raise PerdureError(NOT_AS_SHOWN, code=STALE)
    entry.undoes, entry.lost = {}, {} if request.only else plan.lost
    rows, partly = _by_id(plan, request.only) if request.only else (_confirmed(plan, request, entry), [])
    hold_back(rows)
    entry.conflicts = {row.path: row.conflict for row in rows if row.conflict}
    rows = [row for row in rows if not row.conflict]
    _spare_the_checked_out(plan, rows, entry)
    whole = [part for row in rows if not is_index(row.path) for part in row.parts]
    by_path: dict[bytes, dict[int, Edit]] = {}
    for part in (*whole, *plan.index_for(rows)):
        by_path[part.path] = dict(sorted((by_path.get(part.path, {}) | part.edits).items()))
    for path, edits in by_path.items():
        if _take_out(plan.present, entry, path, [*edits.values()]):
            entry.undoes[path] = [*edits]
    for part in partly:
        if part.path not in by_path and _take_out(plan.present, entry, part.path, [*part.edits.values()]):
            entry.undoes[part.path] = []
    if not request.only:
        _settle_what_is_gone(plan, entry)
    entry.edits.sort(key=lambda edit: edit.path)
    staged = {edit.path for edit in entry.edits}
    entry.unconfirmed = [path for path in entry.unconfirmed if not (is_index(path) and path in staged)]


def _confirmed(plan: Plan, request: Revert, entry: Entry) -> list[Row]:
    left = [row for row in plan.rows if row.uncertain and not (request.uncertain or plan.names(row))]
    entry.unconfirmed = [part.path for row in left for part in row.parts]
    unconfirmed = set(left)
    return [row for row in plan.rows if row not in unconfirmed]


def _by_id(plan: Plan, ids: Sequence[str]) -> tuple[list[Row], list[Part]]:
    """The rows that are named whole, and an edit for each of which only some hunks are."""
    known, wanted, partly = {row.id: row for row in plan.rows}, dict.fromkeys(ids), list[Part]()
    if any(id.partition(".")[0] not in known for id in wanted):
        raise PerdureError(NOT_AS_SHOWN, code=STALE)
    rows = [known[id] for id in wanted if id in known]
    for row in {known[id.partition(".")[0]] for id in wanted if id not in known} - {*rows}:
        hunks = hunks_of(plan.shadow.git, [row])[0][1] if row in plan.files else []
        chosen = [hunk for number, hunk in enumerate(hunks) if hunk_id(row, number) in wanted]
        if len(chosen) != sum(id.startswith(f"{row.id}.") for id in wanted):
            raise PerdureError(f"{name_of(row.path)} has no such hunk", code=STALE)
        if (
            row.before
            and row.after
            and not row.conflict
            and row.before.stored[0] >> 12 == row.after.mode >> 12
        ):
            less = _without_hunks(plan.shadow.git, row.before, row.after, chosen)
            partly.append(
                Part(row.path, {0: Edit(path=row.path, before=less, after=row.after)}, less, row.after)
            )
        else:
            rows.append(row)
    return rows, partly


def _without_hunks(git: Git, before: Version, after: Version, hunks: Sequence[bytes]) -> Version:
    old, new = (io.BytesIO(content).readlines() for content in git.contents([before.blob, after.blob]))
    for hunk in reversed(hunks):
        was, now = line_ranges(hunk)
        new[now] = old[was]
    return Version(mode=after.mode, blob=git.keep(b"".join(new)))


def _spare_the_checked_out(plan: Plan, rows: list[Row], entry: Entry) -> None:
    """A branch that the agent made and switched to is deleted only if HEAD goes back too."""
    for prefix in plan.present.repositories:
        head = plan.present.of(prefix + HEAD)
        if head and prefix + HEAD in plan.edits and not any(row.path == prefix + HEAD for row in rows):
            for row in [row for row in rows if row.path == prefix + b".git/" + head.blob.encode()]:
                if row.before is None:
                    rows.remove(row)
                    entry.conflicts[row.path] = "it is checked out"


def _settle_what_is_gone(plan: Plan, entry: Entry) -> None:
    """An edit that someone has already taken back must not come up again when they next change the file."""
    listed = {part.path for row in plan.rows for part in row.parts}
    # A later undo must still find the names that a moved file has had.
    listed |= {path for edits in plan.edits.values() for edit in edits.values() for path in edit.origins}
    for path, edits in plan.edits.items():
        if entry.undoes is not None and path not in listed and plan.selects(path) and not is_index(path):
            entry.undoes[path] = [*edits]


def _plan_redo(shadow: Shadow, session: str, _: Revert, entry: Entry) -> None:
    """The last undo with something left. If that was in conflict before, it makes way for earlier ones."""
    journal, present, blocked = shadow.journal(), Present(shadow), list[Entry]()
    redone = {(other.redoes, edit.path) for other in journal for edit in other.edits}
    for number, undo in reversed(list(enumerate(journal))):
        left = [edit for edit in undo.edits if undo.undoes and (number, edit.path) not in redone]
        if left and session in undo.author.places:
            attempt = entry.model_copy(update={"redoes": number, "edits": [], "conflicts": {}})
            for edit in left:
                if (split(edit.path) or (b"", b""))[1] == WHOLE:  # A repository is never deleted.
                    attempt.edits.append(edit.model_copy(update={"before": edit.after}))
                else:
                    _take_out(present, attempt, edit.path, [edit])
            # A rename whose new name is taken keeps its old one.
            stuck = {edit.before.blob for edit in left if edit.before and edit.path in attempt.conflicts}
            attempt.edits = [
                e for e in attempt.edits if e.after or not e.before or e.before.blob not in stuck
            ]
            blocked.append(attempt)
            if attempt.edits or not any(other.redoes == number for other in journal):
                blocked = [attempt]
                break
    if not blocked:
        raise PerdureError("there is no undo to take back")
    entry.redoes, entry.edits, entry.conflicts = blocked[0].redoes, blocked[0].edits, blocked[0].conflicts
    for edit in journal[entry.redoes or 0].edits:
        if edit.path in entry.conflicts and edit.before and not split(edit.path):
            copy = (
                shadow.git.folder / "undone" / edit.before.blob[:12] / os.fsdecode(edit.path.split(b"/")[-1])
            )
            overwrite(copy, next(shadow.git.contents([edit.before.blob])))
            entry.conflicts[edit.path] += f". The file as it was before the undo is in {shown(bytes(copy))}"


def _take_out(present: Present, entry: Entry, path: bytes, edits: Sequence[Edit]) -> bool:
    try:
        now = present.of(path, edits)
        entry.edits.append(Edit(path=path, before=now, after=without(present.shadow.git, now, edits)))
    except Clash as clash:
        entry.conflicts[path] = str(clash)
        return False
    return True


def _carry_out(shadow: Shadow, entry: Entry) -> None:
    """What an earlier attempt did is left alone. The agent's edits of a path that fails still stand."""
    present, due = Present(shadow), list[Edit]()
    for edit in entry.edits:
        with suppress(Clash):
            if present.of(edit.path, [edit]) == edit.after:
                continue
        due.append(edit)
    roots = [os.fsencode(git.root) for git, _ in shadow.areas().values()]
    failures = restore(shadow.git, [edit for edit in due if not split(edit.path)], roots)
    for prefix, users in present.repositories.items():
        inside = ((edit, place) for edit in due if (place := split(edit.path)) and place[0] == prefix)
        if edits := [edit.model_copy(update={"path": place[1]}) for edit, place in inside]:
            failures |= {prefix + path: why for path, why in users.restore(edits).items()}
    entry.conflicts |= failures
    entry.edits = [edit for edit in entry.edits if edit.path not in failures]
    for path in failures:
        (entry.undoes or {}).pop(path, None)
