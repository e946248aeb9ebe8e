"""Ignore rules that git would not apply by itself here."""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ....plugin import paths
from .git import LINK, Git, joined, names


def is_rules(path: bytes) -> bool:
    return path.rpartition(b"/")[2] == b".gitignore"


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


def ignored_in(git: Git, tree: str, candidates: list[bytes]) -> set[bytes]:
    """Those paths that the .gitignore files of an earlier tree kept out of it."""
    rules = {path: blob for path, (mode, blob) in git.files(tree).items() if is_rules(path) and mode != LINK}
    with tempfile.TemporaryDirectory(dir=git.folder) as folder:
        for path, content in zip(rules, git.contents(list(rules.values())), strict=True):
            file = Path(folder, os.fsdecode(path))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        # With ./ in front, a name that starts with a colon is not read as an instruction.
        asked = joined(b"./" + path for path in candidates)
        found = replace(git, root=Path(folder)).run(
            "check-ignore", "--no-index", "-z", "--stdin", input=asked, worst=1
        )
    return {path.removeprefix(b"./") for path in names(found)}
