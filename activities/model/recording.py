"""Recording each request as it goes on the wire, after every hook, override and fallback."""

import asyncio
import hashlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_json
from temporalio import activity

from ...core import deltas
from ...core.credentials import is_secret_name
from ...core.errors import ModelError, PerdureError
from ...core.events import AssistantMessage
from ...core.logs import warn
from ...core.records import Record, one_line
from ...core.requests import Send
from ...core.secret_values import looks_random, secrets_in
from ...core.segments import Head
from ...store.base import Store
from ...store.bodies import read_body, read_delta
from ...store.database import now
from ..views import Shown
from .routes import Route

MAX_LOST = 20
"""How many of the latest lost sends are kept."""
MAX_WEIGHT = 3
"""Once a body's deltas hold this many times its size, the next is stored whole. That bounds a reading."""
MAX_BEHIND = 50
"""How many steps of other workers are caught up with, before the whole body is read instead."""
_DELTA_BYTES = 300
"""What a delta weighs beside its new pieces."""

_recorder: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)


@dataclass(frozen=True)
class _Base:
    """A recorded body, without its content."""

    digest: str
    marks: list[int]
    size: int
    weight: int


class _Progress(Record):
    """Travels in heartbeats, so that the next attempt can tell of this one if it is lost."""

    attempt: int
    sends: tuple[Send, ...]


class Recorder:
    """The sends of one `call_model`. Each is stored while the model answers, and never fails the request."""

    def __init__(self, store: Store, head: Head) -> None:
        self._store, self._head = store, head
        self._sends = _lost()
        self._open: set[int] = set()
        self._storing: list[asyncio.Task[None]] = []
        self._earlier: list[str] = []
        self._known: dict[str, _Base] = {}
        self._known_before: dict[str, _Base] = {}

    @contextmanager
    def listening(self) -> Generator[None]:
        token = _recorder.set(self)
        try:
            yield
        finally:
            _recorder.reset(token)

    def follow(self, surface: Sequence[Shown], cache: dict[str, Any]) -> None:
        """Store only what differs from the request behind the last reply, whose event keeps that alive."""
        for shown in reversed(surface):
            if isinstance(body := shown.event.body, AssistantMessage) and body.sends:
                self._earlier = [send.record.digest for send in body.sends if send.record and not send.lost]
                break
        known = self._known_before = cache.get("recorded", {})
        self._known = cache["recorded"] = {each: known[each] for each in self._earlier if each in known}

    def progress(self) -> dict[str, Any] | None:
        for place in self._open:
            self._change(place, ended=now())
        sends = tuple(self._sends)
        return _Progress(attempt=activity.info().attempt, sends=sends).to_data() if sends else None

    async def sends(self) -> tuple[Send, ...]:
        if self._storing:
            await asyncio.wait(self._storing)
        return tuple(self._sends)

    @contextmanager
    def sending(self, route: Route, url: str, body: bytes) -> Generator[None]:
        self._open.add(place := len(self._sends))
        self._sends.append(Send(started=now(), ended=now()))
        self._storing.append(asyncio.create_task(self._keep(place, route, url, body)))
        try:
            yield
        except ModelError as error:
            self._change(place, failure=one_line(route.redact(error.failure.message), 300))
            raise
        finally:
            self._open.remove(place)
            self._change(place, ended=now())

    def _change(self, place: int, **changes: Any) -> None:
        self._sends[place] = self._sends[place].replace(**changes)

    async def _keep(self, place: int, route: Route, url: str, body: bytes) -> None:
        try:
            data, marks, weight = await asyncio.to_thread(_encode, route, url, body, await self._base())
            record = await self._store.keep_at(self._head, data)
        except Exception:
            warn("a request could not be recorded", exc_info=True)
        else:
            self._known[record.digest] = _Base(record.digest, marks, len(body), weight)
            self._change(place, record=record)

    async def _base(self) -> _Base | None:
        """The largest, since a hook may have asked something small beside the conversation."""
        bases: list[_Base] = []
        for digest in self._earlier:
            with suppress(PerdureError):
                if digest not in self._known:
                    delta, marks = await self._read(digest)
                    self._known[digest] = _Base(digest, marks, delta.size, delta.weight)
                bases.append(self._known[digest])
        base = max(bases, key=lambda base: base.size, default=None)
        return base if base and base.weight <= MAX_WEIGHT * base.size else None

    async def _read(self, digest: str) -> tuple[deltas.Delta, list[int]]:
        """Where workers take turns, each reads only the steps that the others made since its own."""
        chain = [await read_delta(self._store, digest)]
        while self._known_before and (earlier := chain[-1].base) and len(chain) <= MAX_BEHIND:
            if known := self._known_before.get(earlier):
                marks = known.marks
                for delta in reversed(chain):
                    marks = delta.marks(marks)
                return chain[0], marks
            chain.append(await read_delta(self._store, earlier))
        delta, pieces = await read_body(self._store, digest)
        return delta, deltas.marks_of(pieces)


@contextmanager
def recorded(route: Route, url: str, body: bytes) -> Generator[None]:
    """Wraps one exchange with a provider. Outside a session, as in a trial, nothing is recorded."""
    if recorder := _recorder.get():
        with recorder.sending(route, url, body):
            yield
    else:
        yield


def _encode(route: Route, url: str, sent: bytes, base: _Base | None) -> tuple[bytes, list[int], int]:
    body = sent
    for secret in sorted(_secrets_of(route), key=len, reverse=True):
        body = body.replace(to_json(secret)[1:-1], b"[redacted]")
    pieces = deltas.split(body)
    parts = deltas.difference(pieces, base.marks if base else ())
    weight = _DELTA_BYTES + sum(len(part) for part in parts if isinstance(part, str))
    delta = deltas.Delta(
        url=route.redact(url),
        sha256=hashlib.sha256(body).hexdigest(),
        size=len(body),
        redacted=body != sent or None,
        base=base and base.digest,
        weight=weight + (base.weight if base else 0),
        parts=parts,
    )
    return delta.pack(), deltas.marks_of(pieces), delta.weight


def _secrets_of(route: Route) -> set[str]:
    """A header such as `X-Title: my-project` is no reason to hide the project's name."""
    headers = route.settings.headers.items()
    plain = {text for name, text in headers if not (is_secret_name(name) or looks_random(text))} - {route.key}
    return {*route.secrets} - plain | {*_secrets_among("", route.settings.body)}


def _secrets_among(name: str, value: JsonValue) -> Iterator[str]:
    """Some gateways take a key as a field of the body."""
    if isinstance(value, dict):
        for inner, each in value.items():
            yield from _secrets_among(inner, each)
    elif isinstance(value, list):
        for each in value:
            yield from _secrets_among(name, each)
    elif isinstance(value, str):
        found = secrets_in(name, value, of_a_secret_file=False)
        yield from (secret.value for secret in found if not secret.common)


def _lost() -> list[Send]:
    """What earlier attempts sent. Those that left no word count as one send without a record."""
    info, told = activity.info(), _Progress(attempt=0, sends=())
    with suppress(IndexError, ValueError):
        told = _Progress.model_validate(info.heartbeat_details[1])
    sends = [send.replace(lost=True) for send in told.sends]
    if told.attempt < info.attempt - 1:
        started = sends[-1].ended if sends else _ms(info.scheduled_time)
        ended = max(started, _ms(info.current_attempt_scheduled_time))
        sends.append(Send(started=started, ended=ended, lost=True))
    return sends[-MAX_LOST:]


def _ms(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)
