"""What a session keeps on the workspace's host."""

import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...core import paths
from ...core.errors import SetupError
from ...core.private_files import overwrite, read_if_there, write_once
from ...core.records import digest_of


def file_name(key: str) -> str:
    """A name that is safe on any file system and still tells a person what it stands for."""
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', key[:40])}-{digest_of(os.fsencode(key))[:16]}"


def remove_folder(top: Path) -> None:
    """Delete all of it that can be. Some caches, such as Go's, make their folders read-only."""
    for parent, names, _ in os.walk(top):
        for folder in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)


@dataclass(frozen=True)
class SessionFolder:
    """It lies in the home, out of a sandboxed command's reach."""

    path: Path

    @classmethod
    def of(cls, session: str) -> Self:
        folder = cls(paths.home() / "workspaces" / file_name(session))
        if not (folder.path / "id").exists():
            write_once(folder.path / "id", session.encode())
        return folder

    @classmethod
    def all(cls, home: Path) -> list[Self]:
        return [cls(name.parent) for name in home.glob("workspaces/*/id")]

    @property
    def session(self) -> str:
        return (self.path / "id").read_text(encoding="utf-8")

    @property
    def ledger(self) -> Path:
        return self.path / "ledger"

    def ledger_id(self) -> str:
        """Tells this ledger from another host's, and from one that took its place after a loss."""
        path = self.path / "ledger-id"
        return (read_if_there(path) or write_once(path, uuid.uuid4().hex.encode())).decode()

    @property
    def processes(self) -> Path:
        return self.path / "processes"

    def control(self, key: str) -> Path:
        """The FIFO on which a command's supervisor takes orders."""
        return self.processes / file_name(key) / "control"

    @property
    def scratch(self) -> Path:
        """Outside the home, so that commands can read it."""
        temporary = Path(tempfile.gettempdir()).resolve()
        return temporary / f"perdure-{os.getuid()}" / digest_of(os.fsencode(self.path))[:16]

    def make_scratch(self) -> Path:
        shared = self.scratch.parent
        shared.mkdir(0o700, exist_ok=True)
        if (found := shared.lstat()).st_uid != os.getuid() or found.st_mode & 0o077:
            raise SetupError(f"{shared} is not private to this user. Remove it, or set TMPDIR.")
        self.scratch.mkdir(0o700, exist_ok=True)
        return self.scratch

    def remember(self, name: str, value: str) -> None:
        """Keep a small value across restarts of the worker. A power cut may lose the latest."""
        overwrite(self.path / "memory" / file_name(name), value.encode(), sync=False)

    def recall(self, name: str) -> str | None:
        data = read_if_there(self.path / "memory" / file_name(name))
        return data.decode() if data else None

    def granted(self) -> list[str]:
        """The folders that were granted to the session. Masks and checkpoints cover them."""
        return json.loads(self.recall("granted folders") or "[]")

    def note_granted(self, folders: Sequence[str]) -> None:
        if self.granted() != [*folders]:
            self.remember("granted folders", json.dumps(folders))
