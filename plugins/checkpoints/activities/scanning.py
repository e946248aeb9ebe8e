"""Looking at a folder. Git finds what may have changed, so Python touches only those files."""

import errno
import os
import stat
import subprocess
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ....plugin import TooLarge
from ..records import Config
from .disk import is_direct
from .git import EMPTY_BLOB, EMPTY_TREE, LINK, Git, joined, names
from .ignoring import sort_ignored
from .journal import Edit, Snapshot, git_mode

RECENT_NS = 2 * 10**9
PACK_FROM_FILES = 20
"""This many files go into one pack, which costs one write to disk and not one each."""
MAX_IGNORED_FILES, MAX_IGNORED_BYTES = 10_000, 64 * 2**20
READ_FACTOR = 16
"""What the user's repository already has is only read, so there may be this many times as much of it."""


def scan(
    git: Git, last: Snapshot | None, limits: Config, tracked: Collection[bytes], rules: Path
) -> Snapshot:
    """The folder now. `last` and its index stay as they are, so a crash in here changes nothing.

    `tracked` are files that count even if they are ignored.
    """
    git = git.with_new_index()
    if last:
        # Git replaces an index and never rewrites one.
        os.link(git.folder / last.index, git.folder / git.index)
        if last.index_lags:
            git.run("read-tree", "--reset", "-i", last.tree)
    elif Path.home().resolve().is_relative_to(git.root):
        raise TooLarge("it holds your whole home")
    try:
        return _Scan(git, last or Snapshot(tree=EMPTY_TREE, index=""), limits, rules).run(tracked)
    except subprocess.TimeoutExpired:
        raise TooLarge(f"listing it takes over {limits.max_listing_seconds:g} s") from None


class Examination:
    """What has become of some files since the last snapshot."""

    def __init__(self, git: Git, last: Snapshot, limits: Config) -> None:
        self.git, self.last, self.limits = git, last, limits
        self.root = os.fsencode(git.root) + b"/"
        self.started = time.time_ns()
        self.gone: set[bytes] = set()
        self.found: dict[bytes, os.stat_result] = {}
        self.unkept: dict[bytes, str] = {}
        self.recent: dict[bytes, int] = {}
        self.ignored = dict(last.ignored)
        self.room = MAX_IGNORED_BYTES - sum(self.ignored.values())

    def examine(self, path: bytes, *, known: bool, suspect: bool, ignored: bool = False) -> None:
        try:
            found = os.lstat(self.root + path)
        except OSError as error:
            if known and error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                self.gone.add(path)
            return
        ignored, regular = ignored or path in self.ignored, stat.S_ISREG(found.st_mode)
        fits = self._has_room(path, found.st_size) if ignored else found.st_size <= self.limits.max_file_bytes
        if stat.S_ISLNK(found.st_mode) or (regular and fits and os.access(self.root + path, os.R_OK)):
            if found.st_ctime_ns > self.started - RECENT_NS:
                self.recent[path] = found.st_ctime_ns
            if suspect or found.st_ctime_ns != self.last.recent[path]:
                self.found[path] = found
            if ignored:
                self.room -= found.st_size - self.ignored.get(path, 0)
                self.ignored[path] = found.st_size
            return
        if regular:
            self.unkept[path] = f"{found.st_size} {found.st_mtime_ns} {found.st_ino}"
        if known:
            self.gone.add(path)

    def _has_room(self, path: bytes, size: int) -> bool:
        among = path in self.ignored or (len(self.ignored) < MAX_IGNORED_FILES and size <= self.room)
        return among and size <= min(self.limits.max_ignored_bytes, self.limits.max_file_bytes)

    def modes(self) -> dict[str, object]:
        now = {path: LINK if stat.S_ISLNK(s.st_mode) else s.st_mode for path, s in self.found.items()}
        usual = self.last.usual_modes
        if not self.last.index:
            usual = {git_mode(mode): mode for mode, _ in reversed(Counter(now.values()).most_common())}
        kept = {
            path: mode for path, mode in self.last.modes.items() if path not in now and path not in self.gone
        }
        odd = {path: mode for path, mode in now.items() if mode != usual.get(git_mode(mode), git_mode(mode))}
        return {"usual_modes": usual, "modes": kept | odd}

    def findings(self, *, new: Collection[bytes]) -> dict[str, object]:
        """`new` are files that the last snapshot lacks, and that git does not ignore."""
        sizes = {path: size for path, size in self.ignored.items() if path not in self.gone}
        ever_ignored = self.last.ever_ignored.difference(new) | sizes.keys()
        return {"unkept": self.unkept, "ignored": sizes, "ever_ignored": ever_ignored}


