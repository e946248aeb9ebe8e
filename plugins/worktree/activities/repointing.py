"""Makes tools that were set up for one working tree use another, so that its own code is what runs."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

MAX_SCRIPT_BYTES = 2**20
_WITH_PATHS = re.compile(r".*\.(pth|egg-link)|_.*editable.*\.py|direct_url\.json|pyvenv\.cfg|CMakeCache\.txt")
_MAPPING = re.compile(r"^MAPPING\b.*", re.MULTILINE)
_PACKAGE = re.compile(r"'(\w+)': '([^']+)'")


def entries_in(path: Path) -> Iterator[Path]:
    """The path and all that it holds. No link is followed."""
    yield path
    for folder, folders, files in () if path.is_symlink() else os.walk(path):
        yield from (Path(folder, name) for name in (*folders, *files))


class Move:
    """From any of the working trees `tops` to `worktree`."""

    def __init__(self, tops: Collection[Path], worktree: Path) -> None:
        self._worktree = worktree
        either = "|".join(re.escape(str(top)) for top in sorted(tops, reverse=True)) or "(?!)"
        self._pattern = re.compile(rf"(?<![\w.-])(?:{either})(?![^/\s'\":;])")

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda _: str(self._worktree), text)

    def repoint(self, copy: Path) -> None:
        """A link, a launcher or the record of an editable install in it may name the original."""
        for path in entries_in(copy):
            with suppress(OSError):
                self._repoint(path)

    def _repoint(self, path: Path) -> None:
        if path.is_symlink():
            if (moved := self.text(target := str(path.readlink()))) != target:
                path.unlink()
                path.symlink_to(moved)
        elif _may_hold_paths(path):
            text = os.fsdecode(path.read_bytes())
            if "\0" not in text and (moved := self.text(text)) != text:
                path.write_bytes(os.fsencode(moved))

    def environment(self, variables: Mapping[str, str], links: Path) -> dict[str, str]:
        """A Python that lies outside the project finds its editable installs through `PYTHONPATH`.

        `links` is a new folder for those that are installed package by package.
        """
        moved = {
            name: os.pathsep.join(self.if_there(part) for part in value.split(os.pathsep))
            for name, value in variables.items()
        }
        roots = [*filter(None, moved.get("PYTHONPATH", "").split(os.pathsep))]
        for package, original in self._editable_installs(variables):
            if (here := self.if_there(original)) == original:
                continue
            if package:
                links.mkdir(exist_ok=True)
                with suppress(FileExistsError):
                    (links / f"{package}{Path(here).suffix * Path(here).is_file()}").symlink_to(here)
            roots.append(str(links) if package else here)
        return moved | ({"PYTHONPATH": os.pathsep.join(dict.fromkeys(roots))} if roots else {})

    def if_there(self, path: str) -> str:
        return moved if os.path.lexists(moved := self.text(path)) else path

    def _editable_installs(self, variables: Mapping[str, str]) -> Iterator[tuple[str | None, str]]:
        """Each is a package with its place, or a folder of packages."""
        pythons = (
            shutil.which(name, path=variables.get("PATH", "")) for name in ("python", "python3", "pytest")
        )
        prefixes = [Path(python).parent.parent for python in pythons if python]
        prefixes += [Path(variables[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if variables.get(name)]
        # The project's own may be a link to one elsewhere.
        prefixes += [self._worktree / ".venv", Path.home() / ".local", Path("/usr/local")]
        for prefix in dict.fromkeys(Path(os.path.realpath(each)) for each in prefixes):
            if self.if_there(str(prefix)) != str(prefix):
                continue
            for record in prefix.glob("lib/python*/*-packages/*.pth"):
                yield from (
                    (None, line.strip()) for line in _read(record).splitlines() if line.startswith("/")
                )
            for finder in prefix.glob("lib/python*/*-packages/__editable__*.py"):
                for package, place in _PACKAGE.findall("".join(_MAPPING.findall(_read(finder)))):
                    yield package, place if os.path.lexists(place) else f"{place}.py"


def _may_hold_paths(path: Path) -> bool:
    is_known = path.parent.name in ("bin", ".bin") or _WITH_PATHS.fullmatch(path.name)
    return bool(is_known) and path.is_file() and path.stat().st_size <= MAX_SCRIPT_BYTES


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
