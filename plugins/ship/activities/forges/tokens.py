"""The user's login at a forge. Each token belongs to one address, whatever a job's input says."""

import asyncio
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from .....plugin import SetupError, binaries, keys
from ...addresses import site_of
from ...forge import ForgeError, Kind

GITHUB = "https://github.com"
GH_SECONDS = 30


@dataclass(frozen=True)
class Login:
    site: str
    kind: Kind
    token: str = field(repr=False)
    source: str
    """Where it came from, in words."""


def is_hosted(site: str) -> bool:
    """Whether GitHub itself runs it."""
    return site == GITHUB or site.endswith(".ghe.com")


def known_sites() -> list[str]:
    """The forges that a variable or a stored login names."""
    return [*(login.site for login in in_variables()), *keys.stored("forges")]


async def find_login(site: str) -> Login:
    """A variable comes first, then what `perdure login` stored, then the login of `gh`."""
    login = next((each for each in in_variables() if each.site == site), None)
    login = login or await asyncio.to_thread(lambda: _stored(site) or _of_gh(site))
    if login is None:
        others = "GH_TOKEN" if site == GITHUB else "a token's variable together with its address"
        raise ForgeError(
            f"There is no login for {site}. Run `perdure login {site}`, or set {others}. "
            "For GitHub, `gh auth login` works too.",
            code="FORGE_LOGIN",
        )
    keys.tokens_in_use.add(login.token)
    return login


def in_variables(environ: Mapping[str, str] = os.environ) -> Iterator[Login]:
    for name, address in keys.FORGE_TOKENS.items():
        if (token := environ.get(name, "").strip()) and (site := _site_for(name, address, environ)):
            yield Login(site, "github" if address == "GH_HOST" else "gitea", token, name)


def _site_for(variable: str, address: str, environ: Mapping[str, str]) -> str | None:
    try:
        named = site_of(text) if (text := environ.get(address, "").strip()) else None
    except SetupError as error:
        raise ForgeError(f"{address}: {error}", code="FORGE_LOGIN") from None
    if address != "GH_HOST":
        return named
    # As `gh` divides them: the plain names are for GitHub's own hosts, and the others for a server.
    hosted = named is None or is_hosted(named)
    if "ENTERPRISE" in variable:
        return None if hosted else named
    return named if named and hosted else GITHUB


def _stored(site: str) -> Login | None:
    entry = keys.stored("forges").get(site)
    if entry is None or entry.kind is None:
        return None
    try:
        key = keys.read(site, entry)
    except SetupError as error:
        raise ForgeError(str(error), code="FORGE_LOGIN") from None
    return Login(site, entry.kind, key.value, key.source)


def _of_gh(site: str) -> Login | None:
    parts = urlsplit(site)
    if parts.scheme != "https" or parts.path or (gh := binaries.on_path("gh")) is None:
        return None
    # Given a variable, it would answer with that for any host at all.
    environment = {name: value for name, value in os.environ.items() if name not in keys.FORGE_TOKENS}
    with suppress(OSError, subprocess.SubprocessError):
        token = subprocess.check_output(
            [gh, "auth", "token", f"--hostname={parts.netloc}"],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            errors="replace",
            timeout=GH_SECONDS,
        ).strip()
        return Login(site, "github", token, "`gh auth token`") if token else None
    return None
