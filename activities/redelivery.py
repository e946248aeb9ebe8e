"""Finding, in Temporal's histories, the signals that a session accepted and never applied."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import JsonValue
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from ..core.activity_types import SIGNALS, Opened, Signal, read_argument
from ..core.errors import PerdureError, StoreUnavailable
from ..core.messages import Blob
from ..core.segments import Writer
from ..core.wire import AgentInput
from ..store.base import Store


@dataclass
class _Run:
    id: str
    input: AgentInput | None = None
    """None for a run that continued another."""
    before: str | None = None
    reset: bool = False
    signals: list[Signal] = field(default_factory=list)
    carried: list[Signal] = field(default_factory=list)
    """What the run that it continued handed over."""
    redelivered: Blob | None = None
    """What it found in the histories of earlier runs when it opened."""
    wrote: bool = False
    """It got as far as a local activity, so its session was in the store."""
    failed: bool = False

    @property
    def prompt(self) -> list[Signal]:
        prompt = self.input.prompt if self.input else None
        return [Signal(name="followup", argument=prompt.to_data())] if prompt else []

    @property
    def accepted(self) -> list[Signal]:
        """All its input. A start that was refused or cancelled is the starter's to repeat."""
        return [*([] if self.failed else self.prompt), *self.signals]


class Runs:
    """The earlier runs of one workflow id, as far as Temporal still has them."""

    def __init__(self, client: Client, store: Store, session: str, current_run: str) -> None:
        self._client = client
        self._store = store
        self._session = session
        self._current_run = current_run

    async def unapplied(self, previous_run: str | None, writer: Writer) -> list[Signal]:
        """What came after the last signal that the stored head accounts for, in order."""
        later = await self._back_from(previous_run or await self._latest(), until=writer.run_id)
        # A run that was reset shares its first signals with the run that wrote the head.
        last = later.pop(0) if later and later[0].reset else await self._read(writer.run_id)
        signals = await self._after(last, writer.signals_applied) if last else []
        return _without_closes([*signals, *(signal for run in later for signal in run.accepted)])

    async def never_opened(self, previous_run: str | None) -> tuple[AgentInput | None, list[Signal]]:
        """The input and signals of runs that were terminated before the session was stored."""
        runs = await self._back_from(previous_run, until=None)
        if not runs or any(run.wrote or run.failed or run.input is None for run in runs):
            return None, []
        return runs[0].input, _without_closes([signal for run in runs for signal in run.accepted])

    async def _after(self, run: _Run, applied: int) -> list[Signal]:
        if applied >= 0:
            return run.signals[applied:]
        found: list[Signal] = []
        try:
            if run.redelivered:
                found = SIGNALS.validate_json(await self._store.get_blob(run.redelivered.digest))
        except PerdureError as error:
            if error.code != "UNKNOWN_BLOB":
                raise
        inherited = [*run.carried, *found, *run.prompt]
        return [*inherited[applied:], *run.signals]

    async def _back_from(self, id: str | None, *, until: str | None) -> list[_Run]:
        runs: list[_Run] = []
        while id and id not in (until, *(run.id for run in runs)) and (run := await self._read(id)):
            runs.insert(0, run)
            id = None if run.reset else run.before
        return runs

    async def _latest(self) -> str | None:
        """For a plain Temporal client, which does not say which run it follows."""
        query = f"WorkflowId = {json.dumps(self._session, ensure_ascii=False)}"
        with suppress(RPCError):
            found = [run async for run in self._client.list_workflows(query, limit=20)]
            others = [run for run in found if run.run_id != self._current_run]
            return max(others, key=lambda run: run.start_time).run_id if others else None
        return None

    async def _read(self, id: str) -> _Run | None:
        run, opening = _Run(id), None
        try:
            async for event in self._client.get_workflow_handle(
                self._session, run_id=id
            ).fetch_history_events():
                match event.WhichOneof("attributes"):
                    case "workflow_execution_started_event_attributes":
                        started = event.workflow_execution_started_event_attributes
                        with suppress(ValueError):
                            data = read_argument(await self._decode(started.input.payloads))
                            run.carried = _carried_in(data)
                            run.input = AgentInput.read(data)
                        run.before = started.continued_execution_run_id or (
                            run.input and run.input.previous_run
                        )
                        run.reset = started.original_execution_run_id not in ("", id)
                    case "workflow_execution_signaled_event_attributes":
                        signaled = event.workflow_execution_signaled_event_attributes
                        run.signals.append(
                            Signal.read(signaled.signal_name, await self._decode(signaled.input.payloads))
                        )
                    case "activity_task_completed_event_attributes" if run.input and opening is None:
                        opening = event.activity_task_completed_event_attributes.result.payloads
                        with suppress(ValueError):
                            opened = Opened.model_validate(read_argument(await self._decode(opening)))
                            run.redelivered = opened.signals
                    case "marker_recorded_event_attributes":
                        marker = event.marker_recorded_event_attributes
                        run.wrote |= "result" in marker.details and not marker.HasField("failure")
                    case (
                        "workflow_execution_failed_event_attributes"
                        | "workflow_execution_canceled_event_attributes"
                    ):
                        run.failed = True
        except RPCError as error:
            if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
                return None
            raise StoreUnavailable(f"cannot read the history of run {id}") from error
        return run

    async def _decode(self, payloads: Sequence[Payload]) -> list[object]:
        return await self._client.data_converter.decode(payloads, [RawValue] * len(payloads))


def _carried_in(input: JsonValue) -> list[Signal]:
    match input:
        case {"continued": {"signals": signals}}:
            return SIGNALS.validate_python(signals)
        case _:
            return []


def _without_closes(signals: list[Signal]) -> list[Signal]:
    """A close was meant for the run that got it, and that run has ended."""
    return [signal for signal in signals if signal.name != "close"]