class _Scan(Examination):
    def __init__(self, git: Git, last: Snapshot, limits: Config, rules: Path) -> None:
        super().__init__(git, last, limits)
        self.others = ("ls-files", "-z", "--others", "--exclude-standard", f"--exclude-from={rules}")

    def run(self, tracked: Collection[bytes]) -> Snapshot:
        with ThreadPoolExecutor(2) as pool:
            changed = pool.submit(self._list, "diff-files", "-z", "--name-status", "--ignore-submodules")
            listing = pool.submit(self._ignored)
            new, fields, ignored = self._list(*self.others), changed.result(), listing.result()
        known = dict(zip(fields[1::2], fields[::2], strict=True))
        self.gone = {path for path, status in known.items() if status == b"D"}
        # A repository that took a file's place is not listed as new.
        new += [path + b"/" for path in known if os.path.lexists(self.root + path + b"/.git")]
        if any(path.endswith(b"/") for path in new):
            new, ignored = self._in_nested_repositories(new), self._ignored()
        suspects = {*known, *new}
        suspects |= {path for path in tracked if path not in suspects and is_direct(self.root + path)}
        if len(suspects - self.gone) > self.limits.max_files:
            raise TooLarge(f"it has over {self.limits.max_files:,} files to take in")
        for path in (suspects | self.last.recent.keys()) - self.gone:
            self.examine(path, known=path in known or path not in suspects, suspect=path in suspects)
        for path in sort_ignored(self.root, ignored, self.last.unkept):
            if path.endswith(b"/"):
                self.unkept[path] = ""
            elif path not in suspects:
                self.examine(path, known=False, suspect=True, ignored=True)
        seen = self.findings(new=new) | {"recent": self.recent}
        if self.gone or self.found or self.last.index_lags or not self.last.index:
            seen |= self.modes() | {"tree": self._store(), "index": self.git.index, "index_lags": False}
        return self.last.model_copy(update=seen)

    def _list(self, *arguments: str) -> list[bytes]:
        left = self.limits.max_listing_seconds - (time.time_ns() - self.started) / 1e9
        if left <= 0:
            raise subprocess.TimeoutExpired("git", self.limits.max_listing_seconds)
        return names(self.git.run(*arguments, timeout=left))

    def _ignored(self) -> list[bytes]:
        return self._list(*self.others, "--ignored", "--directory")

    def _in_nested_repositories(self, listed: list[bytes]) -> list[bytes]:
        """Git lists another repository as `name/`, and looks inside only if the index has a file there."""
        while nested := {path + b".perdure" for path in listed if path.endswith(b"/")} - self.gone:
            self.git.stage(dict.fromkeys(nested, (0o100644, EMPTY_BLOB)))
            self.gone |= nested
            listed = self._list(*self.others)
        return [path for path in listed if not path.endswith(b"/")]

    def _store(self) -> str:
        self._forget(self.gone)
        due = sorted(self.found)
        if len(due) >= PACK_FROM_FILES and self.git.borrowed:
            # The user's index is not trusted for this: a filter or a line ending makes its blobs differ.
            self._add(due, self.limits.max_bytes * READ_FACTOR, "update-index", "--info-only")
            files = self.git.files(self.git.write_tree())
            missing = self.git.missing({files[path][1] for path in due if path in files})
            due = [path for path in due if path in files and files[path][1] in missing]
            self._forget(due)
        pack = ("-c", "core.bigFileThreshold=1") if len(due) >= PACK_FROM_FILES else ()
        self._add(due, self.limits.max_bytes, *pack, "update-index")
        return self.git.write_tree()

    def _forget(self, paths: Collection[bytes]) -> None:
        if paths:
            self.git.run("update-index", "-z", "--force-remove", "--stdin", input=joined(paths))

    def _add(self, paths: list[bytes], max_bytes: int, *command: str) -> None:
        if sum(self.found[path].st_size for path in paths) > max_bytes:
            raise TooLarge(f"it has over {max_bytes:,} bytes to take in")
        if paths:
            self.git.run(*command, "-z", "--add", "--remove", "--replace", "--stdin", input=joined(paths))


def edits_between(git: Git, old: Snapshot, new: Snapshot) -> list[Edit]:
    """A file of which one of them has no copy is left out: it was not created or deleted, only hidden."""
    stored = (
        {} if old.tree == new.tree else {path: pair for path, *pair in git.differences(old.tree, new.tree)}
    )
    if modes_only := {path for path, _ in old.modes.items() ^ new.modes.items()} - stored.keys():
        files = git.files(new.tree)
        stored |= {path: [files[path]] * 2 for path in modes_only if path in files}
    return [
        Edit(
            path=path,
            before=old.version(path, before),
            after=new.version(path, after),
            ignored=path in old.ignored or path in new.ignored,
        )
        for path, (before, after) in sorted(stored.items())
        if path not in old.unkept and path not in new.unkept
    ]
