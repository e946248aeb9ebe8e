"""What a stack that starts at boot needs from the shell that it does not have."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import psutil

from ...core import keys, paths
from ...core.config import load_settings
from ...core.credentials import is_secret_name
from ...core.documents import read_text
from ...core.errors import SetupError
from ...core.private_files import replace_file
from ...core.providers import routes
from ...core.records import Record
from .fingerprint import PINNED, Fingerprint
from .stack import Stack

NETWORK_SECONDS = 60
_OF_THE_SHELL = re.compile(r"PATH|SHELL|TZ|LANG|LC_\w+|XDG_\w+_HOME|PERDURE_\w+")
_NOT_CARRIED = {"HOME", "USER", "LOGNAME", "PERDURE_HOME", "PERDURE_DEBUG", paths.STACK_WORKER}
_LOCKED = f"in {keys.KEYRING}, which is locked until you log in"
_SETTING = re.compile(r"\w+_(PROXY|BASE_URL)|SSL_CERT_\w+|OTEL_\w+", re.IGNORECASE)
_LOGIN_IN_A_VALUE = re.compile(r":[^/\s]*@|://[^/\s]*@|password\s*=|://.*\?.*(key|token)", re.IGNORECASE)
_FILES = ("PERDURE_CONFIG", keys.PATH_VARIABLE)


class Boot(Record):
    """Kept in a file that only this user can read."""

    variables: dict[str, str] = {}

    @classmethod
    def read(cls) -> Self | None:
        if not (file := paths.service_file()).exists():
            return None
        try:
            return cls.model_validate_json(read_text(file))
        except ValueError:
            raise SetupError(
                f"{file} is damaged. Run `perdure service uninstall`, and install again."
            ) from None

    def write(self) -> None:
        replace_file(paths.service_file(), self.to_json())


@dataclass(frozen=True)
class Secret:
    """One that the service will lack, unless it is stored."""

    name: str
    place: str
    """Where it is now, in words."""
    store: Callable[[], object] = field(repr=False)

    @property
    def essential(self) -> bool:
        return self.name in PINNED


def plan_boot() -> tuple[Boot, list[Secret]]:
    """Storing a secret that is no provider's key adds it to the `Boot`."""
    environ, before = _with_the_workers_keys(), (Boot.read() or Boot()).variables
    wanted = {*Fingerprint.of(environ).keys, *filter(_OF_THE_SHELL.fullmatch, environ)} - _NOT_CARRIED
    values = {name: _portable(name, environ[name]) for name in sorted(wanted) if environ[name]}
    secrets = [*_providers_keys(values), *_forges_tokens()]
    # As for the worker, a shell that lacks a key does not withdraw it.
    boot = Boot(variables={n: v for n, v in before.items() if n not in PINNED and _is_secret(n, v)})
    for name, value in values.items():
        if not _is_secret(name, value) or before.get(name) == value:
            boot.variables[name] = value
        else:
            secrets.append(Secret(name, "only in a shell", partial(boot.variables.update, {name: value})))
    return boot, secrets


def wait_for_network() -> None:
    """A user's service cannot be ordered after the network, and a turn that begins without one fails."""
    deadline = time.monotonic() + NETWORK_SECONDS
    just_booted = sys.platform == "linux" and time.time() - psutil.boot_time() < 3 * NETWORK_SECONDS
    with suppress(OSError):
        while just_booted and time.monotonic() < deadline and not _has_default_route():
            time.sleep(0.5)


def _has_default_route() -> bool:
    return any(line.split()[1:2] == ["00000000"] for line in Path("/proc/net/route").read_text().splitlines())


def _with_the_workers_keys() -> dict[str, str]:
    """The running worker may hold keys from an earlier shell."""
    state = Stack(paths.home()).read()
    held, names = (state.environment(), state.fingerprint.keys) if state and state.fingerprint else ({}, {})
    return {name: held[name] for name in names if name in held} | {n: v for n, v in os.environ.items() if v}


def _providers_keys(values: dict[str, str]) -> Iterator[Secret]:
    """Takes them out of `values`: they belong with the stored keys, where `perdure logout` finds them."""
    stored, given = keys.stored(), dict(values)
    for provider, route in routes(load_settings().providers, given).items():
        entry, variable = stored.get(provider), route.key_env or ""
        if (key := given.get(variable)) and route.base_url:
            values.pop(variable, None)
            if entry is None or entry.key != key.strip():
                store = partial(keys.save, provider, key.strip(), route.base_url, in_file=True)
                yield Secret(variable, "only in a shell", store)
        elif entry and entry.keyring and sys.platform != "darwin":
            yield Secret(f"The key of {provider}", _LOCKED, partial(_into_the_file, provider, entry))


def _forges_tokens() -> Iterator[Secret]:
    for site, entry in keys.stored("forges").items():
        if entry.keyring and sys.platform != "darwin":
            yield Secret(f"The token of {site}", _LOCKED, partial(_into_the_file, site, entry))


def _into_the_file(provider: str, entry: keys.Stored) -> None:
    keys.save(provider, keys.read(provider, entry).value, entry.base_url, in_file=True, kind=entry.kind)


def _is_secret(name: str, value: str) -> bool:
    """A variable that the config names may hold anything, and so counts as one."""
    if name in ("PATH", *_FILES):
        return False
    known = _OF_THE_SHELL.fullmatch(name) or _SETTING.fullmatch(name)
    return not known or bool(is_secret_name(name) or _LOGIN_IN_A_VALUE.search(value))


def _portable(name: str, value: str) -> str:
    if name == "PATH":
        return os.pathsep.join(filter(os.path.isabs, value.split(os.pathsep)))
    return str(Path(value).expanduser().absolute()) if name in _FILES else value
