"""Where a project's and a user's files are, and reading them from this machine's disk."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....plugin import (
    LocalWorkspace,
    ProjectReader,
    digest_of,
    is_secret_name,
    one_line,
    paths,
    printable_path,
    read_if_there,
    repository_of,
)
from ...mcp.records import MAX_SCRIPT_BYTES

MAX_JSON_BYTES = 512 * 1024
MAX_SCRIPTS = 200
_SCRIPTS = frozenset(
    f".{suffix}"
    for suffix in ("sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "jq")
)
_INSTALLED = frozenset(("node_modules", ".venv", "venv", "target"))
"""What lies there differs from one working tree to the next."""
PROJECT_DIR = re.compile(
    r"\$\{(?:CLAUDE_PROJECT_DIR|workspaceFolder|PWD)(?::-[^}]*)?\}|\$CLAUDE_PROJECT_DIR\b"
)
_NAMED_VALUE = re.compile(r"([\w-]{1,60})(=|: (?:Bearer )?)([\w.+-]{12,})(?![\w./$(`])")


class _Disk(LocalWorkspace):
    """It only reads, and so needs no session."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @property
    def root(self) -> Path:
        return self._root


@dataclass(frozen=True)
class Source:
    """A file or folder of the project's, or of the user's."""

    name: str
    """The same in all of a project's working trees."""
    path: Path
    bases: tuple[Path, ...]
    """The project's folder: in this working tree and then, if that is where it lies, in the main one."""
    reader: ProjectReader = field(compare=False)

    @property
    def trusted(self) -> bool:
        return self.reader.within is None

    def place_for(self, command: str) -> tuple[Path, dict[str, str]]:
        """Where a command finds its scripts, in this working tree if it can, and their digests."""
        scripts = scripts_of(command, self.bases[-1])
        return place_of(command, scripts, self.bases) or self.bases[-1], scripts

    async def json(self) -> dict[str, Any]:
        if not (text := await self.reader.text(self.path, MAX_JSON_BYTES)):
            return {}
        try:
            data = json.loads(text)
            json.dumps(data, ensure_ascii=False).encode()  # Half a surrogate pair could not be logged.
        except (ValueError, RecursionError) as error:
            self.reader.skip(self.path, f"it is not valid JSON: {error}")
            return {}
        if not isinstance(data, dict):
            self.reader.skip(self.path, "it must be one JSON object")
        return data if isinstance(data, dict) else {}


class Project:
    def __init__(self, cwd: Path, known_root: Path | None = None) -> None:
        """`known_root`, or else the pin, keeps the project what it was after `git init` in the folder."""
        self.cwd = cwd = cwd.resolve()
        self.pin = paths.home() / "trust" / f"{digest_of(os.fsencode(cwd))}.root"
        if known_root is None and (pinned := read_if_there(self.pin)):
            known_root = Path(os.fsdecode(pinned))
        start = known_root if known_root and cwd.is_relative_to(known_root) else cwd
        repository = repository_of(start)
        self.root = repository.top if repository else start
        self.main = repository.project if repository else start
        """The folder that stands for all of its working trees."""
        self.record = self.pin.with_name(f"{digest_of(os.fsencode(self.main))}.json")
        """Holds what was accepted."""
        self.skipped: list[str] = []
        """Files that could not be read."""
        self.unsupported: list[str] = []
        self.unread: list[str] = []
        """Settings that are neither permissions nor hooks."""

    def names(self, name: str) -> list[str]:
        """Those of the working folder, and then of the repository's top. Only the user's start with `~`."""
        inner = str(self.cwd.relative_to(self.root) / name)
        return [*dict.fromkeys((f"./{inner}" if inner.startswith("~") else inner, name))]

    def sources(self, name: str) -> list[Source]:
        """A worktree gets what it lacks, such as an ignored file, from the main one. The user's come last."""
        found, own = list[Source](), paths.claude_folder() / name.removeprefix(".claude/")
        has_own = name.startswith(".claude/") and own.name != "settings.local.json" and os.path.lexists(own)
        for relative in self.names(name):
            top = next((top for top in (self.root, self.main) if os.path.lexists(top / relative)), None)
            if top and not (has_own and top / relative == own):
                bases = tuple(dict.fromkeys(one / relative.removesuffix(name) for one in (self.root, top)))
                found.append(Source(relative, top / relative, bases, self._reader(top)))
        if has_own:
            found.append(Source(f"~/{name}", own, (self.root,), self._reader(None)))
        return found

    def refuse(self, source: str, entry: str, why: str) -> None:
        self.unsupported.append(f"{source}: {one_line(shown(entry), 200)}: {one_line(why, 300).rstrip('.')}.")

    def _reader(self, within: Path | None) -> ProjectReader:
        return ProjectReader(_Disk(within or self.root), within, self.skipped)


def words_of(command: str) -> list[str]:
    """Each piece that could be a path, relative to the project where it can be."""
    plain = re.sub(rf"(?:{PROJECT_DIR.pattern}|\$\(git rev-parse --show-toplevel\))[\"']?", ".", command)
    quoted = [one or other for one, other in re.findall(r"\"([^\"]*)\"|'([^']*)'", plain)]
    return [*dict.fromkeys(filter(None, [*re.split(r"[\s;&|<>()=:,`\"']+", plain), *quoted]))]


def scripts_of(command: str, base: Path) -> dict[str, str]:
    """The digests of the project's scripts that a command names, and of their neighbours in `.claude`."""
    named = {Path(os.path.normpath(base / word)) for word in words_of(command) if "\0" not in word}
    found = {path for path in named if path.is_relative_to(base) and _is_script(path, base)}
    for folder in {path.parent for path in found if base / ".claude" in path.parent.parents}:
        for parent, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if name not in _INSTALLED]
            found |= {path for name in files if _is_script(path := Path(parent, name), base)}
    first = sorted(found, key=lambda path: (path not in named, path))[:MAX_SCRIPTS]
    return {printable_path(path.relative_to(base)): _digest(path) for path in sorted(first)}


def place_of(command: str, scripts: dict[str, str], bases: Iterable[Path]) -> Path | None:
    return next((base for base in bases if scripts_of(command, base) == scripts), None)


def with_scripts_from(variable: str, command: str, scripts: Iterable[str]) -> str:
    """The command, made to take these scripts from the folder in a shell variable."""
    names = "|".join(map(re.escape, scripts))
    command = re.sub(rf"(?:{PROJECT_DIR.pattern})(?=\"?/(?:{names}))", f"${{{variable}}}", command)
    return re.sub(rf"(?<![\w/.-])(?:\./)?(?={names})", f"${{{variable}}}/", command)


def shown(text: str) -> str:
    """Without what is plainly a credential. Nothing that could run is left out."""
    return _NAMED_VALUE.sub(
        lambda one: f"{one[1]}{one[2]}[hidden]" if is_secret_name(one[1]) else one[0], text
    )


def _is_script(path: Path, base: Path) -> bool:
    if not os.path.isfile(path) or _INSTALLED.intersection(path.relative_to(base).parts):  # noqa: PTH113 - never raises
        return False
    return path.suffix in _SCRIPTS or (not path.suffix and os.access(path, os.X_OK))


def _digest(path: Path) -> str:
    """A script that may no longer be run is not the one that was accepted."""
    try:
        with path.open("rb") as file:
            return digest_of(file.read(MAX_SCRIPT_BYTES)) + "x" * os.access(path, os.X_OK)
    except OSError:
        return "unreadable"
