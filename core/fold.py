"""The whole folded state of a session: the loop's, and each plugin's."""

import base64
import zlib
from dataclasses import dataclass, field
from typing import Any

from .errors import PerdureError
from .events import Event, SessionOpened
from .logs import warn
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

    def pack(self, limit: int) -> str | None:
        """As compressed text, or None if its JSON has more than `limit` bytes."""
        data = self.to_json()
        return base64.b64encode(zlib.compress(data)).decode() if len(data) <= limit else None

    @classmethod
    def unpack(cls, text: str) -> "Snapshot":
        return cls.model_validate_json(zlib.decompress(base64.b64decode(text)))


@dataclass
class Fold:
    registry: Registry
    session: SessionState = field(default_factory=SessionState)
    plugins: dict[str, Folded] = field(default_factory=dict)

    @classmethod
    def restore(cls, registry: Registry, snapshot: Snapshot) -> "Fold":
        """Raises `ValueError` if the snapshot no longer fits the code."""
        if snapshot.version != STATE_VERSION:
            raise ValueError(f"the snapshot has version {snapshot.version}, not {STATE_VERSION}")
        session = SessionState.model_validate(snapshot.session)
        states = registry.states(session.composition)
        return cls(
            registry,
            session,
            {id: empty.model_validate(snapshot.plugins.get(id, {})) for id, empty in states.items()},
        )

    def snapshot(self) -> Snapshot:
        return Snapshot(
            session=self.session.model_dump(mode="json"),
            plugins={id: state.model_dump(mode="json") for id, state in self.plugins.items()},
        )

    def apply(self, event: Event) -> None:
        if event.body is None and not event.ignorable:
            raise PerdureError(
                f"event {event.seq} has the unknown type {event.type!r}: upgrade Perdure or add its plugin"
            )
        self.session.apply(event)
        if isinstance(event.body, SessionOpened):
            states = self.registry.states(event.body.composition)
            self.plugins = {id: self.plugins.get(id, empty) for id, empty in states.items()}
        for id, state in self.plugins.items():
            try:
                state.apply(event)
            except Exception:
                warn("a plugin could not fold an event", plugin=id, seq=event.seq, exc_info=True)
