"""Tools' settings in the home. Commands read one that holds no credential, and else a copy without it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ....plugin import digest_of, is_secret_name, replace_file, without_credentials
from .secrets import all_in_home, in_home

MAX_BYTES = 256 * 1024
MAX_INCLUDE_DEPTH = 10
_REDIRECTED_BY = {
    "npm_config_userconfig": (".npmrc",),
    "PIP_CONFIG_FILE": (".config/pip/pip.conf", ".pip/pip.conf", "Library/Application Support/pip/pip.conf"),
    "UV_CONFIG_FILE": (".config/uv/uv.toml",),
    "CONDARC": (".condarc",),
    "GOENV": (".config/go/env", "Library/Application Support/go/env"),
    "BUNDLE_USER_CONFIG": (".bundle/config",),
}
_OTHERS = """
    .config/git/ignore .config/git/attributes .tool-versions .python-version .nvmrc
    .node-version .ruby-version
    .editorconfig .asdfrc .config/mise/config.toml .yarnrc .yarnrc.yml .config/pnpm/rc .bunfig.toml .gemrc
    .config/pypoetry/config.toml .config/ruff/ruff.toml .m2/toolchains.xml .cargo/config
"""
_ASSIGNMENT = re.compile(r"""[\s#;]*["']?(?P<name>[^\s="'\[]+?)["']?\s*(?:=|:\s|\s")\s*(?P<value>\S.*)""")
_NO_SECRET = re.compile(r"(?i)(signingkey|always-auth|keyring-provider|credential-providers?)$")
_LOGIN_FOR_A_HOST = re.compile(r"BUNDLE_\w+__(COM|ORG|NET|IO|DEV)\b")
_XML_LOGINS = re.compile(r"(?s)<(servers|[\w.-]*(?i:pass|token|secret|key)[\w.-]*)>.*?</\1>")
_GIT_FILE = re.compile(
    r'(?im)^(\s*(path|excludesfile|attributesfile|template)\s*=\s*)"?([^"\r\n#;]*[^"\s#;])"?'
)
_GIT_FOLDER = re.compile(r'(?im)^\s*(?:hookspath|templatedir)\s*=\s*"?([~/][^"\r\n#;]*[^"\s#;])')
"""Git skips hooks that it cannot see, and says nothing."""


@dataclass
class ToolSettings:
    copies: Path
    environment: Mapping[str, str]
    shown: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """They send tools to the copies."""
    cargo: Path | None = None

    def collect(self) -> None:
        for variable, names in _REDIRECTED_BY.items():
            chosen = self.environment.get(variable) or self.environment.get(variable.upper())
            for path in [Path(chosen)] if chosen else all_in_home(names):
                if (usable := self._usable(path)) != path:
                    self.variables |= dict.fromkeys((variable, variable.upper()), str(usable))
        for path in all_in_home(tuple(_OTHERS.split())):
            self._usable(path)
        if (maven := self._usable(usual := in_home(".m2/settings.xml"))) != usual:
            self.variables["MAVEN_ARGS"] = f"-s {maven} {self.environment.get('MAVEN_ARGS', '')}".strip()
        self.cargo = self._usable(
            Path(self.environment.get("CARGO_HOME") or in_home(".cargo"), "config.toml")
        )
        self._collect_git()

    def _collect_git(self) -> None:
        chosen = self.environment.get("GIT_CONFIG_GLOBAL")
        files = [Path(chosen)] if chosen else [in_home(".config/git/config"), in_home(".gitconfig")]
        if (usable := [self._git_config(path) for path in files]) != files:
            text = "".join(f'[include]\npath = "{path}"\n' for path in usable)
            self.variables["GIT_CONFIG_GLOBAL"] = str(self._copy("gitconfig", text))

    def _git_config(self, path: Path, depth: int = 0) -> Path:
        """With the files that it includes or names, such as a second identity and the ignore rules."""
        if depth > MAX_INCLUDE_DEPTH or (text := _read(path)) is None:
            return path
        for folder in map(Path, map(os.path.expanduser, _GIT_FOLDER.findall(text))):
            self.shown += [folder, *folder.glob("*-*")]
        copied: list[bool] = []

        def follow(line: re.Match[str]) -> str:
            named = path.parent / os.path.expanduser(line[3])  # noqa: PTH111 - never raises
            usable = self._git_config(named, depth + 1) if line[2].lower() == "path" else self._usable(named)
            copied.append(usable != named)
            return f'{line[1]}"{usable}"'

        rewritten = _GIT_FILE.sub(follow, clean := cleaned(text))
        if clean != text or any(copied):
            return self._copy(path.name, rewritten)
        self.shown.append(path)
        return path

    def _usable(self, path: Path) -> Path:
        if (text := _read(path)) is None:
            return path
        if (clean := cleaned(text)) != text:
            return self._copy(path.name, clean)
        self.shown.append(path)
        return path

    def _copy(self, name: str, text: str) -> Path:
        data = os.fsencode(text)
        if not (path := self.copies / digest_of(data)[:12] / name).exists():
            replace_file(path, data)
        return path


@lru_cache(maxsize=64)
def cleaned(text: str) -> str:
    """Without the lines that set a credential, and without the logins in URLs."""
    lines = _XML_LOGINS.sub("", text).splitlines(keepends=True)
    return "".join(without_credentials(line) for line in lines if not _sets_a_credential(line))


def _sets_a_credential(line: str) -> bool:
    if (found := _ASSIGNMENT.match(line)) is None or _NO_SECRET.search(found["name"]):
        return False
    return is_secret_name(found["name"].rpartition(":")[2]) or bool(_LOGIN_FOR_A_HOST.match(found["name"]))


def _read(path: Path) -> str | None:
    try:
        if not (path.is_absolute() and os.access(path, os.F_OK) and path.is_file()):
            return None
        if path.stat().st_size > MAX_BYTES:
            return None
        return path.read_bytes().decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError):
        return None
