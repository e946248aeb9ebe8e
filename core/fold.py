"""The whole folded state of a session: the loop's, and each plugin's."""

from dataclasses import dataclass, field
from typing import Any

import structlog

from .composition import Composition
from .events import Event, SessionOpened
from .records import Record
from .registry import Registry
from .state import Folded, SessionState

STATE_VERSION = 1
"""Raise it when folded state changes shape, so that a continuing run folds the log afresh."""


class Snapshot(Record):
    """A cache of the fold. The log is the only stored format."""

    version: int = STATE_VERSION
    session: dict[str, Any]
    plugins: dict[str, dict[str, Any]]


@dataclass
class Fold:
    registry: Registry
    session: SessionState = field(default_factory=SessionState)
    plugins: dict[str, Folded] = field(default_factory=dict)

    @classmethod
    def restore(cls, registry: Registry, snapshot: Snapshot) -> "Fold":
        fold = cls(registry, SessionState.model_validate(snapshot.session))
        for id, data in snapshot.plugins.items():
            fold.plugins[id] = _Unclaimed(data=data)
        fold.include(fold.session.composition)
        return fold

    def snapshot(self) -> Snapshot:
        return Snapshot(
            session=self.session.model_dump(mode="json"),
            plugins={
                id: state.data if isinstance(state, _Unclaimed) else state.model_dump(mode="json")
                for id, state in self.plugins.items()
            },
        )

    def include(self, composition: Composition) -> None:
        """Fold the state of these plugins too, from here on."""
        for id, empty in self.registry.states(composition).items():
            known = self.plugins.setdefault(id, empty)
            if isinstance(known, _Unclaimed):
                self.plugins[id] = empty.model_validate(known.data)

    def apply(self, event: Event) -> None:
        self.session.apply(event)
        if isinstance(event.body, SessionOpened):
            self.include(event.body.composition)
        for id, state in self.plugins.items():
            try:
                state.apply(event)
            except Exception:
                structlog.get_logger().exception("a plugin could not fold an event", plugin=id, seq=event.seq)


class _Unclaimed(Folded):
    """A snapshot's state for a plugin that no composition has named yet."""

    data: dict[str, Any]

    def apply(self, event: Event) -> None:
        pass
