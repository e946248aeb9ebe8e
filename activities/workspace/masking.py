"""The mask of one call: the secrets of the project and of the environment, as they are now or once were."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from functools import lru_cache
from pathlib import Path

from ...core import keys, paths
from ...core.config import Settings
from ...core.environment import load_environment
from ...core.errors import SetupError
from ...core.masks import Mask
from ...core.options import Options
from ...core.private_files import read_if_there, write_once
from ...core.secret_values import Secret, secrets_in
from .base import Workspace, WrappedWorkspace
from .folders import SessionFolder
from .secret_files import secrets_around
from .typed_secrets import typed_secrets

MAX_SECRETS = 2000


class MaskingWorkspace(WrappedWorkspace):
    """Saved output is masked too, since a tool reads it back in parts."""

    def __init__(self, inner: Workspace, mask: Callable[[], Awaitable[Mask]]) -> None:
        super().__init__(inner)
        self._mask = mask

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        if private and path.parent.name == "spill":
            data = await asyncio.to_thread((await self._mask()).data, data)
        await self.inner.create(path, data, like=like, private=private)


def current_mask(settings: Settings, options: Options, root: Path | None, folder: SessionFolder) -> Mask:
    """A value stays masked for the rest of the session, so moving its file does not show it."""
    found = [*typed_secrets(folder.path, root), *_of_the_environment(settings, options)]
    if root:
        added = [root / os.path.expanduser(name) for name in options.add_dirs or ()]  # noqa: PTH111
        added += map(Path, folder.granted())
        known = [Secret(*fields) for fields in json.loads(folder.recall("secrets") or "[]")]
        every = dict.fromkeys([*known, *secrets_around(root, added)])
        # The lines of a project's many test keys must not crowd out its `.env`.
        of_files = sorted(every, key=lambda one: one.name.endswith((".pem", ".key")))[:MAX_SECRETS]
        if of_files != known:
            folder.remember("secrets", json.dumps([astuple(secret) for secret in of_files]))
        # A password that is the project's name would otherwise be masked in every path.
        found = [replace(one, common=True) if one.value in str(root) else one for one in (*of_files, *found)]
    return _mask_of(tuple(found), paths.home()) if found else Mask()


def _of_the_environment(settings: Settings, options: Options) -> Iterator[Secret]:
    """What the user passes to commands, and what one with full access could find of the worker's."""
    variables = [*load_environment(options.environment, settings).items(), *os.environ.items()]
    with suppress(SetupError):
        variables += [(f"{name}_key", entry.key) for name, entry in keys.stored().items() if entry.key]
        variables += [("forge_token", entry.key) for entry in keys.stored("forges").values() if entry.key]
    variables += [("forge_token", token) for token in sorted(keys.tokens_in_use)]
    return (secret for name, value in variables for secret in _secrets_of_variable(name, value))


@lru_cache(maxsize=4096)
def _secrets_of_variable(name: str, value: str) -> tuple[Secret, ...]:
    return tuple(secrets_in(name, value, of_a_secret_file=False))


@lru_cache(maxsize=64)
def _mask_of(secrets: tuple[Secret, ...], home: Path) -> Mask:
    salt = home / "mask-salt"
    return Mask(secrets, read_if_there(salt) or write_once(salt, os.urandom(16)))
