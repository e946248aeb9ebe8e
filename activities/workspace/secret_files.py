"""The files in which a project keeps its secrets, such as `.env`, and the values in them."""

import io
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from dotenv.parser import parse_stream

from ...core.credentials import URL_LOGIN, is_secret_name
from ...core.secret_values import Secret, looks_random, secrets_in
from .text import as_utf8

MAX_FOLDERS = 5000
MAX_FILE_BYTES = 256 * 1024
SETTLED_NS = 2 * 10**9
"""What changed more lately than this could change again under the same time stamp."""
_EXAMPLE = re.compile(r"(?i)(.*[._-])?(example|sample|template|tmpl|tpl|dist|defaults?|schema)([._-].*)?")
_DOTENV = re.compile(r"(?i)\.env([._-].*)?|.+\.env|\.envrc(\..*)?|\.dev\.vars|\.flaskenv|\.secrets")
_SOURCE = re.compile(r"(?i).*\.([cm]?[jt]s|py|md|sh\.in)")
_SETTINGS = re.compile(
    r"(?i)\.(npmrc|pypirc|yarnrc\.yml|git-credentials|netrc)|.*\.tfvars|"
    r"(secrets?|credentials|service[-_]?account.*)\.(toml|ya?ml|json)"
)
_KEY = re.compile(r"(?i).+\.(pem|key)|id_(rsa|ecdsa|ed25519)")
_PAIR = re.compile(
    r"""(?m)([\w.-]+)["']?[ \t]*(?:[=:]|(?<=password) )[ \t]*(?:"(.*?)"(?=\W|$)|'(.*?)'|(\S+))"""
)
_NOT_THE_PROJECTS = frozenset({"node_modules", "site-packages", "__pycache__", "target", "venv", "vendor"})


def is_dotenv(name: str) -> bool:
    """Whether this is the name of a `.env` file, and not of an example."""
    return bool(_DOTENV.fullmatch(name)) and not (_EXAMPLE.fullmatch(name) or _SOURCE.fullmatch(name))


def holds_secrets(path: Path) -> bool:
    """Whether a file is a `.env`, or another that has credentials in it."""
    return is_dotenv(path.name) or (_is_candidate(path.name) and bool(secrets_of(path)))


def secrets_around(root: Path, others: Sequence[Path]) -> list[Secret]:
    """Of the files in these folders, nearest first, in the rest of their repository, and in those above."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    top = root if Path.home().is_relative_to(top) else top
    files = [top / ".git/config", *(path for above in root.parents for path in _listing(str(above))[0])]
    waiting, seen = deque(map(str, (root, *others, top))), set[str]()
    while waiting and len(seen) < MAX_FOLDERS:
        if (folder := waiting.popleft()) not in seen:
            seen.add(folder)
            found, below = _listing(folder)
            files += found
            waiting += below
    return [secret for path in dict.fromkeys(files) for secret in secrets_of(path)]


def secrets_of(path: Path) -> tuple[Secret, ...]:
    text = _text(path)
    if not text or not is_dotenv(path.name):
        return _parsed(path.name, text)
    # What the project's example also says is public, unless it looks like a real key.
    public = "".join(_text(path.with_name(f".env.{kind}")) for kind in ("example", "sample", "template"))
    return tuple(
        one for one in _parsed(path.name, text) if one.value not in public or looks_random(one.value)
    )


def _is_candidate(name: str) -> bool:
    other = _SETTINGS.fullmatch(name) or _KEY.fullmatch(name)
    return is_dotenv(name) or bool(other and not _EXAMPLE.fullmatch(name))


def _listing(folder: str) -> tuple[list[Path], list[str]]:
    try:
        changed = os.stat(folder).st_ctime_ns  # noqa: PTH116 - thousands of times in a call
    except OSError:
        return [], []
    return (_listed if time.time_ns() - changed > SETTLED_NS else _listed.__wrapped__)(folder, changed)


@lru_cache(maxsize=8 * MAX_FOLDERS)
def _listed(folder: str, _changed: int) -> tuple[list[Path], list[str]]:
    files, below = [], []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                files += [Path(entry.path)] if _is_candidate(entry.name) else []
            elif entry.name not in _NOT_THE_PROJECTS and not _is_a_tools(entry.name):
                below.append(entry.path)
    return sorted(files), sorted(below)


def _is_a_tools(folder: str) -> bool:
    return folder in (".git", ".hg", ".venv", ".tox", ".nox", ".next", ".gradle") or folder.endswith("cache")


def _text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return as_utf8(file.read(MAX_FILE_BYTES)).decode("utf-8-sig", "surrogateescape")
    except OSError:
        return ""


@lru_cache(maxsize=256)
def _parsed(name: str, text: str) -> tuple[Secret, ...]:
    dotenv = is_dotenv(name)
    pairs = [*_assignments(text)] if dotenv else []
    if _KEY.fullmatch(name):
        is_private = "PRIVATE KEY" in text or len(text.split()) == 1
        return tuple(secrets_in(name, f"{text}\n-", of_a_secret_file=True)) if is_private else ()
    pairs += [("password", f"://{login[0]}") for login in URL_LOGIN.finditer(text) if not dotenv]
    if name != "config":
        # As written too, which covers escapes, lines that are commented out and lines that do not parse.
        pairs += [(found[1], found[2] or found[3] or found[4] or "") for found in _PAIR.finditer(text)]
    found = (
        secret
        for key, value in pairs
        for secret in secrets_in("url" if value.startswith("://") else key, value, of_a_secret_file=dotenv)
    )
    # As when the database, its user and its password are all called `shop`.
    names = {value for key, value in pairs if value.isalpha() and not is_secret_name(key)}
    return tuple(dict.fromkeys(replace(one, common=True) if one.value in names else one for one in found))


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    return ((one.key, one.value) for one in parse_stream(io.StringIO(text)) if one.key and one.value)
