"""The units of an undo, and how they depend on each other."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ....plugin import digest_of
from .journal import Edit, Version, shown


@dataclass(eq=False)
class Part:
    """Some edits of one path. Taking them out turns `after` into `before`."""

    path: bytes
    edits: dict[int, Edit]
    before: Version | None
    after: Version | None
    conflict: str | None = None
    """With one, the versions are those that the agent saw."""


@dataclass(eq=False)
class Row:
    """What is undone as one: a file, a rename with its old path first, or a part of a repository."""

    parts: list[Part]
    needs: list[Part] = field(default_factory=list)
    """The files whose content was moved into this one. Without them, undo would remove its only copy."""
    doubted: bool = False
    """One of those is uncertain."""

    @property
    def id(self) -> str:
        seen = [(part.path, part.before, part.after, part.conflict) for part in self.parts]
        return digest_of(repr((seen, self.uncertain)).encode())[:12]

    @property
    def uncertain(self) -> bool:
        return self.doubted or any(edit.uncertain for part in self.parts for edit in part.edits.values())

    @property
    def ignored(self) -> bool:
        return any(edit.ignored for part in self.parts for edit in part.edits.values())

    @property
    def conflict(self) -> str | None:
        return next((part.conflict for part in self.parts if part.conflict), None)

    @property
    def before(self) -> Version | None:
        return self.parts[0].before

    @property
    def after(self) -> Version | None:
        return self.parts[-1].after

    @property
    def path(self) -> bytes:
        return self.parts[-1].path


def link_moves(rows: Sequence[Row], parts: Sequence[Part]) -> None:
    """`parts` are those of the rows, and those that leave nothing to show."""
    holders = {(p.path, edit.before.blob): p for p in parts for edit in p.edits.values() if edit.before}
    row_of = {part: row for row in rows for part in row.parts}

    def sources(part: Part, seen: set[Part]) -> Iterator[Part]:
        for origin in (origin for edit in part.edits.values() for origin in edit.origins.items()):
            if (source := holders.get(origin)) and source not in seen:
                seen.add(source)
                # The content may only have passed through that name.
                yield from (source,) if source in row_of or source.conflict else sources(source, seen)

    for row in rows:
        seen = {*row.parts}
        row.needs = [source for part in row.parts for source in sources(part, seen)]
        row.doubted = any(edit.uncertain for part in seen for edit in part.edits.values())
    sure = [row for row in rows if row.needs and not row.uncertain]
    while due := [row for row in sure if any(p in row_of and row_of[p].uncertain for p in row.needs)]:
        for row in due:
            row.doubted = True
        sure = [row for row in sure if not row.doubted]


def hold_back(rows: Collection[Row]) -> None:
    """Put in conflict each row that needs a file which these rows do not bring back."""
    while True:
        due = [row for row in rows if not row.conflict]
        restored = {part for row in due for part in row.parts}
        if not (lacking := {row: part for row in due for part in row.needs if part not in restored}):
            return
        for row, part in lacking.items():
            why = "cannot be restored" if part.conflict else "must be undone with it"
            row.parts[-1].conflict = f"it holds what was in {shown(part.path)}, which {why}"
