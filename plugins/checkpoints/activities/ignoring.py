"""Which ignored files get a copy, and the ignore rules that git would not apply by itself here."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

from ....plugin import paths

MAX_FILES_IN_FOLDER = 1000
CACHES = frozenset(
    b"__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache .parcel-cache .turbo .eslintcache "
    b".sass-cache .coverage .DS_Store .git".split()
)
"""Programs make these again without being asked, so a change in them is not worth a word."""
DEPENDENCIES = frozenset(b"node_modules .venv venv site-packages .tox .nox .gradle .terraform Pods".split())
BUILT = frozenset(
    b"build _build dist out target obj bin vendor deps coverage htmlcov .next .nuxt .svelte-kit".split()
)
_COMPILED = (b".pyc", b".o", b".obj", b".class", b".tsbuildinfo")


def sort_ignored(root: bytes, listed: Iterable[bytes], unkept: Collection[bytes]) -> Iterator[bytes]:
    """From git's list of what is ignored: the files that may get a copy, and the folders that get none."""
    home = os.fsencode(paths.home().resolve()) + b"/"
    for path in listed:
        if (root + path).startswith(home):
            continue
        if (
            path in unkept
            or len(found := list(islice(_walk(root, path, home), MAX_FILES_IN_FOLDER + 1)))
            > MAX_FILES_IN_FOLDER
        ):
            yield path
        else:
            yield from found


def _walk(root: bytes, path: bytes, home: bytes) -> Iterator[bytes]:
    *folders, name = path.split(b"/")
    for depth, folder in enumerate(folders, 1):
        if folder in DEPENDENCIES or folder in BUILT:
            yield b"/".join([*folders[:depth], b""])
            return
        if folder in CACHES:
            return
    if name:
        yield from () if name in CACHES or name.endswith(_COMPILED) else (path,)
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


def inherited_rules(root: Path) -> bytes:
    """The rules of the repository around the folder, rewritten for it, and one for Perdure's home."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    sources = [(top, top / ".git/info/exclude"), *((folder, folder / ".gitignore") for folder in above)]
    rules = [rule for base, file in sources if file.is_file() for rule in _rebased(file, base, root)]
    if (home := paths.home().resolve()).is_relative_to(root):
        rules.append(b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(home.relative_to(root))))
    return b"\n".join([*rules, b""])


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
