"""A session's own copy of a repository's config. Only harmless changes go from there to the real file.

Git replaces its config by a rename, which no mounted file allows, but it follows a link first. So under
bubblewrap, commands find a link to the draft in the config's place.
"""

import asyncio
import fcntl
import os
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ....plugin import GitFailed, digest_of, overwrite, read_if_there, see_through
from .git_settings import MAX_BYTES, carry_over, refusal
from .layout import Layout
from .pinning import pinned_entry

LOCK_SECONDS = 2
PROBE_SECONDS = 60
REFRESH_SECONDS = 1
_RELINK = (sys.executable, "-I", "-S", str(Path(__file__).with_name("relink.py")))


@dataclass(frozen=True)
class Draft:
    config: Path
    scratch: Path

    @property
    def folder(self) -> Path:
        """The one part that commands can write."""
        return self.scratch / "git" / digest_of(os.fsencode(self.config))[:12]

    @property
    def link(self) -> Path:
        return self.folder.with_suffix(".link")

    @property
    def _copy(self) -> Path:
        return self.folder / "config"

    @property
    def _base(self) -> Path:
        """What the copy was made from."""
        return self.folder.with_suffix(".base")

    def prepare(self) -> None:
        """Bring the copy up to date, unless it holds changes that are yet to be settled."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self.link.symlink_to(self._copy)
        if self.is_behind():
            with suppress(TimeoutError), _locked(self._copy):
                if not self.has_changed() and (real := _read(self.config)) is not None:
                    self._start_from(real)

    def is_behind(self) -> bool:
        return read_if_there(self._base) != _read(self.config)

    def has_changed(self) -> bool:
        return (base := read_if_there(self._base)) is not None and base != _read(self._copy)

    def settle(self, workspace: Path) -> str | None:
        """Returns what the model must know. After a crash at any point, a second try has the same end."""
        try:
            with _locked(self._copy), _locked(self.config):
                return self._settle(workspace)
        except OSError as error:
            return f"changes to {self.config} are not saved yet: {error.strerror or error}."

    def _settle(self, workspace: Path) -> str | None:
        if (real := _read(self.config)) is None:
            raise OSError("it is missing, or too large")
        try:
            if (changed := _read(self._copy)) is None:
                raise GitFailed(f"it was no longer a file of at most {MAX_BYTES:,} bytes")
            kept, refused = carry_over(self._base.read_bytes(), changed, real, workspace)
            note = refusal(self.config, refused) if refused else None
        except GitFailed as error:
            kept, note = real, f"the changes to {self.config} were taken back: {error}"
        if kept != real:
            _write_in_place(self.config, kept)
        self._start_from(kept)
        return note

    def _start_from(self, content: bytes) -> None:
        if self._copy.is_dir():
            self._copy.rename(self._copy.with_name(os.urandom(6).hex()))
        # Written where no command can reach it.
        overwrite(fresh := self.folder.with_suffix(".new"), content)
        fresh.replace(self._copy)
        overwrite(self._base, content)


def drafts_of(layout: Layout) -> list[Draft]:
    return [Draft(config, layout.scratch) for config in layout.drafted]


@asynccontextmanager
async def fresh_drafts(layout: Layout) -> AsyncGenerator[None]:
    """So that a command that is already running finds what the user has set since."""

    async def refresh() -> None:
        for draft in drafts_of(layout):
            with suppress(OSError):
                if draft.link.is_symlink() and draft.is_behind() and not draft.has_changed():
                    await see_through(draft.prepare)

    async def repeat() -> None:
        while layout.drafted:
            await asyncio.sleep(REFRESH_SECONDS)
            await refresh()

    await refresh()
    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        repeating.cancel()


async def settle_drafts(layout: Layout, workspace: Path) -> list[str]:
    changed = [draft for draft in drafts_of(layout) if draft.has_changed()]
    return [note for draft in changed if (note := await see_through(partial(draft.settle, workspace)))]


def offer_drafts(layout: Layout, configs: Iterable[Path]) -> None:
    for config in configs:
        is_plain = config.is_file() and config.resolve() == config and config.stat().st_size <= MAX_BYTES
        if is_plain and config in layout.guarded and config not in layout.drafted:
            layout.drafted.append(config)
            layout.rules[Draft(config, layout.scratch).folder] = "write"


def with_drafts(
    drafts: Sequence[Draft], bubblewrap: Sequence[str], writable: Iterable[Path] = ()
) -> list[str]:
    names = [str(path) for draft in drafts for path in (draft.config, draft.link)]
    return [*_RELINK, *names, "--", *map(str, writable), "--", *bubblewrap] if drafts else [*bubblewrap]


@cache
def can_show_drafts(bubblewrap: Path) -> bool:
    """Not on an old kernel, nor where only bubblewrap may make namespaces. The config is read-only there."""
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config").resolve()).touch()
        (draft := Draft(config, config.parent)).prepare()
        check = [str(bubblewrap), "--bind", "/", "/", "/bin/sh", "-c", 'test -L "$0"', str(config)]
        done = subprocess.run(
            with_drafts([draft], check), input=b"", capture_output=True, timeout=PROBE_SECONDS
        )
        return done.returncode == 0


def _read(path: Path) -> bytes | None:
    """None for anything but a regular file within the limit."""
    with suppress(OSError), open(path, "rb", opener=_without_following) as file:
        found = os.fstat(file.fileno())
        if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_BYTES:
            return file.read(MAX_BYTES)
    return None


def _without_following(name: str | Path, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


@contextmanager
def _locked(config: Path) -> Generator[None]:
    """With git's own lock. Ours is a link, and counts only while its folder is locked too."""
    name, deadline = config.with_name(f"{config.name}.lock"), time.monotonic() + LOCK_SECONDS
    with pinned_entry(name) as lock:
        folder = os.open(lock.parent, os.O_RDONLY)
        try:
            while not _take(lock, folder):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{name} exists. If no git is running, remove it")
                time.sleep(0.02)
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)
        finally:
            os.close(folder)


def _take(lock: Path, folder: int) -> bool:
    with suppress(BlockingIOError, FileExistsError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not lock.is_symlink():
            lock.symlink_to("perdure")
        return True
    return False


def _write_in_place(config: Path, content: bytes) -> None:
    """A rename would lift the mounts that keep running commands from the file."""
    with pinned_entry(config) as entry, open(entry, "r+b", opener=_without_following) as file:
        # Blank lines cover the old end, so that a reader never finds a piece of it.
        file.write(content.ljust(os.fstat(file.fileno()).st_size, b"\n"))
        file.truncate(len(content))
        os.fsync(file.fileno())
