"""Hides the user's home folder, and then shows the parts that work needs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from .layout import ROOT, Layout
from .secrets import XDG_FOLDERS, all_in_home, in_home
from .spelling import is_under
from .toolchains import USUAL, absolute_paths, installed_with, named_toolchains

_NOBODYS = frozenset(map(Path, ("/", "/bin", "/dev", "/etc", "/opt", "/tmp", "/usr", "/usr/sbin", "/var")))
"""What system accounts and containers give as a home."""


@dataclass
class Home:
    layout: Layout
    folders: Sequence[Path]
    """The session's own. It decides where the links in them lead, so those show nothing."""
    secrets: Sequence[Path]
    hidden: list[Path] = field(default_factory=list)

    def hide(self) -> None:
        """Where the home is itself worked in, only its hidden files are, which is where tools keep logins."""
        home = Path.home().resolve()
        elsewhere = [Path(os.path.realpath(in_home(name))) for name in XDG_FOLDERS]
        if home in _NOBODYS:
            wanted = [path for path in home.glob(".*") if path.is_dir()]
        elif any(map(home.is_relative_to, self.folders)):
            wanted = [path for path in (*home.glob(".*"), home / "Library") if path.name != ".git"]
        else:
            wanted = [home]
        for path in (*wanted, *(path for path in elsewhere if not path.is_relative_to(home))):
            visible = self.layout.mode(path) != "hide" and not self.layout.is_private(path)
            if visible and path.exists() and not path.is_symlink() and path not in {*self.folders, *_NOBODYS}:
                self.layout.rules[path] = "hide"
                self.hidden.append(path)

    def show_toolchains(self, environment: Mapping[str, str]) -> None:
        home = in_home("")
        self.show([*all_in_home(USUAL), *named_toolchains(environment)])
        for folder in absolute_paths(environment.get("PATH", "")):
            if os.access(folder, os.F_OK) and (way := self._way_to(folder)) and self._covers(way[-1]):
                self.show([folder, *installed_with(folder, home)])

    def show_with_links(self, folder: Path) -> None:
        """A folder, and what its entries link to."""
        with suppress(OSError):
            self.show([folder, *folder.iterdir()])

    def show(self, wanted: Iterable[Path], *, whole: bool = False) -> None:
        """Only with `whole` may one of them be the home itself."""
        layout = self.layout
        for path in wanted:
            if not os.access(path, os.F_OK) or not (way := self._way_to(path)):
                continue
            *links, real = way
            if is_under(real, self.secrets):
                continue
            layout.links |= {link: link.readlink() for link in links if self._covers(link)}
            if layout.ruling(real) in self.hidden and (whole or not _is_shared(real)):
                layout.rules[real] = "read"

    def _covers(self, path: Path) -> bool:
        return is_under(path, self.hidden)

    def _way_to(self, path: Path) -> list[Path]:
        """The links on the way, and where it leads. Nothing, if the session could have laid that way."""
        try:
            way = Layout(ROOT).walk(path)
        except OSError:
            return []
        changeable = (
            is_under(step, [folder]) and not self._is_hidden_within(step, folder)
            for step in way
            for folder in self.folders
        )
        return [] if any(changeable) else way

    def _is_hidden_within(self, path: Path, folder: Path) -> bool:
        return any(path.is_relative_to(hidden) and folder in hidden.parents for hidden in self.hidden)


def _is_shared(path: Path) -> bool:
    """It holds the files of many programs."""
    return path in _shared_folders(*all_in_home(("", ".local", "Library", *XDG_FOLDERS)))


@lru_cache(maxsize=8)
def _shared_folders(*named: Path) -> frozenset[Path]:
    return frozenset(Path(os.path.realpath(path)) for path in named)
