"""Gives a worktree what git leaves out and a project's commands need, such as `.venv` or `node_modules`.

They are copies, since an agent could write through a link into the user's own.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ....plugin import SetupError, ToolContext, config_folder, paths, remove_folder
from ...sandbox.records import WorkerConfig as Sandbox
from .checkout import GITLINK, Checkout, environment_of
from .merging import shown
from .origin import Origin
from .repointing import Move, entries_in

MAX_BYTES = 5 * 2**30
"""For each worktree. The largest folders are left out first."""
BYTECODE = "__pycache__"
_STAGING = ".perdure-copying"
_COPY = ["cp", "-a", *(["--reflink=auto"] if sys.platform == "linux" else [])]


def ignored(checkout: Checkout) -> list[str]:
    """The files that git ignores. A folder that has no others stands for them."""
    found = checkout.names("ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory")
    named = {Path(name) for name in found}
    return [
        str(path) for path in sorted(named) if named.isdisjoint(path.parents) and BYTECODE not in path.parts
    ]


def inner_repositories(checkout: Checkout) -> list[str]:
    """Submodules, and repositories that merely lie inside. No snapshot has their files."""
    others = checkout.names("ls-files", "-z", "--others", "--exclude-standard")
    staged = (row.split("\t", 1) for row in checkout.names("ls-files", "-z", "--stage"))
    return [
        *(name.removesuffix("/") for name in others if name.endswith("/")),
        *(name for info, name in staged if info.startswith(GITLINK)),
    ]


@dataclass
class Furniture:
    tops: list[Path]
    environment: Mapping[str, str]
    sources: dict[str, Path] = field(default_factory=dict)
    """For each relative path, the working tree to copy it from."""
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, ctx: ToolContext, top: Path, worktrees: Path, copies: int) -> Self:
        """What the working tree `top` has. If that is a worktree, its home supplies what it lacks."""
        home = (Origin.of(top) or Origin()).home
        tops = [top, *([Path(home)] if home and Path(home).is_dir() else ())]
        chosen = cls(tops, environment_of(ctx.session.options, ctx.services.settings))
        closed = [worktrees, *_hidden(ctx, top)]
        found = {
            name: checkout.top
            for checkout in (Checkout.at(each, chosen.environment) for each in reversed(tops))
            for name in (*ignored(checkout), *inner_repositories(checkout))
            if _has_content(path := checkout.top / name)
            and not any(path.is_relative_to(other) or other.is_relative_to(path) for other in closed)
        }
        room = min(MAX_BYTES, shutil.disk_usage(top).free // (2 * copies))
        sizes = {name: _size(source / name, room) for name, source in found.items()}
        for name in sorted(found, key=sizes.__getitem__):
            if (room := room - sizes[name]) >= 0:
                chosen.sources[name] = found[name]
            else:
                chosen.left_out.append(name)
        return chosen

    def copy_to(self, worktree: Checkout, origin: Origin) -> Origin:
        """It can be repeated. Returns what is to be remembered."""
        move, staging = Move(self.tops, worktree.top), worktree.top / _STAGING
        for name, top in sorted(self.sources.items()):
            target = worktree.top / name
            if not _has_content(target) and target.parent.resolve() == target.parent:
                remove_folder(staging)
                (draft := staging / name).parent.mkdir(parents=True)
                _copy(top / name, draft, move)
                target.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    draft.replace(target)
        remove_folder(staging)
        moved = move.environment(self.environment, worktree.path_of("editable"))
        return origin.replace(
            copied=tuple(map(shown, self.sources)),
            copied_at=time.time_ns(),
            variables={name: value for name, value in moved.items() if value != self.environment.get(name)},
        )


def _copy(source: Path, target: Path, move: Move) -> None:
    done = subprocess.run([*_COPY, source, target], capture_output=True, env={"PATH": os.defpath})
    # A file that is unreadable or has just gone is no reason to give up. A full disk is.
    if b"No space left" in done.stderr:
        raise SetupError(f"cannot copy {source}: the disk is full")
    for link in [path for path in entries_in(target) if path.name == ".git" and path.is_file()]:
        link.unlink()  # It leads to the original's index and branches.
    move.repoint(target)


def _hidden(ctx: ToolContext, top: Path) -> list[Path]:
    """A copy of what the sandbox hides would not be hidden."""
    named = map(os.path.expanduser, ctx.services.settings.section("sandbox", Sandbox).hide)
    personal = [Path.home()] if Path.home().resolve().is_relative_to(top) else []
    own = (paths.home(), paths.cache(), config_folder())
    return [Path(path).resolve() for path in (*named, *personal, *own)]


def _has_content(path: Path) -> bool:
    return path.is_symlink() or path.is_file() or any(path.glob("*"))


def _size(path: Path, limit: int) -> int:
    """It stops counting past the limit."""
    total = 0
    for entry in entries_in(path):
        with suppress(OSError):
            total += max(entry.lstat().st_size, 4096)
        if total > limit:
            break
    return total
