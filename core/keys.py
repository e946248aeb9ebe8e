"""The keys and tokens that `perdure login` stores: in the system's keyring, or else in a private file.

The file lists them all, so that only using a key has to wake the keyring.
"""

import os
import secrets
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

import tomli_w
from filelock import FileLock
from pydantic import Field

from . import paths
from .documents import parse_toml, read_text, validate
from .errors import SetupError
from .private_files import replace_file
from .records import Typed, explain

SERVICE = "perdure"
KEYRING = "the system keyring"
PATH_VARIABLE = "PERDURE_KEYS"
FORGE_TOKENS = {
    "GH_TOKEN": "GH_HOST",
    "GITHUB_TOKEN": "GH_HOST",
    "GH_ENTERPRISE_TOKEN": "GH_HOST",
    "GITHUB_ENTERPRISE_TOKEN": "GH_HOST",
    "GITEA_TOKEN": "GITEA_URL",
    "FORGEJO_TOKEN": "FORGEJO_URL",
}
"""The variables that may hold a forge's token, each with the one that says where it may be sent."""
tokens_in_use: set[str] = set()
"""The forges' tokens that this process has read, from wherever. They are masked."""

Table = Literal["providers", "forges"]


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    source: str
    """Where it came from, in words."""


class Stored(Typed):
    base_url: str
    """The key is sent to no other origin."""
    key: str | None = Field(default=None, repr=False)
    keyring: str | None = None
    """Its name in the keyring. Each login makes a new one, so a value that was read never goes stale."""
    kind: Literal["github", "gitea"] | None = None
    """Of a forge."""


class _File(Typed):
    providers: dict[str, Stored] = {}
    forges: dict[str, Stored] = {}


def path() -> Path:
    """In the home and not beside the config, which people keep in repositories."""
    chosen = os.environ.get(PATH_VARIABLE)
    return Path(chosen).expanduser().absolute() if chosen else paths.home() / "keys.toml"


def stored(table: Table = "providers") -> dict[str, Stored]:
    """By provider, or by the forge's address."""
    return getattr(_file(), table)


def _file() -> _File:
    if not (file := path()).exists():
        return _File()
    return validate(_File, parse_toml(read_text(file), str(file)), str(file))


def read(provider: str, entry: Stored) -> Key:
    """The first read from the keyring may wait for a person to unlock it."""
    if entry.keyring is None:
        return Key(entry.key or "", str(path()))
    try:
        return Key(_from_keyring(entry.keyring), KEYRING)
    except Exception as error:  # Each backend has errors of its own.
        raise SetupError(
            f"The key of {provider} is in {KEYRING}, which did not give it: {explain(error)}. "
            f"Unlock the keyring, or run `perdure login {provider} --file`.",
            code="MISSING_KEY",
        ) from None


def save(
    provider: str,
    key: str,
    base_url: str,
    *,
    in_file: bool = False,
    kind: Literal["github", "gitea"] | None = None,
) -> str:
    """Returns where the key went, in words. With a `kind`, it is a forge's token."""
    name = None if in_file else _into_keyring(provider, key)
    with _editing("forges" if kind else "providers") as entries:
        old = entries.get(provider)
        entries[provider] = Stored(base_url=base_url, key=None if name else key, keyring=name, kind=kind)
    with suppress(SetupError):
        _out_of_keyring(old)
    return KEYRING if name else str(path())


def remove(provider: str, table: Table = "providers") -> bool:
    """Whether there was a key."""
    if provider not in stored(table):
        return False
    with _editing(table) as entries:
        old = entries.pop(provider, None)
    _out_of_keyring(old)
    return True


@contextmanager
def _editing(table: Table) -> Generator[dict[str, Stored]]:
    path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(f"{path()}.lock"):
        yield getattr(file := _file(), table)
        replace_file(path(), tomli_w.dumps(file.model_dump(exclude_defaults=True)).encode())


@lru_cache(maxsize=64)
def _from_keyring(name: str) -> str:
    import keyring

    if (value := keyring.get_password(SERVICE, name)) is None:
        raise LookupError("it has no such entry")
    return value


def _into_keyring(provider: str, key: str) -> str | None:
    """The entry's name, or None where no keyring works. One backend accepts a key and drops it."""
    import keyring

    name = f"{provider} {secrets.token_hex(4)}"
    with suppress(Exception):
        keyring.set_password(SERVICE, name, key)
        return name if _from_keyring(name) == key else None
    return None


def _out_of_keyring(entry: Stored | None) -> None:
    if entry is None or entry.keyring is None:
        return
    import keyring

    try:
        if keyring.get_password(SERVICE, entry.keyring) is not None:
            keyring.delete_password(SERVICE, entry.keyring)
    except Exception as error:
        raise SetupError(
            f"Perdure has forgotten the key, but could not delete {entry.keyring!r} from {KEYRING}: "
            f"{explain(error)}"
        ) from None
