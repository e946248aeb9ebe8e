"""The whole folded state of a session: the loop's, and each plugin's."""

import base64
import zlib
from dataclasses import dataclass, field
from typing import Any

from .errors import PerdureError
from .events import Event, Notice, SessionOpened
from .logs import warn
from .records import Record, explain, one_line
from .registry import Registry
from .state import Folded, SessionState

STATE_VERSION = 1
"""Raise it when folded state changes shape, so that running agents fold their logs afresh."""
FOLD = "fold"
"""The source of a notice that a plugin could not fold an event."""


class Snapshot(Record):
    """A cache of the fold. The log is the only stored format."""

    version: int = STATE_VERSION
    session: dict[str, Any]
    plugins: dict[str, dict[str, Any]]
    faults: dict[str, str] = {}

    def pack(self, limit: int) -> str | None:
        """As compressed text, or None if its JSON has more than `limit` bytes."""
        data = self.to_json()
        return base64.b64encode(zlib.compress(data)).decode() if len(data) <= limit else None

    @classmethod
    def unpack(cls, text: str) -> "Snapshot":
        return cls.model_validate_json(zlib.decompress(base64.b64decode(text)))


@dataclass
class Fold:
    """The state that a log adds up to: the session's, and each plugin's."""

    registry: Registry
    session: SessionState = field(default_factory=SessionState)
    plugins: dict[str, Folded] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """By entry id, the notice of a plugin's first failure to fold. It is empty once the log has it."""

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
            dict(snapshot.faults),
        )

    def snapshot(self) -> Snapshot:
        return Snapshot(
            session=self.session.model_dump(mode="json"),
            plugins={id: state.model_dump(mode="json") for id, state in self.plugins.items()},
            faults=self.faults,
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
        elif isinstance(event.body, Notice) and event.body.source == FOLD:
            self.faults = {id: "" if text == event.body.text else text for id, text in self.faults.items()}
        for id, state in self.plugins.items():
            try:
                state.apply(event)
            except Exception as error:
                warn("a plugin could not fold an event", plugin=id, seq=event.seq, exc_info=True)
                self.faults.setdefault(
                    id,
                    f"The plugin {id!r} failed on event {event.seq} ({type(error).__name__}: "
                    f"{one_line(explain(error), 300)}), so what it keeps track of may be wrong. Once it is "
                    f"mended, this rebuilds its state: perdure recover {self.session.session.id}",
                )
