"""Which model a request goes to, and with what settings."""

from ..core.activity_types import BIND_MODEL, CHOOSE_MODEL, ChooseModel, Chosen
from ..core.errors import Failure, ModelError
from ..core.options import Adjustable
from ..core.requests import Binding, CallConfig, Header
from ..core.state import HeaderOutline, SessionState
from . import hooks
from .activities import Activities
from .driver import Driver

_NO_MODEL = Failure(message="the request names no provider or no model", code="NO_MODEL")


class Route:
    """The worker's config is asked once a turn, so a change to it takes effect with the next one."""

    def __init__(
        self, state: SessionState, listeners: hooks.Hooks, activities: Activities, driver: Driver
    ) -> None:
        self._state = state
        self._hooks = listeners
        self._activities = activities
        self._driver = driver
        self._chosen: tuple[tuple[int, Adjustable], Chosen] | None = None
        self._bound: tuple[tuple[int, CallConfig], Binding] | None = None
        self._outlined: tuple[Header, HeaderOutline] | None = None

    async def proposal(self) -> CallConfig:
        """The config before hooks: the last header's, or the options' when those are newer."""
        state = self._state
        header = state.header
        last = header.config.replace(**dict.fromkeys(header.adapter_defaults)) if header else None
        if last and not (state.reopened or state.model_changed):
            return last
        config = (await self._choose()).config or CallConfig()
        if last and (last.provider, last.model) == (config.provider, config.model):
            return config.replace(reasoning_effort=config.reasoning_effort or last.reasoning_effort)
        return config

    async def bind(self) -> Binding:
        """Run the request hook, and have the adapter fill in its answer."""
        while True:
            options, step = self._options(), hooks.Step(self._state.turn, self._state.step)
            config = await self._hooks.waterfall(hooks.REQUEST, step, default=self.proposal)
            self._driver.scope.check()
            if not isinstance(config, CallConfig):
                raise TypeError(f"an agent/request listener returned {config!r}, not a CallConfig")
            if not (config.provider and config.model):
                raise ModelError((await self._choose()).failure or _NO_MODEL)
            binding = await self._bind(config)
            self._driver.scope.check()
            # A header for the old model would hide a switch that arrived meanwhile.
            if options == self._options():
                return binding

    def outline(self, header: Header) -> HeaderOutline:
        """Comparing a header with the last one costs far less than encoding its tools."""
        if self._outlined is None or self._outlined[0] != header:
            self._outlined = header, HeaderOutline.of(header)
        return self._outlined[1]

    def _options(self) -> Adjustable:
        given = self._state.options
        return Adjustable(
            model=given.model,
            base_url=given.base_url,
            context_window=given.context_window,
            effort=given.effort,
        )

    async def _choose(self) -> Chosen:
        key = (self._state.turn, self._options())
        if self._chosen is None or self._chosen[0] != key:
            self._chosen = (
                key,
                await self._activities.run_brief(CHOOSE_MODEL, ChooseModel(options=key[1])),
            )
        return self._chosen[1]

    async def _bind(self, config: CallConfig) -> Binding:
        key = (self._state.turn, config)
        if self._bound is None or self._bound[0] != key:
            bound = await self._activities.run_brief(BIND_MODEL, config)
            if bound.binding is None:
                raise ModelError(bound.failure or _NO_MODEL)
            self._bound = key, bound.binding
        return self._bound[1]
