"""Takes back what a call did to guarded paths that the operating system could not protect.

Landlock protects none of them, and a mount can cover only a file that exists. Nothing is deleted:
what the call left is renamed, in case it was the user who changed it meanwhile. In git's config,
harmless changes stay.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ....plugin import GitFailed, Record
from .git import is_config, is_never_genuine
from .git_settings import carry_over, refusal
from .pinning import make_folders, pinned, pinned_entry

SET_ASIDE = ".perdure-rejected-"
MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_ENTRIES = 1000


class Entry(Record):
    mode: int
    content: str = ""
    """In hex: a file's bytes, or a link's target."""
    oversized: bool = False


class Watch(Record):
    """Paths are in hex, since they need not be UTF-8."""

    roots: tuple[str, ...]
    entries: dict[str, Entry]

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Watch":
        roots = tuple(os.fsencode(path).hex() for path in paths)
        genuine = (root for root in roots if not is_never_genuine(_path(root)))
        return cls(roots=roots, entries=dict(_entries(genuine)))

    def since(self, earlier: "Watch") -> "Watch":
        """With the earlier state of the paths that both watch."""
        shared = {*map(_path, {*self.roots} & {*earlier.roots})}

        def is_shared(name: str) -> bool:
            return not shared.isdisjoint((_path(name), _path(name).parent))

        entries = {name: entry for name, entry in self.entries.items() if not is_shared(name)}
        return self.replace(entries=entries | {k: v for k, v in earlier.entries.items() if is_shared(k)})

    def restore(self, workspace: Path) -> list[str]:
        """Returns what the model must know."""
        changed, notes = self._restore_folder_modes(), []
        now = dict(_entries(self.roots))
        for name in sorted(now.keys() | self.entries.keys()):
            before, after, path = self.entries.get(name), now.get(name), _path(name)
            # A repository that was removed whole runs nothing, and is not begun again here.
            if before == after or not (after or path.parent.exists()):
                continue
            if before and after and (sifted := _sift(path, before, after, workspace)):
                before, refused = sifted
                notes += [refusal(path, refused)] if refused else []
            else:
                changed.append(path)
            if before != after:
                with suppress(OSError):
                    _put_back(path, before, present=after is not None)
        names = ", ".join(map(str, changed[:10])).encode(errors="replace").decode()
        return notes + (
            [f"these are read-only, so the changes to them were taken back: {names}"] if names else []
        )

    def _restore_folder_modes(self) -> list[Path]:
        """In place and first: a folder set aside takes its files along, and a closed one hides them."""
        for parent in sorted({_path(root).parent for root in self.roots}):
            with suppress(OSError), pinned(parent) as held:
                if held.is_dir() and (mode := held.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
                    held.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
        changed = []
        for name, before in sorted(self.entries.items()):
            if stat.S_ISDIR(before.mode):
                with suppress(OSError), pinned(_path(name)) as held:
                    if held.is_dir() and held.stat().st_mode != before.mode:
                        held.chmod(stat.S_IMODE(before.mode))
                        changed.append(_path(name))
        return changed


def _sift(path: Path, before: Entry, after: Entry, workspace: Path) -> tuple[Entry, list[str]] | None:
    """For git's config with changed settings: what it should be now, and the keys that were refused."""
    are_files = before.mode == after.mode and stat.S_ISREG(after.mode)
    if are_files and not (before.oversized or after.oversized):
        old, new = bytes.fromhex(before.content), bytes.fromhex(after.content)
        with suppress(GitFailed, OSError):
            if is_config(path):
                kept, refused = carry_over(old, new, old, workspace)
                if refused or kept != old:
                    return (before.replace(content=kept.hex()) if refused else after), refused
    return None


def _path(name: str) -> Path:
    return Path(os.fsdecode(bytes.fromhex(name)))


def _entries(roots: Iterable[str]) -> Iterator[tuple[str, Entry]]:
    for root in map(_path, roots):
        listable = root.is_dir() and not root.is_symlink() and os.access(root, os.R_OK | os.X_OK)
        inside = sorted(root.iterdir())[:MAX_ENTRIES] if listable else []
        for path in (root, *inside):
            if SET_ASIDE not in path.name and path.suffix != ".sample":
                with suppress(FileNotFoundError, NotADirectoryError):
                    yield os.fsencode(path).hex(), _entry(path)


def _entry(path: Path) -> Entry:
    found = path.lstat()
    if stat.S_ISLNK(found.st_mode):
        return Entry(mode=found.st_mode, content=os.fsencode(path.readlink()).hex())
    if not stat.S_ISREG(found.st_mode):
        return Entry(mode=found.st_mode)
    if found.st_size <= MAX_FILE_BYTES:
        with suppress(OSError), pinned(path) as held:
            return Entry(mode=found.st_mode, content=held.read_bytes().hex())
    return Entry(mode=found.st_mode, content=f"{found.st_ctime_ns:x}", oversized=True)


def _put_back(path: Path, before: Entry | None, *, present: bool) -> None:
    if before:
        make_folders(path.parent, 0o777)
    with pinned_entry(path) as entry:
        if present:
            with suppress(FileNotFoundError):
                entry.rename(entry.with_name(f"{path.name}{SET_ASIDE}{os.urandom(3).hex()}"))
        if before is None or before.oversized:
            return
        mode = stat.S_IMODE(before.mode)
        if stat.S_ISLNK(before.mode):
            entry.symlink_to(_path(before.content))
        elif stat.S_ISDIR(before.mode):
            entry.mkdir(mode)
        elif stat.S_ISREG(before.mode):
            with entry.open("xb") as file:
                file.write(bytes.fromhex(before.content))
                os.fchmod(file.fileno(), mode)
