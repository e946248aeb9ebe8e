"""The settings of a repository that a command may change: those that run nothing and redirect no push.

Git itself reads and writes the files, so a setting means here what it will mean to the user's git.
"""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ....plugin import GitFailed, git_binary, one_line

MAX_BYTES = 1024 * 1024
MAX_CHANGES = 500
GIT_SECONDS = 60
CANNOT_SAVE = re.compile(
    r"could not (write|lock) config file .*: (.*busy|Read-only|Permission|Operation not)"
)
UNSAVED = (
    "git could not save a setting, whatever else it printed, since that config is read-only here. "
    "Name the remote and the branch in each push and pull, and use `git -c NAME=VALUE` for a setting."
)
Settings = dict[str, list[str]]

_TEXT = r"[^\0-\x08\x0b-\x1f\x7f]{0,4000}"
_ANY_VALUE = r"""
    (user|author|committer)\.(name|email) | user\.useconfigonly | init\.defaultbranch
    | branch\.(autosetupmerge|autosetuprebase|sort)
    | branch\..+\.(merge|rebase|description|vscode-merge-base|gh-merge-base)
    | remote\..+\.(prune|tagopt) | fetch\.prune | pull\.(rebase|ff) | push\.autosetupremote
    | merge\.(ff|conflictstyle|autostash|log) | rebase\.(autostash|autosquash|updaterefs)
    | rerere\.(enabled|autoupdate) | commit\.(verbose|cleanup) | tag\.sort | gc\.auto
    | core\.(autocrlf|eol|safecrlf|filemode|quotepath|whitespace|abbrev|commentchar|longpaths)
    | diff\.(algorithm|renames|renamelimit|context|colormoved) | log\.(date|decorate|follow)
    | status\.(short|branch) | (color|advice|column)\..+
    | submodule\..+\.active | lfs\.repositoryformatversion
"""
_SOME_VALUES = {
    _ANY_VALUE: _TEXT,
    r"push\.default": "simple|current|nothing",
    r"remote\..+\.fetch": r"\+?refs/[\w./*-]+:refs/remotes/[\w./*-]+",
}
_NAMES_A_REMOTE = r"branch\..+\.(remote|pushremote)|checkout\.defaultremote"
_PLAIN_ADDRESS = r"(https?://|ssh://|\w[\w.-]*@|/)\w[\w.@:/~+-]*"


@dataclass(frozen=True)
class Change:
    before: Settings
    after: Settings

    @cached_property
    def keys(self) -> list[str]:
        return [key for key in self.after | self.before if self.before.get(key) != self.after.get(key)]

    def is_harmless(self, key: str, current: Settings) -> bool:
        values = self.after.get(key, [])
        if len(key) > 400 or not key.isprintable():
            return False
        if key.startswith("branch.") and (not values or self._came_with_its_branch(key, current)):
            return True
        if re.fullmatch(_NAMES_A_REMOTE, key):
            return all(value == "." or f"remote.{value}.url" in current for value in values)
        if re.fullmatch(r"submodule\..+\.url", key):
            is_new = key not in current and all(re.fullmatch(_PLAIN_ADDRESS, value) for value in values)
            return is_new or not values
        shape = next((shape for keys, shape in _SOME_VALUES.items() if re.fullmatch(keys, key, re.X)), None)
        return shape is not None and all(re.fullmatch(shape, value) for value in values)

    def _came_with_its_branch(self, key: str, current: Settings) -> bool:
        """`git branch -m` moves all that the user had set for a branch."""
        branch, _, name = key.rpartition(".")
        gone = (old for old in self.keys if old not in self.after and old.startswith("branch."))
        return not any(other.startswith(f"{branch}.") for other in current) and any(
            old.endswith(f".{name}") and current.get(old) == self.after[key] for old in gone
        )


def carry_over(before: bytes, after: bytes, onto: bytes, workspace: Path) -> tuple[bytes, list[str]]:
    """`onto` with the harmless changes from `before` to `after`, and the keys of the other changes.

    A key that has changed in `onto` as well stays as it is there.
    Raises `GitFailed` if one of the three is no config, or the change is too large.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = _ConfigFile(git_binary(workspace), Path(folder, "config"))
        change, current = Change(file.load(before), file.load(after)), file.load(onto)
        keys = [key for key in change.keys if current.get(key) != change.after.get(key)]
        if sum(len(change.after.get(key, "-")) for key in keys) > MAX_CHANGES:
            raise GitFailed(f"more than {MAX_CHANGES} settings changed at once")
        theirs = Change(change.before, current).keys
        refused = [key for key in keys if key in theirs or not change.is_harmless(key, current)]
        for key in (key for key in keys if key not in refused):
            file.set(key, change.after.get(key, []))
        return file.path.read_bytes(), refused


def refusal(config: Path, keys: list[str]) -> str:
    names = one_line(", ".join(ascii(key[:100])[1:-1] for key in keys[:10]), 1000)
    return (
        f"these settings in {config} were taken back: {names}. Only those known to run no program and "
        "redirect no push are kept, and none that someone else changed meanwhile. "
        "For one command, use `git -c NAME=VALUE`, or a URL in place of a remote. "
        "A lasting change needs danger-full-access, or the user."
    )


@dataclass(frozen=True)
class _ConfigFile:
    git: str
    path: Path

    def load(self, content: bytes) -> Settings:
        if len(content) > MAX_BYTES:
            raise GitFailed(f"it is over {MAX_BYTES:,} bytes")
        self.path.write_bytes(content)
        settings: Settings = {}
        for entry in self._run("--list", "--null", "--no-includes").split("\0")[:-1]:
            key, has_value, value = entry.partition("\n")
            settings.setdefault(key, []).append(value if has_value else "true")
        return settings

    def set(self, key: str, values: list[str]) -> None:
        self._run("--replace-all" if values else "--unset-all", "--", key, *values[:1])
        for value in values[1:]:
            self._run("--add", "--", key, value)

    def _run(self, *arguments: str) -> str:
        """As in no repository, and with nobody's own config."""
        try:
            done = subprocess.run(
                [self.git, "config", "--file", self.path.name, *arguments],
                cwd=self.path.parent,
                env={"GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=GIT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitFailed(one_line(str(error), 200)) from None
        if done.returncode:
            raise GitFailed(one_line(done.stderr.decode(errors="replace"), 200))
        return os.fsdecode(done.stdout)
