"""Looking at the folder. Git finds what may have changed, so Python touches only those files."""

import errno
import os
import stat
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ....plugin import TooLarge
from ..records import Config
from .git import EMPTY_BLOB, EMPTY_TREE, LINK, Git, joined, names
from .ignoring import ignored_in, inherited_rules, is_rules
from .journal import Edit, Snapshot, git_mode

RECENT_NS = 2 * 10**9
PACK_FROM_FILES = 20
"""This many files go into one pack, which costs one write to disk and not one each."""


def scan(git: Git, last: Snapshot | None, limits: Config) -> Snapshot:
    """The folder now. `last` and its index stay as they are, so a crash in here changes nothing."""
    git = git.with_new_index()
    if last is None:
        if Path.home().resolve().is_relative_to(git.root):
            raise TooLarge("it holds your whole home")
        git.create()
        (git.folder / "info" / "exclude").write_bytes(inherited_rules(git.root))
    else:
        # Git replaces an index and never rewrites one.
        os.link(git.folder / last.index, git.folder / git.index)
    base = last or Snapshot(tree=EMPTY_TREE, index="")
    try:
        return _Scan(git, base, limits).run()
    except subprocess.TimeoutExpired:
        raise TooLarge(f"listing it takes over {limits.max_listing_seconds:g} s") from None


class _Scan:
    def __init__(self, git: Git, last: Snapshot, limits: Config) -> None:
        self.git, self.last, self.limits = git, last, limits
        self.root = os.fsencode(git.root) + b"/"
        self.started = time.time_ns()
        self.gone: set[bytes] = set()
        self.found: dict[bytes, os.stat_result] = {}
        self.skipped: set[bytes] = set()
        self.recent: dict[bytes, int] = {}

    def run(self) -> Snapshot:
        with ThreadPoolExecutor(1) as pool:
            listing = pool.submit(self._list, "diff-files", "-z", "--name-status", "--ignore-submodules")
            new, fields = self._untracked(), listing.result()
        known = dict(zip(fields[1::2], fields[::2], strict=True))
        self.gone = {path for path, status in known.items() if status == b"D"}
        # A repository that took a file's place is not listed as new.
        new += [path + b"/" for path in known if os.path.lexists(self.root + path + b"/.git")]
        suspects = {*known, *self._in_nested_repositories(new)}
        if len(suspects - self.gone) > self.limits.max_files:
            raise TooLarge(f"it has over {self.limits.max_files:,} files to take in")
        for path in (suspects | self.last.recent.keys()) - self.gone:
            self._examine(path, tracked=path in known or path not in suspects, suspect=path in suspects)
        if sum(found.st_size for found in self.found.values()) > self.limits.max_bytes:
            raise TooLarge(f"it has over {self.limits.max_bytes:,} bytes to take in")
        seen = {"recent": self.recent, "skipped": self.skipped}
        if self.gone or self.found or not self.last.index:
            seen = seen | self._modes() | {"tree": self._store(), "index": self.git.index}
        return self.last.model_copy(update=seen)

    def _list(self, *arguments: str) -> list[bytes]:
        left = self.limits.max_listing_seconds - (time.time_ns() - self.started) / 1e9
        if left <= 0:
            raise subprocess.TimeoutExpired("git", self.limits.max_listing_seconds)
        return names(self.git.run(*arguments, timeout=left))

    def _untracked(self) -> list[bytes]:
        return self._list("ls-files", "-z", "--others", "--exclude-standard")

    def _in_nested_repositories(self, listed: list[bytes]) -> list[bytes]:
        """Git lists another repository as `name/`, and looks inside only if the index has a file there."""
        while nested := {path + b".perdure" for path in listed if path.endswith(b"/")} - self.gone:
            self.git.stage(dict.fromkeys(nested, (0o100644, EMPTY_BLOB)))
            self.gone |= nested
            listed = self._untracked()
        return [path for path in listed if not path.endswith(b"/")]

    def _examine(self, path: bytes, *, tracked: bool, suspect: bool) -> None:
        try:
            found = os.lstat(self.root + path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                self.gone.add(path)
            return
        link, regular = stat.S_ISLNK(found.st_mode), stat.S_ISREG(found.st_mode)
        if link or (
            regular and found.st_size <= self.limits.max_file_bytes and os.access(self.root + path, os.R_OK)
        ):
            if found.st_ctime_ns > self.started - RECENT_NS:
                self.recent[path] = found.st_ctime_ns
            if suspect or found.st_ctime_ns != self.last.recent[path]:
                self.found[path] = found
            return
        if regular:
            self.skipped.add(path)
        if tracked:
            self.gone.add(path)

    def _modes(self) -> dict[str, object]:
        now = {path: LINK if stat.S_ISLNK(s.st_mode) else s.st_mode for path, s in self.found.items()}
        usual = self.last.usual_modes
        if not self.last.index:
            usual = {git_mode(mode): mode for mode, _ in reversed(Counter(now.values()).most_common())}
        kept = {
            path: mode for path, mode in self.last.modes.items() if path not in now and path not in self.gone
        }
        odd = {path: mode for path, mode in now.items() if mode != usual.get(git_mode(mode), git_mode(mode))}
        return {"usual_modes": usual, "modes": kept | odd}

    def _store(self) -> str:
        if self.gone:
            self.git.run("update-index", "-z", "--force-remove", "--stdin", input=joined(self.gone))
        if self.found:
            pack = ("-c", "core.bigFileThreshold=1") if len(self.found) >= PACK_FROM_FILES else ()
            update = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
            self.git.run(*pack, *update, input=joined(sorted(self.found)))
        return self.git.write_tree()


def edits_between(git: Git, old: Snapshot, new: Snapshot) -> list[Edit]:
    """A file that one of them could not see is left out: it was not created or deleted, only hidden."""
    stored = (
        {} if old.tree == new.tree else {path: pair for path, *pair in git.differences(old.tree, new.tree)}
    )
    if modes_only := {path for path, _ in old.modes.items() ^ new.modes.items()} - stored.keys():
        files = git.files(new.tree)
        stored |= {path: [files[path]] * 2 for path in modes_only if path in files}
    hidden = old.skipped | new.skipped
    if any(map(is_rules, stored)) and (added := [path for path, pair in stored.items() if pair[0] is None]):
        hidden |= ignored_in(git, old.tree, added)
    return [
        Edit(path=path, before=old.version(path, before), after=new.version(path, after))
        for path, (before, after) in sorted(stored.items())
        if path not in hidden
    ]
