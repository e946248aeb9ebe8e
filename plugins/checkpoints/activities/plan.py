"""What undo would do to things as they are now. Review shows this plan, and undo carries it out."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ....plugin import FOLDER_MISSING, PerdureError, digest_of
from ..records import Selection
from . import disk
from .git import names
from .history import Clash, edits_in_effect, entries_of, runs, with_undone_hunks, without
from .journal import Edit, Version, absolute, journal_path, shown
from .repository import HEAD, INDEX, WHOLE, describe, split
from .rows import Part, Row, hold_back, link_moves
from .shadow import Shadow


@dataclass
class Present:
    """Looks up each path once."""

    shadow: Shadow
    _versions: dict[bytes, Version | None] = field(default_factory=dict)
    _indexed: set[bytes] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.repositories = self.shadow.repositories()
        self.checked_out_elsewhere: set[bytes] = set()
        for prefix, users in self.repositories.items():
            self.checked_out_elsewhere |= {prefix + path for path in users.checked_out_elsewhere()}
            self._versions |= {prefix + path: version for path, version in users.current().items()}

    def of(self, path: bytes, known: Iterable[Edit] = ()) -> Version | None:
        """A file gets a copy, unless one of those edits has it. Raises `Clash`."""
        if inside := split(path):
            if is_index(path) and (prefix := inside[0]) not in self._indexed:
                self._indexed.add(prefix)
                entries = self.repositories[prefix].current_index()
                self._versions |= {prefix + name: version for name, version in entries.items()}
        elif path not in self._versions:
            try:
                version, data = disk.read(absolute(self.shadow.git.root, path))
            except disk.Unreadable:
                raise Clash("it is now unreadable, or too large for checkpoints") from None
            kept = (each.blob for edit in known for each in (edit.before, edit.after) if each)
            if version and version.blob not in kept:
                self.shadow.git.keep(data)
            self._versions[path] = version
        return self._versions.get(path)


class Plan:
    """Make it under the shadow's lock, after a look."""

    def __init__(self, shadow: Shadow, session: str, selection: Selection) -> None:
        self.shadow, self.journal, self.present = shadow, shadow.journal(), Present(shadow)
        self.edits = with_undone_hunks(self.journal, edits_in_effect(self.journal, session, selection))
        for path in [path for path in self.edits if _lies_in(path, WHOLE)]:
            since = shadow.state.repository_since
            self.edits[path] = {number: edit for number, edit in self.edits[path].items() if number >= since}
        self._named = [self._path_of(given) for given in selection.paths]
        every = [part for path, edits in self.edits.items() for part in self._parts(path, edits)]
        parts = [part for part in every if part.before != part.after and not self._is_gone(part)]
        self._staged = [part for part in parts if is_index(part.path) and not part.conflict]
        rows = self._paired([part for part in parts if not split(part.path)])
        link_moves(rows, every)
        self.files = [row for row in rows if any(self.selects(part.path) for part in row.parts)]
        hold_back(self.files)
        refs = (part for part in parts if split(part.path) and not is_index(part.path))
        self.git = [Row([part]) for part in refs if self.selects(part.path)]
        self.git += self._index_rows()
        losses = (entry.lost.items() for _, entry in entries_of(self.journal, session, selection))
        self.lost = {path: why for lost in losses for path, why in lost if self._is_near(path)}

    @property
    def rows(self) -> list[Row]:
        return self.files + self.git

    @property
    def fingerprint(self) -> str:
        return digest_of(" ".join(row.id for row in self.rows).encode())[:12]

    def selects(self, path: bytes) -> bool:
        return not self._named or any(_lies_in(path, named) for named in self._named)

    def names(self, row: Row) -> bool:
        """Whether a path of the selection is this very file."""
        return any(part.path in self._named for part in row.parts)

    def index_for(self, rows: Sequence[Row]) -> list[Part]:
        """The entries of the index that go back with these rows. One that has been committed stays."""
        paths = {part.path for row in rows for part in row.parts}
        due = [part for part in self._staged if part.path in paths or self._file_of(part) in paths]
        return self._uncommitted(due, rows)

    def _path_of(self, given: str) -> bytes:
        root = self.shadow.git.root
        path = journal_path(root, absolute(root, os.fsencode(given)))
        known = (*self.shadow.state.added, *(edit.path for entry in self.journal for edit in entry.edits))
        if path[:1] == b"/" and not any(_lies_in(path, each) or _lies_in(each, path) for each in known):
            raise PerdureError(f"{given} is outside the session's folder, {root}")
        return path

    def _is_near(self, lost: bytes) -> bool:
        folder = b"" if lost == b"." else lost.rstrip(b"/")
        return self.selects(folder) or any(_lies_in(named, folder) for named in self._named)

    def _parts(self, path: bytes, edits: dict[int, Edit]) -> list[Part]:
        """What is known to be the agent's is kept apart from the rest, if it can be undone alone."""
        whole, sure = self._part(path, edits), {n: edit for n, edit in edits.items() if not edit.uncertain}
        parts = [whole]
        if 0 < len(sure) < len(edits) and not (first := self._part(path, sure)).conflict:
            rest = {number: edit for number, edit in edits.items() if edit.uncertain}
            second = (
                self._part(path, rest) if whole.conflict else Part(path, rest, whole.before, first.before)
            )
            parts = [first, second]
        return parts

    def _part(self, path: bytes, edits: dict[int, Edit]) -> Part:
        if not (net := runs(edits.values())):
            return Part(path, edits, None, None)
        try:
            now = self.present.of(path, net)
            before = without(self.shadow.git, now, net)
            if before != now and path in self.present.checked_out_elsewhere:
                raise Clash("it is checked out in another worktree")
            return Part(path, edits, before, now)
        except Clash as clash:
            try:
                before = without(self.shadow.git, net[-1].after, net)
            except Clash:
                before = net[0].before
            return Part(path, edits, before, net[-1].after, str(clash))

    def _is_gone(self, part: Part) -> bool:
        """Someone has deleted what the agent changed."""
        try:
            return bool(part.conflict and part.after) and self.present.of(part.path) is None
        except Clash:
            return False

    def _paired(self, parts: list[Part]) -> list[Row]:
        """A deleted file and an added one that git finds alike are a rename."""
        git, sources = self.shadow.git, dict[int, int]()
        # Numbered, since a path may be absolute. Among equal files, git pairs those of one name.
        labels = [b"%d/%s" % (n, part.path.rpartition(b"/")[2]) for n, part in enumerate(parts)]
        old = {at: p.before.stored for at, p in zip(labels, parts, strict=True) if p.before and not p.after}
        # The two parts of one path are no rename.
        deleted = {part.path for part in parts if not part.after}
        added = ((at, p) for at, p in zip(labels, parts, strict=True) if p.path not in deleted)
        new = {at: p.after.stored for at, p in added if p.after and not p.before}
        if old and new:
            listed = ("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status")
            fields = names(git.run(*listed, git.tree_of(old), git.tree_of(new)))
            numbers = [[int(name.split(b"/")[0]) for name in fields[at::3]] for at in (2, 1)]
            sources = dict(zip(*numbers, strict=True))
        taken = set(sources.values())
        return [
            Row([parts[sources[number]], part] if number in sources else [part])
            for number, part in enumerate(parts)
            if number not in taken
        ]

    def _index_rows(self) -> Iterator[Row]:
        files = {part.path for row in self.files for part in row.parts}
        due = [part for part in self._staged if self.selects(part.path) or self._file_of(part) in files]
        groups: dict[object, list[Part]] = {}
        for part in self._uncommitted(due, self.git):
            groups.setdefault((_prefix_of(part.path), Row([part]).uncertain), []).append(part)
        return map(Row, groups.values())

    def _file_of(self, part: Part) -> bytes:
        top = self.present.repositories[prefix := _prefix_of(part.path)].top
        return journal_path(self.shadow.git.root, absolute(top, part.path.removeprefix(prefix + INDEX)))

    def _uncommitted(self, parts: Sequence[Part], rows: Sequence[Row]) -> list[Part]:
        """Those that are staged, or whose commit is taken back with these rows."""
        undone = {row.path: row.before for row in rows if not row.conflict and not is_index(row.path)}

        def value(path: bytes) -> str:
            version = undone[path] if path in undone else self.present.of(path)
            return version.blob if version else ""

        kept: list[Part] = []
        for prefix in {_prefix_of(part.path) for part in parts}:
            staged, head = self.present.repositories[prefix].staged(), value(prefix + HEAD)
            commit = value(prefix + b".git/" + head.encode()) if head.startswith("refs/") else head
            for part in (part for part in parts if _prefix_of(part.path) == prefix):
                base = next(iter(part.edits.values())).base
                if staged is None or part.path.removeprefix(prefix) in staged or base == commit:
                    kept.append(part)
        return sorted(kept, key=lambda part: part.path)


def require_folder(shadow: Shadow, session: str) -> None:
    if not shadow.git.root.is_dir():
        raise PerdureError(
            f"the working folder {shadow.git.root} was moved or deleted. Put it back, or name its new "
            f"place: perdure relocate {session} FOLDER",
            code=FOLDER_MISSING,
        )


def is_index(path: bytes) -> bool:
    return bool((inside := split(path)) and inside[1].startswith(INDEX))


def name_of(path: bytes) -> str:
    """For a person."""
    if (inside := split(path)) is None:
        return shown(path)
    name = "the index" if is_index(path) else describe(inside[1], None, None)[0]
    return f"{name} of {shown(inside[0])}" if inside[0] else name


def names_of(edits: Collection[Edit]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name_of(edit.path) for edit in edits))


def _prefix_of(path: bytes) -> bytes:
    return (split(path) or (b"",))[0]


def _lies_in(path: bytes, folder: bytes) -> bool:
    return (path + b"/").startswith(folder + b"/") if folder else path[:1] != b"/"
