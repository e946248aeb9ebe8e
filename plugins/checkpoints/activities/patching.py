"""Looking only at the files that are known to have changed, at a cost that the folder's size does not raise.

So it leaves git's index alone, and makes the new tree from the last one.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ....plugin import GitFailed
from ..records import Config
from . import disk
from .git import Git, joined, names
from .ignoring import is_made_again, rules_file
from .journal import Snapshot
from .notifications import Bookmark, notifications_of
from .scanning import Examination, scan

MAX_FILES, MAX_BYTES = 200, 16 * 2**20
MAX_RECENT = 2000
"""Only a listing clears `Snapshot.recent`, which each look must load."""
MAX_REMEMBERED = 256
MAX_SKIPPED = 2000
"""Their names must fit in a command line."""
_AFFECT_OTHERS = (b".gitignore", b".git", b"pyvenv.cfg", b"CACHEDIR.TAG")
_REFUSED_BY_GIT = frozenset((b".git", b".gitmodules"))
"""In either case of letters. A tree may be given such a name, but then no index can be read from it."""


@dataclass(frozen=True)
class _Taken:
    """A snapshot that this process took, with all that it depended on."""

    snapshot: Snapshot
    rules: bytes
    limits: Config
    mark: Bookmark
    skipped: set[bytes]


_taken: OrderedDict[tuple[Path, Path], _Taken] = OrderedDict()
_lock = threading.Lock()


def take_snapshot(
    git: Git,
    last: Snapshot | None,
    limits: Config,
    tracked: Collection[bytes],
    common: Path | None,
    *,
    thorough: bool,
) -> Snapshot:
    """As `scan`, which it falls back on whenever more than the content of a few files is in question."""
    file, rules = rules_file(git, common)
    with _lock:
        before = _taken.pop((git.folder, git.root), None)
    if last is None:  # Which folders to leave unwatched is not known yet.
        return scan(git, last, limits, tracked, file)
    if before and (before.snapshot, before.rules, before.limits) == (last, rules, limits):
        mark, skipped = before.mark, before.skipped
    else:
        mark, skipped = None, _needing_no_watch(git, last, file)
    mark, changed = notifications_of(git.root).since(mark, skipped)
    now = None
    thorough = thorough or bool(tracked) or len(last.recent) > MAX_RECENT
    if changed is not None and not thorough and len(changed) <= MAX_FILES:
        with suppress(GitFailed, disk.Unreadable):
            now = _Patch(git, last, limits).run(changed, file) if changed else last
    if now is None:
        now = scan(git, last, limits, tracked, file)
        skipped = _needing_no_watch(git, now, file)
    with _lock:
        _taken[git.folder, git.root] = _Taken(now, rules, limits, mark, skipped)
        if len(_taken) > MAX_REMEMBERED:
            _taken.popitem(last=False)
    return now


def _needing_no_watch(git: Git, snapshot: Snapshot, rules: Path) -> set[bytes]:
    """The folders without a copy that hold no tracked file, and in which any new file is ignored.

    Git also lists a folder as ignored if only its files are, and a source may yet join them.
    """
    # With a slash, a folder would match the rules for what is in it.
    folders = [path[:-1] for path in sorted(_folders_without_copy(snapshot))[:MAX_SKIPPED]]
    try:
        ignored = _ignored(git, folders, rules)
        kept = git.files(snapshot.tree, ignored) if ignored else {}
    except GitFailed:  # A link has taken a folder's place.
        return set()
    return {path + b"/" for path in ignored if not any(file.startswith(path + b"/") for file in kept)}


def _folders_without_copy(snapshot: Snapshot) -> tuple[bytes, ...]:
    return tuple(path for path in snapshot.unkept if path.endswith(b"/"))


def _ignored(git: Git, paths: list[bytes], rules: Path) -> set[bytes]:
    if not paths:
        return set()
    asking = ("-c", f"core.excludesFile={rules}", "check-ignore", "--no-index", "-z", "--stdin")
    answer = git.run(*asking, input=joined(b"./" + path for path in paths), worst=1)
    return {path.removeprefix(b"./") for path in names(answer)}


class _Patch(Examination):
    def run(self, changed: list[bytes], rules: Path) -> Snapshot | None:
        """None if other files than these may be affected."""
        if any(path.rpartition(b"/")[2] in _AFFECT_OTHERS for path in changed):
            return None
        if not all(_REFUSED_BY_GIT.isdisjoint(path.lower().split(b"/")) for path in changed):
            return None
        known = self.git.files(self.last.tree, changed)
        unknown = [path for path in changed if path not in known and os.path.lexists(self.root + path)]
        ignored = _ignored(self.git, unknown, rules)
        uncopied = _folders_without_copy(self.last)
        if any(path.startswith(uncopied) for path in {*unknown} - ignored):
            return None
        if any(not (is_made_again(path) or path in self.last.unkept) for path in ignored):
            return None
        self.unkept = {path: stamp for path, stamp in self.last.unkept.items() if path not in changed}
        for path in changed:
            if path not in ignored or path in self.last.unkept:
                self.examine(path, known=path in known, suspect=True, ignored=path in ignored)
        found = self.found.values()
        if any(each.st_nlink > 1 for each in found) or sum(each.st_size for each in found) > MAX_BYTES:
            return None
        contents = {path: disk.read(self.root + path) for path in self.found}
        if not all(version for version, _ in contents.values()):
            return None
        written = {
            path: (version.stored[0], data)
            for path, (version, data) in contents.items()
            if version and version.stored != known.get(path)
        }
        seen = self.findings(new=set(unknown) - ignored) | self.modes()
        if written or self.gone:
            seen |= {"tree": self.git.changed_tree(self.last.tree, written, self.gone), "index_lags": True}
        return self.last.model_copy(update=seen)
