"""What the effectful half of a plugin is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel
from temporalio import activity

from ..core.composition import Entry
from ..core.extension import CallContext, Hook, Listens, Mark
from ..core.fold import Fold
from ..core.registry import Registry
from ..core.segments import Head
from ..core.state import Folded, SessionState
from ..store.base import Store
from .views import Views

if TYPE_CHECKING:
    from ..core.config import Settings

S = TypeVar("S", bound=Folded)
C = TypeVar("C", bound=BaseModel)
M = TypeVar("M", bound=Mark)


def session_id() -> str:
    """The session that the activity at hand works for."""
    return activity.info().workflow_id or ""


@dataclass(frozen=True)
class Services:
    """What one worker's activities share."""

    settings: "Settings"
    registry: Registry
    store: Store
    views: Views


@dataclass(frozen=True)
class Context(CallContext):
    """One plugin's view of the session that an activity works for."""

    services: Services
    head: Head
    fold: Fold
    """The log's state as of `head` or later. Only read it."""
    entry: Entry

    @property
    def session(self) -> SessionState:
        return self.fold.session

    @property
    def store(self) -> Store:
        return self.services.store

    @cached_property
    def _config(self) -> BaseModel:
        definition = self.services.registry.require(self.entry, self.session.session.id)
        return definition.config.model_validate(self.entry.config)

    def config(self, kind: type[C]) -> C:
        """The plugin's config, as the session logged it."""
        if not isinstance(self._config, kind):
            raise TypeError(f"the config of {self.entry.id} is not a {kind.__name__}")
        return self._config

    def state(self, kind: type[S]) -> S | None:
        """The folded state of whichever of the session's plugins keeps this kind."""
        return next((state for state in self.fold.plugins.values() if isinstance(state, kind)), None)

    def listeners(self, point: Hook) -> Iterator[tuple[Entry, Callable[..., Any]]]:
        """The session's activity-side listeners at a hook, outermost first."""
        return ((entry, function) for entry, mark, function in self.marked(Listens) if mark.hook == point)

    def marked(self, kind: type[M]) -> list[tuple[Entry, M, Callable[..., Any]]]:
        """The functions of the session's plugins that carry a mark of this kind, in the preset's order."""
        installed = self.services.registry.plugins
        return [
            (entry, mark, function)
            for entry in self.session.composition.entries
            if (definition := installed.get(entry.plugin))
            for mark, function in definition.marked(kind)
        ]
