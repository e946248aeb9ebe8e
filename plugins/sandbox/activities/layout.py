"""The file system as a confined session sees it. Commands and file tools obey the same layout."""

import errno
import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from .spelling import lies_in

Mode = Literal["write", "read", "hide"]
ROOT, TMP = Path("/"), Path("/tmp").resolve()
MAX_LINKS = 40


@dataclass
class Layout:
    """The rule for the nearest enclosing path holds. Rules name real paths, with no links in them."""

    scratch: Path
    rules: dict[Path, Mode] = field(default_factory=lambda: {ROOT: "read"})
    private_tmp: bool = False
    """`/tmp` shows the session's own temporary folder, except where another rule holds."""
    guarded: list[Path] = field(default_factory=list)
    """What could make a program outside the sandbox run code, whether or not it exists yet."""
    links: dict[Path, Path] = field(default_factory=dict)
    """Links in a hidden folder that lead to something shown, with their targets."""
    personal: list[Path] = field(default_factory=list)
    """The rules that hide the user's own files. A person can let a file tool read one of those."""
    secrets: list[Path] = field(default_factory=list)
    """What no approval shows, whether or not it exists yet."""
    variables: dict[str, str] = field(default_factory=dict)
    cargo_config: Path | None = None
    packages: Path | None = None
    """The project's package caches. A session that cannot write there has its own `cache`."""
    drafted: list[Path] = field(default_factory=list)
    """Git's configs that commands change through a draft, where the backend can show one."""

    @property
    def tmp(self) -> Path:
        return self.scratch / "tmp"

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def paths(self, mode: Mode) -> list[Path]:
        return [path for path, other in self.rules.items() if other == mode]

    def ruling(self, path: Path) -> Path:
        return next(filter(self.rules.__contains__, _lineage(path)))

    def mode(self, path: Path) -> Mode:
        return self.rules[self.ruling(path)]

    def mode_however_spelled(self, path: Path) -> Mode:
        """For a path from the model. On a volume that ignores case, `~/.SSH` falls under `~/.ssh`."""
        matching = [rule for rule in self.rules if lies_in(path, rule)]
        depth = max(len(rule.parts) for rule in matching)
        modes = {self.rules[rule] for rule in matching if len(rule.parts) == depth}
        return "hide" if "hide" in modes else "read" if "read" in modes else "write"

    def is_own(self, path: Path) -> bool:
        """Commands can write it, and it is no namesake of something in the machine's `/tmp`."""
        is_namesake = self.is_private(path) and os.path.lexists(path)
        return path.is_relative_to(self.tmp) or (self.mode(path) == "write" and not is_namesake)

    def is_guarded(self, path: Path) -> bool:
        return any(lies_in(path, guarded) for guarded in self.guarded)

    def is_secret(self, path: Path) -> bool:
        return any(lies_in(path, secret) for secret in self.secrets)

    def is_personal(self, path: Path) -> bool:
        """It exists, inside one of the user's hidden folders."""
        return self.ruling(path) in self.personal and path not in self.personal and os.access(path, os.F_OK)

    def on_host(self, path: Path, ruling: Path | None = None) -> Path:
        """Give `ruling` where it is known: looking it up at each step of a long path is slow."""
        return self.tmp / path.relative_to(TMP) if self.is_private(path, ruling) else path

    def is_private(self, path: Path, ruling: Path | None = None) -> bool:
        return self.private_tmp and (ruling or self.ruling(path)) == TMP

    def resolve(self, path: Path) -> Path:
        """Like `realpath`, but as a command sees links. Nothing is looked up in a hidden folder."""
        return self.walk(path)[-1]

    def walk(self, path: Path) -> list[Path]:
        """Each link on the way to a path, and last where it leads."""
        at, ruling, todo, links = ROOT, ROOT, list(reversed(path.parts[1:])), list[Path]()
        while todo:
            name = todo.pop()
            at = _step(at, name)
            ruling = self.ruling(at) if name == ".." or at in self.rules else ruling
            target = self.links.get(at) if self.rules[ruling] == "hide" else _link(self.on_host(at, ruling))
            if target is not None:
                if len(links) == MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
                links.append(at)
                at = ROOT if target.is_absolute() else at.parent
                ruling = self.ruling(at)
                todo += reversed(target.parts[target.is_absolute() :])
        return [*links, at]

    def mounts(self) -> list[tuple[Path, Mode]]:
        """The rules from the outside in, with each writable folder that leads to a rule as one of its own.

        A mount point cannot be renamed, so those keep a command from moving a rule's path away.
        """
        pins: dict[Path, Mode] = {
            above: "write"
            for path in self.rules
            for above in _lineage(path)[1:]
            if self.mode(above) == "write"
        }
        return sorted((pins | self.rules).items(), key=lambda rule: (len(rule[0].parts), rule[0]))


# Making paths is most of what a layout costs, and each call makes the same ones.
@lru_cache(maxsize=4096)
def _lineage(path: Path) -> tuple[Path, ...]:
    return (path, *path.parents)


@lru_cache(maxsize=4096)
def _step(at: Path, name: str) -> Path:
    return at.parent if name == ".." else at / name


def _link(path: Path) -> Path | None:
    try:
        return path.readlink()
    except OSError:
        return None
