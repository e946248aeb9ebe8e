"""Secrets that a person typed into a terminal. They join the mask, since a program may save them."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ...core.encryption import Cipher
from ...core.private_files import read_if_there, write_once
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


def typed_secrets(session: Path) -> Iterator[Secret]:
    return (secret for path in sorted(session.glob(f"{NAME}/[!.]*")) for secret in _opened(path))


@lru_cache(maxsize=4096)
def _opened(path: Path) -> tuple[Secret, ...]:
    data = _cipher(path.parents[1]).open(path.read_bytes(), NAME)
    return tuple(Secret(**fields) for fields in json.loads(data))


def _cipher(session: Path) -> Cipher:
    """It keeps a password from a search through the home, and not from whoever sets out to read it."""
    path = session / "typed-key"
    return Cipher((read_if_there(path) or write_once(path, os.urandom(32))).hex())
