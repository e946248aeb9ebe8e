"""Which ignored files get a copy, and the ignore rules that git would not apply by itself here."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ....plugin import GitFailed, digest_of, paths, read_if_there
from .git import Git, run_git

MAX_FILES_IN_FOLDER = 1000
CACHES = frozenset(
    b"__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache .parcel-cache .turbo .eslintcache "
    b".sass-cache .vite .vite-temp .coverage .DS_Store .git".split()
)
"""Programs make these again without being asked, so a change in them is not worth a word."""
DEPENDENCIES = frozenset(b"node_modules .venv venv site-packages .tox .nox .gradle .terraform Pods".split())
BUILT = frozenset(
    b"build _build dist out target obj bin vendor deps coverage htmlcov .next .nuxt .svelte-kit".split()
)
_COMPILED = (b".pyc", b".o", b".obj", b".class", b".tsbuildinfo")
SUMMARISED = [
    *(b"__pycache__", b"node_modules/.cache", b"node_modules/.vite", b"node_modules/.vite-temp"),
    *(b".venv/.lock", *sorted(DEPENDENCIES), b".git/objects"),
]
"""Writes in these are not logged one by one. The first that fits counts, which keeps a cache apart."""


def is_cache(path: bytes) -> bool:
    """uv opens `.lock` whenever it runs a program."""
    return path == b"/.lock" or not CACHES.isdisjoint(path.split(b"/"))


def is_made_again(path: bytes) -> bool:
    """Whether, if git ignores it, it gets neither a copy nor a mention."""
    return is_cache(path) or path.endswith(_COMPILED)


def sort_ignored(root: bytes, listed: Iterable[bytes], unkept: Collection[bytes]) -> Iterator[bytes]:
    """From git's list of what is ignored: the files that may get a copy, and the folders that get none."""
    home = os.fsencode(paths.home().resolve()) + b"/"
    whole: set[bytes] = set()
    for path in sorted(listed, key=len):
        # A folder that ignores itself is listed together with what is in it.
        above = (path[: slash.end()] for slash in re.finditer(b"/", path))
        if (root + path).startswith(home) or not whole.isdisjoint(above):
            continue
        whole.add(path)
        found = [path] if path in unkept else [*islice(_walk(root, path, home), MAX_FILES_IN_FOLDER + 1)]
        yield from found if len(found) <= MAX_FILES_IN_FOLDER else [path]


def _walk(root: bytes, path: bytes, home: bytes) -> Iterator[bytes]:
    """A folder above `path` may have sources too, whatever its name: git has not listed it as a whole."""
    if is_made_again(path):
        return
    if not path.endswith(b"/") or any(part in DEPENDENCIES or part in BUILT for part in path.split(b"/")):
        yield path
        return
    try:
        with os.scandir(root + path) as entries:
            inside = [each.name + b"/" * each.is_dir(follow_symlinks=False) for each in entries]
    except OSError:
        return
    if b"pyvenv.cfg" in inside:
        yield path
    elif b"CACHEDIR.TAG" not in inside and root + path != home:
        for each in inside:
            yield from _walk(root, path + each, home)


def rules_file(git: Git, common: Path | None) -> tuple[Path, bytes]:
    """The rules from outside the folder, and where git finds them. `common` is the user's git folder."""
    rules = _inherited_rules(git.root, common)
    file = git.folder / "info" / digest_of(os.fsencode(git.root))[:16]
    if read_if_there(file) != rules:
        file.write_bytes(rules)
        file.with_name("exclude").unlink(missing_ok=True)
    return file, rules


def _inherited_rules(root: Path, common: Path | None) -> bytes:
    """The user's rules and the repository's, rewritten for the folder, and one for Perdure's home."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    sources = [(top, _users_rules(root)), (top, (common or top / ".git") / "info/exclude")]
    sources += [(folder, folder / ".gitignore") for folder in above]
    rules = [rule for base, file in sources if file.is_file() for rule in _rebased(file, base, root)]
    if (home := paths.home().resolve()).is_relative_to(root):
        rules.append(b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(home.relative_to(root))))
    return b"\n".join([*rules, b""])


def _users_rules(root: Path) -> Path:
    """The file that applies to all of their repositories."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    for config in (Path.home() / ".gitconfig", folder / "config"):
        with suppress(GitFailed, OSError):
            if named := _excludes_file(root, config, config.stat().st_ctime_ns, int(time.monotonic())):
                return root / named
    return folder / "ignore"


@lru_cache(maxsize=64)
def _excludes_file(root: Path, config: Path, _changed: int, _second: int) -> str:
    """A file that the config includes may change too, so the answer is kept for a second at most."""
    asked = ("config", "--file", str(config), "--includes", "--path", "core.excludesFile")
    return os.fsdecode(run_git(root, asked, {"HOME": str(Path.home())}, worst=1).rstrip(b"\n"))


def _rebased(file: Path, base: Path, root: Path) -> Iterator[bytes]:
    prefix = b"".join(os.fsencode(part) + b"/" for part in root.relative_to(base).parts)
    for line in file.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines():
        sign, pattern = (b"!", line[1:]) if line.startswith(b"!") else (b"", line)
        if pattern == b"*" and prefix:
            continue  # The folder is not part of that repository, as under a home of dotfiles.
        if pattern.startswith((b"#", b"**/")) or b"/" not in pattern.rstrip(b"/ "):
            yield line
        elif (anchored := pattern.removeprefix(b"/")).startswith(prefix):
            yield sign + b"/" + anchored.removeprefix(prefix)
