"""GitHub and Gitea behind one seam."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import cache

import httpx

from .....plugin import http
from ...addresses import site_of
from ...forge import ForgeError, Repo
from .api import REQUEST_SECONDS
from .base import Forge
from .gitea import Gitea
from .github import GitHub
from .tokens import Login, find_login, known_sites

__all__ = ["Forge", "Login", "connect", "known_sites"]

_tls = cache(httpx.create_ssl_context)


@asynccontextmanager
async def connect(repo: Repo, login: Login | None = None) -> AsyncGenerator[Forge]:
    """For one activity: who has write access is remembered until it ends."""
    login = login or await find_login(site_of(repo.site))
    if not (login.token.isascii() and login.token.isprintable()) or " " in login.token:
        raise ForgeError(
            f"The token from {login.source} has characters that no token has.", code="FORGE_LOGIN"
        )
    async with http.client(verify=_tls(), timeout=httpx.Timeout(REQUEST_SECONDS, connect=10)) as client:
        yield (GitHub if login.kind == "github" else Gitea)(client, login, repo.replace(site=login.site))
