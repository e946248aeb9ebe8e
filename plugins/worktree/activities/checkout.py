"""One working tree of the user's repository, read and changed by a git that runs no other program.

An agent can write scripts and `.gitattributes`, so even a hook, filter or merge driver that the user
set up could be the agent's code. All are off.
"""

import os
import shutil
import subprocess
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from ....plugin import GitFailed, Options, Settings, git_binary, load_environment, one_line

GITLINK, LINK = "160000", "120000"

_INERT = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.safecrlf": "false",
    "index.sparse": "false",
}
_DRIVERS = {
    "filter": {"clean": "", "smudge": "", "process": "", "required": "false"},
    "merge": {"driver": "false"},
}
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_NOBODY = {"NAME": "Perdure", "EMAIL": "perdure@localhost"}


class Stored(NamedTuple):
    mode: str
    id: str


Files = Mapping[str, Stored | None]
"""By path. None is a file that is not there."""


class Snapshot(NamedTuple):
    tree: str
    """The files as they are, committed or not."""
    staged: str


def environment_of(options: Options, settings: Settings) -> dict[str, str]:
    return {
        name: value
        for name, value in load_environment(options.environment, settings).items()
        if name not in ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }


@dataclass(frozen=True)
class Checkout:
    top: Path
    environment: Mapping[str, str]
    binary: str

    @classmethod
    def at(cls, top: Path, environment: Mapping[str, str]) -> Self:
        fixed = {"GIT_WORK_TREE": str(top), "GIT_CEILING_DIRECTORIES": str(top.parent)}
        plain = cls(top, {**environment, **fixed, "GIT_ALLOW_PROTOCOL": ""}, git_binary(top))
        settings = dict(_INERT)
        for key in plain.names("config", "-z", "--name-only", "--list"):
            driver = key.rpartition(".")[0]
            if "." in driver:
                off = _DRIVERS.get(driver.partition(".")[0], {})
                settings |= {f"{driver}.{name}": value for name, value in off.items()}
        given = {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_CONFIG_PARAMETERS": ""}
        for index, (key, value) in enumerate(settings.items()):
            given |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return plain._with(given)

    def run(self, *arguments: str, input: Iterable[str] = (), worst: int = 0) -> bytes:
        """Exit codes up to `worst` are answers and not failures."""
        done = subprocess.run(
            [self.binary, *arguments],
            cwd=self.top,
            env=self.environment,
            input=b"".join(os.fsencode(line) + b"\0" for line in input),
            capture_output=True,
        )
        if not 0 <= done.returncode <= worst:
            raise GitFailed(
                f"git failed in {self.top}: {one_line(done.stderr.decode(errors='replace'), 300)}"
            )
        return done.stdout

    def text(self, *arguments: str, worst: int = 0) -> str:
        return os.fsdecode(self.run(*arguments, worst=worst)).removesuffix("\n")

    def names(self, *arguments: str, worst: int = 0) -> list[str]:
        return self.text(*arguments, worst=worst).split("\0")[:-1]

    def path_of(self, name: str) -> Path:
        """Where git keeps this file of its own."""
        return (self.top / self.text("rev-parse", "--git-path", name)).resolve()

    def require_settled(self) -> None:
        own = self.path_of("HEAD").parent
        if any((own / name).exists() for name in _UNDER_WAY) or self.run("ls-files", "--unmerged"):
            raise GitFailed(
                f"a merge, rebase or the like is under way in {self.top}. Finish or abort it first"
            )

    def snapshot(self) -> Snapshot:
        with self._own_index() as (git, index):
            if (real := self.path_of("index")).exists():
                shutil.copy2(real, index)
            staged = git.text("write-tree")
            # Git can be told not to look at a file, but an edit there is still someone's work.
            unwatched = [row[2:] for row in git.names("ls-files", "-z", "-v") if row[0] != "H"]
            if present := [path for path in unwatched if os.path.lexists(self.top / path)]:
                for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                    git.run("update-index", flag, "-z", "--stdin", input=present)
            rows = git.names("diff-files", "-z", "--name-status", "--ignore-submodules=all")
            changed = dict(zip(rows[1::2], rows[::2], strict=True))
            gone = [path for path, status in changed.items() if status == "D"]
            git.run("update-index", "--force-remove", "-z", "--stdin", input=gone)
            new = [
                path for path in git.names("ls-files", "-z", "-o", "--exclude-standard") if path[-1] != "/"
            ]
            kept = [path for path, status in changed.items() if status != "D"]
            git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=kept + new)
            return Snapshot(git.text("write-tree"), staged)

    def files(self, tree: str) -> dict[str, Stored]:
        rows = (row.split("\t", 1) for row in self.names("ls-tree", "-r", "-z", tree))
        return {path: Stored(*info.split()[::2]) for info, path in rows}

    def changes(self, old: str, new: str) -> Files:
        rows = self.names("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new)
        return {
            path: None if info.endswith("D") else Stored(*info.split()[1:4:2])
            for info, path in zip(rows[::2], rows[1::2], strict=True)
        }

    def stage(self, files: Files) -> None:
        absent = Stored("0", "0" * len(self.text("rev-parse", "HEAD")))
        rows = [f"{' '.join(stored or absent)}\t{path}" for path, stored in files.items()]
        self.run("update-index", "-z", "--index-info", input=rows)

    def edited(self, tree: str, files: Files) -> str:
        """Raises for a tree with a path that no working tree may have, such as one in `.git`."""
        with self._own_index() as (git, _):
            git.run("read-tree", tree)
            git.stage(files)
            return git.text("write-tree")

    def restore(self, now: str, wanted: str) -> None:
        """Turn the files, which are the tree `now`, into the tree `wanted`. Submodules stay as they are."""
        changes, before = self.changes(now, wanted), self.files(now)
        due = {path: new for path, new in changes.items() if (new or before[path]).mode != GITLINK}
        for path in (path for path, stored in due.items() if stored is None):
            (self.top / path).unlink(missing_ok=True)
        with self._own_index() as (git, _):
            git.run("read-tree", wanted)
            git.run("checkout-index", "--force", "-z", "--stdin", input=filter(due.get, due))

    def commit(self, tree: str, *parents: str, message: str = "Perdure") -> str:
        known = self.run("var", "GIT_COMMITTER_IDENT", worst=128)
        who = {f"GIT_{role}_{part}": _NOBODY[part] for role in ("AUTHOR", "COMMITTER") for part in _NOBODY}
        links = [word for parent in parents for word in ("-p", parent)]
        return self._with({} if known else who).text(
            "commit-tree", "--no-gpg-sign", "-m", message, *links, tree
        )

    def merge_commits(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The merged tree, and the paths in conflict."""
        flags = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = self.names("merge-tree", *flags, ours, theirs, worst=1)
        return tree, conflicts

    def merge_trees(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        root = self.commit(f"{base}^{{tree}}")
        return self.merge_commits(*(self.commit(f"{tree}^{{tree}}", root) for tree in (ours, theirs)))

    def _with(self, variables: Mapping[str, str]) -> Self:
        return replace(self, environment={**self.environment, **variables})

    @contextmanager
    def _own_index(self) -> Generator[tuple[Self, Path]]:
        with TemporaryDirectory() as folder:
            index = Path(folder, "index")
            yield self._with({"GIT_INDEX_FILE": str(index)}), index
