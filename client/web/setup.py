"""The routes with which the page sets up a model."""

import asyncio

from starlette.requests import Request
from starlette.routing import Route

from ...core.errors import SetupError
from ...core.providers import LOCAL
from ...core.records import Record
from ..cli import local_model
from ..connection import connect, is_local
from ..login import HOSTED, USUAL_SERVER, LoggedIn, Login, Trial, log_in, models_at, route_of
from .routing import route
from .shapes import body


class Ways(Record):
    hosted: dict[str, str] = HOSTED
    usual_server: str = USUAL_SERVER
    local: str
    """What the model that Perdure serves itself needs."""


class Setup:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._one_at_a_time = asyncio.Lock()

    def routes(self) -> list[Route]:
        table = [("GET", "", self.ways), ("POST", "", self.log_in), ("POST", "/models", self.models)]
        return [route(method, f"/setup{path}", handler) for method, path, handler in table]

    async def ways(self, _: Request) -> Ways:
        return Ways(local=local_model.label())

    async def models(self, request: Request) -> list[str]:
        return await models_at(await _login(request))

    async def log_in(self, request: Request) -> LoggedIn:
        login = await _login(request)
        async with self._one_at_a_time:
            if route_of(login)[1].protocol == LOCAL:
                login = login.replace(model=await local_model.prepare(login.model, install=True))
            done = await log_in(login, self._trial)
            await connect()  # This replaces the worker, whose config is now out of date.
        return done


async def _login(request: Request) -> Login:
    if not is_local():
        raise SetupError("With your own Temporal server, run `perdure login` where the worker runs.")
    return await body(request, Login)
