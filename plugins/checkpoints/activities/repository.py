"""Reading the state of the user's repository, and setting it back. The journal has it under these paths:

.git                    the repository itself, which is either whole or not
.git/HEAD               what is checked out
.git/refs/...           a branch or a tag
.git/stashes/COMMIT     a stash, whose value is its message
.git/index/PATH         what is staged for a file
.git/operation          an unfinished merge, rebase, cherry-pick or revert
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ....plugin import GitFailed, digest_of, explain
from . import disk, mirror, operation
from .git import EMPTY_TREE, Git, Stored, joined, names, run_git
from .journal import Edit, Repository, Version, absolute

WHOLE, HEAD, REFS, STASHES, INDEX = b".git", b".git/HEAD", b".git/refs/", b".git/stashes/", b".git/index/"
OPERATION = b".git/operation"
_THERE = Version(mode=0, blob="there")
_INERT = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false")
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_SIGNED = {"GIT_COMMITTER_NAME": "Perdure", "GIT_COMMITTER_EMAIL": "undo"}


def split(path: bytes) -> tuple[bytes, bytes] | None:
    """For a part of a repository: its area's prefix, and the rest."""
    at = (b"/" + path + b"/").find(b"/.git/")
    return None if at < 0 else (path[:at], path[at:])


def find(root: Path, *, first: bool) -> Repository | None:
    """A command can write a `.git` that points anywhere, so later only a real folder here counts."""
    entry = root / ".git"
    near = any(os.path.lexists(folder / ".git") for folder in (root, *root.parents))
    if not (near if first else entry.is_dir() and not entry.is_symlink()):
        return None
    asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
    try:
        *folders, format = run_git(
            root, [*_INERT, "rev-parse", "--path-format=absolute", *asked], {}
        ).splitlines()
        top, own, common = (os.path.relpath(folder, os.fsencode(root)) for folder in folders)
    except (GitFailed, ValueError):
        return None
    if Path.home().resolve().is_relative_to(os.fsdecode(folders[0])) or not (first or common == WHOLE):
        return None
    name = f"{format.decode()}-{digest_of(os.fsencode(root))[:16]}"
    return Repository(top=top, own=own, common=common, mirror=name)


