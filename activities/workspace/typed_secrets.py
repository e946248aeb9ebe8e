"""Secrets that a person typed into a terminal. They join the mask, since a program may save them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ...core import paths
from ...core.encryption import Cipher
from ...core.private_files import make_folder, read_if_there, write_once
from ...core.records import digest_of
from ...core.secret_values import Secret, secrets_in

NAME = "typed"
SHORTEST = 6
"""A shorter one would be found in much that has nothing to do with it."""


def keep_typed(session: Path, line: str, *, secret: bool) -> None:
    """Keep a line that answers a prompt for a secret, and of any other the words that look like one."""
    found = [*secrets_in("password", line, of_a_secret_file=True)] if secret else []
    if secret and not found and len(line) >= SHORTEST:
        found.append(Secret(NAME, line))
    for word in line.split():
        name, _, value = word.partition("=") if "=" in word.rstrip("=") else ("", "", word)
        found += secrets_in(name or NAME, value.strip("'\""), of_a_secret_file=True)
    if found:
        data = json.dumps([vars(one if one.common else replace(one, name=NAME)) for one in found])
        write_once(session / NAME / os.urandom(8).hex(), _cipher(session).seal(data.encode(), NAME))


def share_typed(session: Path, root: Path) -> None:
    """A subagent, a fork or a later session in the same folder can read what a program saved there."""
    make_folder(links := _links(root))
    for link in links.iterdir():
        if not link.exists():
            link.unlink(missing_ok=True)
    with suppress(FileExistsError):
        (links / session.name).symlink_to(session)


def typed_secrets(session: Path, root: Path | None) -> Iterator[Secret]:
    others = (link for link in sorted(_links(root).glob("*")) if link.name != session.name) if root else ()
    for folder in (session, *others):
        with suppress(FileNotFoundError):  # That session was deleted meanwhile.
            for path in sorted(folder.glob(f"{NAME}/[!.]*")):
                yield from _opened(path)


def _links(root: Path) -> Path:
    return paths.home() / NAME / digest_of(os.fsencode(root))


@lru_cache(maxsize=4096)
def _opened(path: Path) -> tuple[Secret, ...]:
    sealed = path.read_bytes()
    return tuple(Secret(**fields) for fields in json.loads(_cipher(path.parents[1]).open(sealed, NAME)))


def _cipher(session: Path) -> Cipher:
    """It keeps a password from a search through the home, and not from whoever sets out to read it."""
    path = session / "typed-key"
    return Cipher((read_if_there(path) or write_once(path, os.urandom(32))).hex())
