"""Sorting what differs between two looks at a folder: the agent's, uncertain, or someone else's."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .disk import is_only_copy_since, status_of
from .evidence import Evidence, Verdict
from .git import EMPTY_BLOB, Git
from .ignoring import is_cache
from .journal import Author, Edit, Entry, Snapshot, State, absolute, journal_path
from .repository import WHOLE, UsersGit

MARGIN_NS = 2 * 10**9
"""Some file systems keep coarse times, or have a clock of their own."""
_OF_A_REPOSITORY = re.compile(
    rb"(.*?/\.git(?:/modules/(?:(?!/logs/|/refs/).)+?(?=/))?)"
    rb"(?:/HEAD|/packed-refs|/refs/stash|/refs/(?:heads|tags)/.+)?",
    re.DOTALL,
)
"""What says which commits a repository has and where it stands. The group is its git folder."""


@dataclass
class Finding:
    """What one author did."""

    author: Author
    edits: list[Edit] = field(default_factory=list)
    lost: dict[bytes, str] = field(default_factory=dict)


@dataclass
class Attribution:
    evidence: Evidence
    folder: Path
    """Of the checkpoints."""
    root: Path
    open_calls: Sequence[Author]
    explained: Collection[bytes]
    """The paths that a file tool or an undo has written."""
    findings: dict[str, Finding] = field(default_factory=dict)
    _taken: set[bytes] = field(default_factory=set)

    def of(self, author: Author) -> Finding:
        placed = self.evidence.placed(author, [call.key for call in self.open_calls])
        return self.findings.setdefault(author.key, Finding(placed))

    def files(self, git: Git, edits: Sequence[Edit], old: Snapshot, new: Snapshot) -> None:
        area, known = git.root, {edit.before.blob for edit in edits if edit.before}
        by_path = {absolute(area, edit.path): edit for edit in edits}
        deleted = {e.before.blob: path for path, e in by_path.items() if e.before and not e.after}
        deleted.pop(EMPTY_BLOB, None)
        for edit in edits:
            if (path := absolute(area, edit.path)) in self._taken:
                continue
            self._taken.add(path)
            name, verdict = (
                journal_path(self.root, path),
                self.evidence.judge(path, existed=bool(edit.before)),
            )
            arrived = edit.after and not edit.before and edit.after.blob not in known
            older = bool(arrived) and is_only_copy_since(path, self.evidence.last.began - MARGIN_NS)
            if verdict is None:
                if name in self.explained or (older and not self._moved_in(path)):
                    continue
                verdict = self.evidence.through_a_link(path) or self._suspect(path, edit)
            if verdict:
                names = self.evidence.origins(path) if edit.after else {}
                uncertain = verdict.uncertain or older or name in self.explained or not all(names.values())
                sources = [each for each in names if each in by_path and each != path]
                if not sources and edit.after and edit.after.blob in deleted:
                    sources = [deleted[edit.after.blob]]
                emptied = ((journal_path(self.root, each), _emptied(git, by_path[each])) for each in sources)
                origins = {source: blob for source, blob in emptied if blob}
                self.of(verdict.author).edits.append(
                    edit.model_copy(update={"path": name, "uncertain": uncertain, "origins": origins})
                )
        self._unkept(area, old, new)

    def repository(self, prefix: bytes, git: UsersGit, edits: Iterator[Edit]) -> None:
        verdicts: dict[bytes, Verdict | None] = {}
        for edit in edits:
            first, *others = git.evidence_of(edit)
            if first not in verdicts:
                found = (
                    self._within(first) if edit.path == WHOLE else self.evidence.judge(first, existed=False)
                )
                verdicts[first] = found or next(filter(None, map(self.evidence.wrote, others)), None)
            name, verdict = prefix + edit.path, verdicts[first] or self._anyone_unwatched()
            if verdict is None or name in self.explained:
                continue
            if edit.path == WHOLE and not git.seen.mirrored:
                self.of(verdict.author).lost[name] = "damaged or deleted, and too large to copy from its disk"
            else:
                # Filling in a repository removes nothing, so it needs no confirmation.
                uncertain = verdict.uncertain and edit.path != WHOLE
                self.of(verdict.author).edits.append(
                    edit.model_copy(update={"path": name, "uncertain": uncertain})
                )

    def other_repositories(self, recorded: Collection[bytes]) -> None:
        """Name the submodules, and the nested and new repositories, that were changed. They have no copy."""
        for span in self.evidence.spans():
            if not (found := _OF_A_REPOSITORY.fullmatch(span.path + b"/.git" * bool(span.source))):
                continue
            folder, was_there = found[1], span.before and span.before[0] <= self.evidence.last.began
            name, is_there = journal_path(self.root, folder), status_of(folder)
            if folder in recorded or is_cache(name.rpartition(b".git")[0]) or not (is_there or was_there):
                continue
            verb = "deleted" if not is_there else "moved here" if span.source else "made or changed"
            self.of(span.author).lost[name] = f"{verb}, and this repository had no copy"

    def unrecorded(self, area: Path, problem: str) -> None:
        """For a folder that could not be compared."""
        if verdict := self._within(absolute(area, b"")) or self._anyone_unwatched():
            name = journal_path(self.root, absolute(area, b"")) or b"."
            self.of(verdict.author).lost[name] = f"changes here were not recorded: {problem}"

    def _unkept(self, area: Path, old: Snapshot, new: Snapshot) -> None:
        """Note the changes to what has no copy."""
        for each in {each for each, _ in old.unkept.items() ^ new.unkept.items()}:
            path, is_folder = absolute(area, each), each.endswith(b"/")
            verdict = (
                self._within(path) if is_folder else self.evidence.judge(path, existed=each in old.unkept)
            )
            name = journal_path(self.root, path)
            if (verdict := verdict or self._anyone_unwatched()) and name not in self.explained:
                self._lose(verdict.author, name + b"/" * is_folder, path)
        lasting = {absolute(area, each) for each in new.unkept if each.endswith(b"/") and each in old.unkept}
        for span in self.evidence.spans():
            folder = span.path
            while lasting and folder and folder not in lasting:
                folder = folder.rpartition(b"/")[0]
            if folder in lasting and not is_cache(span.path.removeprefix(folder)):
                self._lose(span.author, journal_path(self.root, folder) + b"/", folder)

    def _lose(self, author: Author, name: bytes, path: bytes) -> None:
        why = (
            "a folder of dependencies, of build output or of very many ignored files has no copy"
            if name.endswith(b"/")
            else "a file that is too large, or unreadable, has no copy"
        )
        self.of(author).lost[name] = f"{'changed' if status_of(path) else 'deleted'}, and {why}"

    def _within(self, folder: bytes) -> Verdict | None:
        inside = (span for span in self.evidence.spans() if (span.path + b"/").startswith(folder + b"/"))
        return next((Verdict(span.author, span.shared) for span in inside), None)

    def _moved_in(self, path: bytes) -> bool:
        """A rename changes the ctime, and dropping an ignore rule does not."""
        return bool((found := status_of(path)) and found.st_ctime_ns > self.evidence.last.began)

    def _anyone_unwatched(self) -> Verdict | None:
        suspects = [*self.evidence.unwatched, *(call for call in self.open_calls if call.unwatched)]
        open_keys = {call.key for call in self.open_calls}
        return Verdict(max(suspects, key=lambda each: each.key in open_keys), True) if suspects else None

    def _suspect(self, path: bytes, edit: Edit) -> Verdict | None:
        if verdict := self._anyone_unwatched():
            theirs = self._of_other_sessions.get(path)
            if not theirs or (theirs[0].before, theirs[-1].after) != (edit.before, edit.after):
                return verdict
        return None

    @cached_property
    def _of_other_sessions(self) -> dict[bytes, list[Edit]]:
        """What they are known to have changed since the last look."""
        found: dict[bytes, list[Edit]] = {}
        for journal in self.folder.parents[1].glob("*/checkpoints-*/journal"):
            with suppress(OSError, ValueError):
                if journal.parent != self.folder and journal.stat().st_mtime_ns > self.evidence.last.began:
                    root = State.model_validate_json((journal.parent / "state").read_bytes()).root
                    for edit in _edits_since(journal, self.evidence.last.began):
                        found.setdefault(
                            edit.path if edit.path[:1] == b"/" else root + b"/" + edit.path, []
                        ).append(edit)
        return found


def _emptied(git: Git, edit: Edit) -> str | None:
    """The blob that a file had, unless it still has most of that, as after `sed -i.bak`."""
    if not (edit.before and edit.after):
        return edit.before and edit.before.blob
    old, new = (set(data.splitlines()) for data in git.contents([edit.before.blob, edit.after.blob]))
    return edit.before.blob if len(old & new) * 2 < len(old) else None


def _edits_since(journal: Path, time_ns: int) -> Iterator[Edit]:
    for file in sorted(journal.glob("[0-9]*"), key=lambda file: int(file.name)):
        if file.stat().st_mtime_ns > time_ns:
            yield from (
                edit for edit in Entry.model_validate_json(file.read_bytes()).edits if not edit.uncertain
            )