class UsersGit:
    """It runs no hook or filter of the repository's, and never reads the working tree."""

    def __init__(self, store: Git, seen: Repository) -> None:
        self.store, self.seen = store, seen
        self.top, self.own, self.common = (
            Path(os.fsdecode(absolute(store.root, path))) for path in (seen.top, seen.own, seen.common)
        )
        self.mirror = store.folder / "repositories" / seen.mirror

    def run(self, *arguments: str | bytes, input: bytes = b"", worst: int = 0) -> bytes:
        if self.own.resolve() != self.own:
            raise GitFailed(f"{self.own} has become a link")
        places = {
            "GIT_DIR": str(self.own),
            "GIT_COMMON_DIR": str(self.common),
            "GIT_WORK_TREE": str(self.top),
        }
        environment = places | _OFFLINE | _SIGNED
        return run_git(self.store.root, [*_INERT, *arguments], environment, input, worst=worst)

    def look(self, max_copied_bytes: int, *, at_rest: bool) -> Repository:
        stamp = mirror.stamp_of(self.common)
        if stamp == self.seen.stamp:
            return self.seen
        try:
            values, head = self._read()
        except GitFailed:
            return self.seen.model_copy(update={"stamp": stamp, "broken": True})
        mirrored = mirror.update(self.mirror, self.common, max_copied_bytes, at_rest=at_rest)
        now = {"values": values, "head": head, "broken": False, "mirrored": mirrored}
        return self.seen.model_copy(update=now | self._index() | {"stamp": stamp if at_rest else ""})

    def edits_until(self, now: Repository) -> Iterator[Edit]:
        old = self.seen
        if old.broken != now.broken:
            yield Edit(
                path=WHOLE, before=None if old.broken else _THERE, after=None if now.broken else _THERE
            )
        for path in sorted({path for path, _ in old.values.items() ^ now.values.items()}):
            yield Edit(path=path, before=_value(old.values.get(path)), after=_value(now.values.get(path)))
        if old.index and now.index and (old.index, old.unmerged) != (now.index, now.unmerged):
            pairs = {path: pair for path, *pair in self.store.differences(old.index, now.index)}
            for path in sorted({*pairs, *(path for path, _ in old.unmerged.items() ^ now.unmerged.items())}):
                before, after = pairs.get(path, (None, None))
                yield Edit(
                    path=INDEX + path,
                    before=_entry(before) or _value(old.unmerged.get(path)),
                    after=_entry(after) or _value(now.unmerged.get(path)),
                    base=old.head,
                )

    def evidence_of(self, edit: Edit) -> list[bytes]:
        """The files through which git changes that part, most telling first."""
        path = edit.path
        own, common, name = os.fsencode(self.own), os.fsencode(self.common), path.removeprefix(b".git")
        if path.startswith(INDEX):
            return [own + b"/index"]
        if path == OPERATION:
            return [own + b"/" + sign for sign in operation.SIGNS]
        if path.startswith(STASHES):
            name = b"/refs/stash"
        file = (own if path == HEAD else common) + name
        locks = [] if path == HEAD else [file + b".lock", common + b"/logs" + name]
        locks += [] if edit.after else [common + b"/packed-refs"]
        return [file, *locks, own + b"/reftable/tables.list", common + b"/reftable/tables.list"]

    def tracked_beyond(self, tree: str | None) -> list[bytes]:
        """The files under the folder that are in the user's index, and not in that tree."""
        inside = os.path.relpath(self.store.root, self.top)
        with suppress(GitFailed):
            index = f"{self.seen.index}:{'' if inside == '.' else inside}"
            added = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", tree or EMPTY_TREE, index)
            return names(self.store.run(*added))
        return []

    def current(self) -> dict[bytes, Version | None]:
        """Each part but the index."""
        values = {path: _value(value) for path, value in self.seen.values.items()}
        return values | {WHOLE: None if self.seen.broken else _THERE}

    def current_index(self) -> dict[bytes, Version | None]:
        files = self.store.files(self.seen.index or EMPTY_TREE)
        entries = {INDEX + path: _entry(stored) for path, stored in files.items()}
        return entries | {INDEX + path: _value(sides) for path, sides in self.seen.unmerged.items()}

    def checked_out_elsewhere(self) -> set[bytes]:
        """The branches of the repository's other worktrees."""
        heads: set[bytes] = set()
        for folder in {self.common, *self.common.glob("worktrees/*")} - {self.own}:
            with suppress(disk.Unreadable):
                if (folder / "index").exists():  # A bare repository has a HEAD too.
                    heads.add(disk.read(os.fsencode(folder / "HEAD"))[1].strip())
        return {b".git/" + head.removeprefix(b"ref: ") for head in heads if head.startswith(b"ref: ")}

    def staged(self) -> set[bytes] | None:
        """The entries that differ from the commit. None if there is no telling."""
        with suppress(GitFailed):
            listed = self.run("diff-index", "--cached", "-z", "--name-only", self.seen.head or EMPTY_TREE)
            return {INDEX + path for path in names(listed)}
        return None

    def restore(self, edits: Sequence[Edit]) -> dict[bytes, str]:
        """Make each part its edit's `after`. Returns why, for those where that failed."""
        failures = dict[bytes, str]()
        index = [edit for edit in edits if edit.path.startswith(INDEX)]
        try:
            self._refill(edits)
            rest = sorted((edit for edit in edits if not edit.path.startswith(INDEX)), key=self._turn_of)
        except (GitFailed, OSError) as error:
            return dict.fromkeys((edit.path for edit in edits), explain(error))
        for edit in rest:
            try:
                self._set(edit)
            except GitFailed as error:
                failures[edit.path] = str(error)
        try:
            if index:
                lines = joined(line for edit in index for line in _index_lines(edit))
                users = replace(self.store, index=str(self.own / "index"))
                users.run("update-index", "-z", "--index-info", input=lines)
        except GitFailed as error:
            failures |= dict.fromkeys((edit.path for edit in index), str(error))
        return failures

    def _turn_of(self, edit: Edit) -> tuple[bool, int]:
        """A branch `a/b` must go before `a` can come back. The newest stash must end up on top."""
        if edit.after and edit.path.startswith(STASHES):
            return True, int(self.run("log", "-1", "--format=%ct", edit.path.removeprefix(STASHES), "--"))
        return bool(edit.after), 0

    def _read(self) -> tuple[dict[bytes, str], str]:
        # Asking for the type makes it fail if an object is missing.
        format = "--format=%(refname) %(objectname) %(objecttype)"
        rows = self.run("for-each-ref", format, "refs/heads", "refs/tags", "refs/stash").splitlines()
        values = {b".git/" + name: commit.decode() for name, commit, _ in map(bytes.split, rows)}
        if values.pop(REFS + b"stash", None):
            values |= {STASHES + commit: message.hex() for commit, message in self._stashes()}
        if unfinished := operation.read(self.store, self.own):
            values[OPERATION] = unfinished
        if branch := self.run("symbolic-ref", "-q", "HEAD", worst=1).strip():
            return values | {HEAD: branch.decode(errors="replace")}, values.get(b".git/" + branch, "")
        head = self.run("rev-parse", "--verify", "HEAD^{commit}").decode().strip()
        return values | {HEAD: head}, head

    def _stashes(self) -> list[tuple[bytes, bytes]]:
        lines = self.run("log", "-g", "-z", "--ignore-missing", "--format=%H %gs", "refs/stash", "--")
        return [(commit, text) for commit, _, text in (line.partition(b" ") for line in names(lines))]

    def _index(self) -> dict[str, object]:
        """While it is in a form that only its repository can read, the last one stays."""
        copy, file = self.store.with_new_index(), self.own / "index"
        with suppress(GitFailed, OSError):
            if not file.exists():
                return {"index": EMPTY_TREE, "unmerged": {}, "index_stamp": ""}
            stamp = f"{(found := file.stat()).st_ino} {found.st_mtime_ns}"
            if stamp != self.seen.index_stamp and self.seen.mirror.startswith("sha1"):
                shutil.copyfile(file, copy.folder / copy.index)
                tree, unmerged = _read_index(copy)
                return {"index": tree, "unmerged": unmerged, "index_stamp": stamp}
        return {}

    def _refill(self, edits: Sequence[Edit]) -> None:
        if self.common.resolve() != self.common:
            raise GitFailed(f"{self.common} has become a link")
        if any(edit.path == WHOLE and edit.after for edit in edits):
            mirror.fill_in(self.common, self.mirror, objects_only=False)
        asked = "".join(f"{name}\n" for edit in edits for name in _objects_for(edit)).encode()
        if b" missing" in self.run("cat-file", "--batch-check", input=asked):
            mirror.fill_in(self.common, self.mirror, objects_only=True)

    def _set(self, edit: Edit) -> None:
        old, new = (each and each.blob for each in (edit.before, edit.after))
        name, why = edit.path.removeprefix(b".git/"), ("-m", "perdure undo")
        if edit.path == OPERATION:
            operation.write(self.store, self.own, new)
        elif edit.path.startswith(STASHES):
            commit = edit.path.removeprefix(STASHES)
            if new is not None:
                self.run("stash", "store", "-q", "-m", bytes.fromhex(new), commit)
            elif commit in (commits := [each for each, _ in self._stashes()]):
                self.run("stash", "drop", "-q", f"stash@{{{commits.index(commit)}}}")
        elif edit.path == HEAD and new:
            verb = ("symbolic-ref",) if new.startswith("refs/") else ("update-ref", "--no-deref")
            self.run(*verb, *why, name, new)
        elif edit.path.startswith(REFS):
            self.run("update-ref", *why, *((name, new) if new else ("-d", name)), old or "")


