"""What people have typed and not sent, in private files of this home: a folder for each session."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ..core.errors import PerdureError
from ..core.paths import home
from ..core.private_files import overwrite, read_if_there
from ..core.records import Record, digest_of
from ..store.base import Store

NAME = r"^[a-z0-9-]{1,64}$"
Name = Annotated[str, Field(pattern=NAME)]


class Draft(Record):
    """All that one tab or one chat holds for a session. Only its writer changes it."""

    session: str
    """Empty for one that has yet to be started."""
    writer: Name
    stamp: int
    """When it was last changed, in milliseconds."""
    content: str
    """In the writer's own format. Empty once nothing is left."""
    images: tuple[Name, ...] = ()


def folder_of(session: str) -> Path:
    return home() / "drafts" / digest_of(session.encode())


def forget(session: str) -> None:
    shutil.rmtree(folder_of(session), ignore_errors=True)


class Drafts:
    """The files are encrypted if the store is."""

    def __init__(self, store: Store) -> None:
        self._store, self._seal = store, store.seal

    def of(self, session: str) -> list[Draft]:
        """The newest first."""
        return sorted(self._read(folder_of(session).glob("*.draft")), key=lambda draft: -draft.stamp)

    async def sweep(self) -> list[Draft]:
        """Drop those of sessions that were deleted from another machine, and return the rest."""
        kept = []
        for draft in self._read((home() / "drafts").glob("*/*.draft")):
            if await self._store.was_removed(draft.session) and not await self._store.session(draft.session):
                forget(draft.session)
            else:
                kept.append(draft)
        return kept

    def write(self, draft: Draft) -> None:
        path = folder_of(draft.session) / f"{draft.writer}.draft"
        if draft.content:
            self._write(path, draft.model_dump_json().encode())
        else:
            path.unlink(missing_ok=True)

    def drop(self, draft: Draft) -> None:
        self.write(draft.replace(content=""))

    def settle_images(self, session: str) -> set[str]:
        """Delete the images that no draft has any more, and name those that have yet to be put."""
        wanted = {name for draft in self.of(session) for name in draft.images}
        there = {path.stem: path for path in folder_of(session).glob("*.image")}
        for name in there.keys() - wanted:
            there[name].unlink(missing_ok=True)
        return wanted - there.keys()

    def put_image(self, session: str, name: str, data: bytes) -> None:
        if name in self.settle_images(session):
            self._write(folder_of(session) / f"{name}.image", data)

    def image(self, session: str, name: str) -> bytes | None:
        return self._open(folder_of(session) / f"{name}.image")

    def _write(self, path: Path, data: bytes) -> None:
        try:
            overwrite(path, self._seal.close(data, "draft", path.name), sync=False)
        except OSError as error:
            raise PerdureError(f"cannot keep what you type in {path.parent}: {error.strerror}") from None

    def _open(self, path: Path) -> bytes | None:
        data = read_if_there(path)
        return data and self._seal.open(data, "draft", path.name)

    def _read(self, paths: Iterator[Path]) -> Iterator[Draft]:
        """One that a power cut tore, or that another key sealed, is passed over."""
        for path in list(paths):
            with suppress(ValueError, OSError, PerdureError):
                yield Draft.model_validate_json(self._open(path) or b"")
