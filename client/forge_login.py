"""Logging in to a forge: try the token, and only then remember it."""

import asyncio
import os

from ..core import keys, paths
from ..core.errors import SetupError
from ..host.local.stack import Stack
from ..plugins.ship.activities.forges import Login, connect
from ..plugins.ship.activities.forges.api import Refused
from ..plugins.ship.activities.forges.tokens import in_variables, is_hosted
from ..plugins.ship.addresses import site_of
from ..plugins.ship.forge import ForgeError, Kind, Repo
from .connection import forget_variables


def in_shell(address: str) -> Login | None:
    """The token that this shell has for the forge."""
    site = site_of(address)
    return next((login for login in in_variables() if login.site == site), None)


async def log_in(address: str, token: str, *, in_file: bool = False) -> list[str]:
    """Returns what was done, and what may get in its way."""
    site, token, shell = site_of(address), token.strip(), in_shell(address)
    if not (token := token or (shell.token if shell else "")):
        raise SetupError(f"no token was given for {site}. Type it at a terminal, or pipe it in")
    kind, me = await _identify(site, token)
    place = await asyncio.to_thread(keys.save, site, token, site, in_file=in_file, kind=kind)
    notes = [f"{site} knows you as {me}.", f"The token is in {place}."]
    if shell and shell.token != token:
        notes.append(f"This shell has another token in {shell.source}, which comes first. Unset it.")
    await _withdraw_from_worker(site)
    return notes


async def log_out(address: str) -> list[str]:
    site = site_of(address)
    removed = await asyncio.to_thread(keys.remove, site, "forges")
    notes = [f"The token of {site} is deleted." if removed else f"Nothing was stored for {site}."]
    await _withdraw_from_worker(site)
    if shell := in_shell(site):
        notes.append(f"This shell still has a token in {shell.source}.")
    return notes


async def _identify(site: str, token: str) -> tuple[Kind, str]:
    """The kind of forge is the one whose API knows the token."""
    kinds: tuple[Kind, ...] = ("github",) if is_hosted(site) else ("gitea", "github")
    failures: list[ForgeError] = []
    for kind in kinds:
        try:
            async with connect(
                Repo(site=site, owner="", name=""), Login(site, kind, token, "this login")
            ) as forge:
                return kind, await forge.me()
        except ForgeError as error:
            failures.append(error)
    if telling := next((each for each in failures if each.code in ("FORGE_LOGIN", "FORGE_FORBIDDEN")), None):
        raise SetupError(f"{telling} Nothing was stored.")
    if all(isinstance(each, Refused) for each in failures):
        raise SetupError(
            f"found neither GitHub nor Gitea at {site}. Give the address of the forge's front page"
        )
    raise SetupError(str(failures[0]))


async def _withdraw_from_worker(site: str) -> None:
    """The local worker keeps a variable of an earlier shell, which would come before the stored token."""
    state = Stack(paths.home()).read()
    held = in_variables(state.environment()) if state else ()
    if names := [login.source for login in held if login.site == site and not os.environ.get(login.source)]:
        await forget_variables(names)
