"""Drives one interpreter process until the program ends, or waits for results that nobody has yet."""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pydantic_monty as monty
from pydantic_core import to_json

from ....core.blobs import MAX_CONTENT_BYTES
from ....core.records import shorten
from ....core.stepping import Note, ProgramFunction, ProgramLimits, ProgramSource
from .progress import Halted, Progress, Waiting

MAX_NOTES = 200
"""Of more notes between two waits, the earliest are dropped."""
MAX_NOTE_CHARS = 500
MAX_SUSPENSIONS = 1_000_000
"""Time that the worker spends on answering a program does not count as computing, so this bounds it."""
STARTUP_SECONDS = 60

Results = Mapping[int, monty.ExternalSettledResult]

_processes = asyncio.Semaphore(8)


@dataclass(frozen=True)
class Paused:
    snapshot: bytes


@dataclass(frozen=True)
class Returned:
    value: object


class Machine:
    """Each run has a process of its own, so a paused program holds nothing on the worker."""

    def __init__(self, parent: str, progress: Progress, limits: ProgramLimits) -> None:
        self.notes: deque[Note] = deque(maxlen=MAX_NOTES)
        self._parent = parent
        self._progress = progress
        self._limits = limits
        self._flooded = asyncio.Event()
        self._waiting_chars = sum(len(call.arguments) for call in progress.waiting.values())

    async def run(self, start: ProgramSource | Paused, results: Results) -> Paused | Returned:
        """Raises `MontyError` or `Halted`."""
        work = asyncio.create_task(self._run(start, results))
        flood = asyncio.create_task(self._flooded.wait())
        try:
            await asyncio.wait([work, flood], return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            flood.cancel()
            await asyncio.gather(work, return_exceptions=True)
        if self._flooded.is_set():
            raise Halted(f"it printed more than {self._limits.output_bytes:,} bytes")
        return work.result()

    async def _run(self, start: ProgramSource | Paused, results: Results) -> Paused | Returned:
        limits = monty.ResourceLimits(
            max_feed_duration_secs=self._limits.compute_seconds,
            max_memory=self._limits.memory_bytes,
            max_suspensions=MAX_SUSPENSIONS,
        )
        async with (
            _processes,
            monty.AsyncMonty(
                max_processes=1, request_timeout=self._limits.compute_seconds + STARTUP_SECONDS
            ) as pool,
            pool.checkout(limits=limits, os_policy={"sleep": "call_host"}) as session,
        ):
            at = await self._begin(session, start, results)
            while True:
                match at:
                    case monty.MontyComplete():
                        return Returned(at.output)
                    case monty.AsyncFutureSnapshot():
                        return Paused(await session.dump())
                    case monty.AsyncNameLookupSnapshot(variable_name=name):
                        known = name in self._progress.functions
                        at = await (at.resume(value=_stand_in(name)) if known else at.resume())
                    case monty.AsyncFunctionSnapshot():
                        at = await at.resume(self._answer(at))

    async def _begin(
        self, session: monty.AsyncMontySession, start: ProgramSource | Paused, results: Results
    ) -> monty.AsyncSnapshot:
        if isinstance(start, ProgramSource):
            await session.feed_run(start.prelude)
            return await session.feed_start(start.code, inputs=start.inputs, print_callback=self._print)
        at = await session.load_snapshot(start.snapshot, print_callback=self._print)
        assert isinstance(at, monty.AsyncFutureSnapshot)
        # Once one call of a gather has failed, the interpreter no longer waits for the others.
        wanted = {id: results[id] for id in sorted(results.keys() & set(at.pending_call_ids))}
        return await at.resume(wanted) if wanted else at

    def _print(self, _: str, text: str) -> None:
        if not self._flooded.is_set():
            self._progress.printed.add(text)
        if self._progress.printed.size > self._limits.output_bytes:
            self._flooded.set()

    def _answer(self, call: monty.AsyncFunctionSnapshot) -> monty.ExternalResult:
        name = str(call.function_name)
        if call.is_os_function:
            problem = f"a program cannot use {name}. It reaches the outside only through the given functions."
            return {"exception": PermissionError(problem)}
        if (function := self._progress.functions.get(name)) is None:
            return {"exception": NameError(f"name {name!r} is not defined")}
        try:
            arguments = _bind(name, function, call.args, call.kwargs)
            if function.is_note:
                text = shorten(" ".join(map(str, arguments.values())), MAX_NOTE_CHARS)
                self.notes.append(Note(kind=function.target, text=text))
                return {"return_value": None}
            self._queue(call, function, _encode(name, arguments))
        except TypeError as error:
            return {"exception": error}
        return {"future": ...}

    def _queue(self, call: monty.AsyncFunctionSnapshot, function: ProgramFunction, arguments: str) -> None:
        """Passing a limit ends the program, which could otherwise catch the error and try for ever."""
        progress = self._progress
        self._waiting_chars += len(arguments)
        if progress.calls >= self._limits.max_calls:
            raise Halted(f"it made more than {self._limits.max_calls:,} calls")
        if self._waiting_chars > MAX_CONTENT_BYTES:
            raise Halted(f"its waiting calls have over {MAX_CONTENT_BYTES:,} characters of arguments")
        progress.waiting[f"{self._parent}-{progress.calls}"] = Waiting(
            future=call.call_id, target=function.target, arguments=arguments
        )
        progress.calls += 1


def _stand_in(name: str) -> object:
    """The interpreter knows an outside function only by its name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _bind(
    name: str, function: ProgramFunction, values: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    if len(values) > len(function.parameters):
        raise TypeError(f"{name}() takes {len(function.parameters)} arguments but {len(values)} were given")
    bound = dict(zip(function.parameters.values(), values, strict=False))
    for keyword, value in keywords.items():
        if (parameter := function.parameters.get(keyword, keyword)) in bound:
            raise TypeError(f"{name}() got multiple values for argument {keyword!r}")
        bound[parameter] = value
    return {key: value for key, value in bound.items() if value is not None or key not in function.optional}


def _encode(name: str, arguments: dict[str, Any]) -> str:
    try:
        return to_json(arguments).decode()
    except ValueError as error:
        raise TypeError(f"the arguments of {name}() must be JSON data: {error}") from None