def _read_index(copy: Git) -> tuple[str, dict[bytes, str]]:
    """Its tree, and the conflicts that a tree cannot hold."""
    with suppress(GitFailed):
        return copy.write_tree(), {}
    unmerged: dict[bytes, str] = {}
    for row in names(copy.run("ls-files", "-z", "--unmerged")):
        side, path = row.split(b"\t", 1)
        unmerged[path] = f"{unmerged.get(path, '')}{side.decode()}\n"
    copy.stage(dict.fromkeys(unmerged))
    return copy.write_tree(), unmerged


def _sides(entry: Version) -> list[str]:
    return [f"{entry.mode:o} {entry.blob} 0"] if entry.mode else entry.blob.splitlines()


def _index_lines(edit: Edit) -> list[bytes]:
    """For `update-index`. The first removes whatever is there."""
    sides = [f"0 {'0' * 40}", *(_sides(edit.after) if edit.after else ())]
    return [side.encode() + b"\t" + edit.path.removeprefix(INDEX) for side in sides]


def _objects_for(edit: Edit) -> list[str]:
    """Those that the repository must have before the edit is made."""
    if not edit.after or edit.path in (WHOLE, OPERATION) or edit.after.blob.startswith("refs/"):
        return []
    if edit.path.startswith(INDEX):
        return [side.split()[1] for side in _sides(edit.after)]
    return [edit.path.removeprefix(STASHES).decode() if edit.path.startswith(STASHES) else edit.after.blob]


def _entry(stored: Stored | None) -> Version | None:
    return stored and Version(mode=stored[0], blob=stored[1])


def _value(text: str | None) -> Version | None:
    return None if text is None else Version(mode=0, blob=text)


def describe(path: bytes, before: Version | None, after: Version | None) -> tuple[str, str]:
    """A part's name for a person, and what happened to it."""
    old, new = (each and each.blob for each in (before, after))
    verb = "created" if old is None else "deleted"
    if path == WHOLE:
        return "the repository", "damaged or deleted" if old else "made again"
    if path == OPERATION:
        kind = (new or old or "").partition(" ")[0]
        verb = "continued" if old and new else "begun" if new else "ended"
        return "the operation in progress", f"a {kind} was {verb}"
    if path.startswith(STASHES):
        message = bytes.fromhex(old or new or "").decode(errors="replace")
        return f"stash {path.removeprefix(STASHES).decode()[:8]}", f"{verb} ({message})"
    old, new = (_short(each) if each else None for each in (old, new))
    kind = "branch " if path.startswith(REFS + b"heads/") else "tag "
    name = "HEAD" if path == HEAD else kind + path.split(b"/", 3)[3].decode(errors="backslashreplace")
    return name, f"moved from {old} to {new}" if old and new else f"{verb} at {old or new}"


def _short(value: str) -> str:
    return value.removeprefix("refs/heads/") if value.startswith("refs/") else value[:8]
