"""People's drafts and the chat's input history, in private files of this home: a folder for each session."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ..core.errors import PerdureError
from ..core.paths import home
from ..core.private_files import overwrite, read_if_there
from ..core.records import Record, digest_of
from ..store.base import Store

MAX_INPUTS = 1000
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
        return await self._of_living_sessions((home() / "drafts").glob("*/*.draft"))

    def add_input(self, session: str, text: str) -> None:
        now = time.time_ns()
        entry = Draft(session=session, writer=str(now), stamp=now // 10**6, content=text)
        self._write_input(entry)

    async def inputs(self) -> list[str]:
        """Of all sessions, the newest first. Those past `MAX_INPUTS` are deleted."""
        paths = sorted((home() / "drafts").glob("*/*.input"), key=lambda path: path.name, reverse=True)
        for path in paths[MAX_INPUTS:]:
            path.unlink(missing_ok=True)
        return [entry.content for entry in await self._of_living_sessions(paths[:MAX_INPUTS])]

    def spare_inputs(self, session: str) -> None:
        """Let them outlast the session."""
        for entry in self._read(folder_of(session).glob("*.input")):
            self._write_input(entry.replace(session=""))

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

    async def _of_living_sessions(self, paths: Iterable[Path]) -> list[Draft]:
        drafts, gone = list(self._read(paths)), set[str]()
        for session in {draft.session for draft in drafts}:
            if await self._store.was_removed(session) and not await self._store.session(session):
                forget(session)
                gone.add(session)
        return [draft for draft in drafts if draft.session not in gone]

    def _write_input(self, entry: Draft) -> None:
        self._write(folder_of(entry.session) / f"{entry.writer}.input", entry.model_dump_json().encode())

    def _write(self, path: Path, data: bytes) -> None:
        try:
            overwrite(path, self._seal.close(data, "draft", path.name), sync=False)
        except OSError as error:
            raise PerdureError(f"cannot keep what you type in {path.parent}: {error.strerror}") from None

    def _open(self, path: Path) -> bytes | None:
        data = read_if_there(path)
        return data and self._seal.open(data, "draft", path.name)

    def _read(self, paths: Iterable[Path]) -> Iterator[Draft]:
        """One that a power cut tore, or that another key sealed, is passed over."""
        for path in list(paths):
            with suppress(ValueError, OSError, PerdureError):
                yield Draft.model_validate_json(self._open(path) or b"")
