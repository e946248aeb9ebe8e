"""What a scripted model can answer."""

import asyncio
import json
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Json = dict[str, Any]
DONE = b"data: [DONE]\n\n"


async def until(condition: Callable[[], object], timeout: float, what: str) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        await asyncio.sleep(0.005)


class Gate:
    """A point in a reply at which the server waits until the test releases it."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.released = threading.Event()
        self.abandoned = threading.Event()
        """Set if the client hung up while it was held."""

    def release(self) -> None:
        self.released.set()

    async def wait(self, timeout: float = 60) -> None:
        """Wait until a reply is held here. Synchronous tests use `reached.wait(timeout)`."""
        await until(self.reached.is_set, timeout, "a reply to reach the gate")


@dataclass(frozen=True)
class Scripted:
    """One HTTP response."""

    parts: tuple[Json | bytes | Gate | float, ...] = ()
    """In order: a dict is an SSE event, bytes go as they are, and a number is a pause in seconds."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})
    hangs_up: bool = False
    """Close the connection after the parts, without ending the response."""

    def after(self, wait: Gate | float) -> "Scripted":
        """The same reply, once a gate is released or some seconds have passed."""
        return replace(self, parts=(wait, *self.parts))


def delta(finish_reason: str | None = None, **fields: Any) -> Json:
    """One Chat Completions chunk, such as `delta(content="Hi")`."""
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def chunks(*parts: Json | bytes | Gate | float, done: bool = True) -> Scripted:
    """A stream of exactly these parts, and `[DONE]`."""
    return Scripted((*parts, DONE) if done else parts)


def raw(body: bytes, *, status: int = 200, content_type: str = "text/event-stream") -> Scripted:
    return Scripted((body,), status, {"Content-Type": content_type})


def say(
    text: str,
    *,
    reasoning: str | None = None,
    usage: tuple[int, int] | Json | None = None,
    finish: str = "stop",
) -> Scripted:
    """A text answer. `usage` is (prompt tokens, completion tokens), or the wire's own object."""
    return calls(text=text, reasoning=reasoning, usage=usage, finish=finish)


def call(name: str, /, **arguments: Any) -> Scripted:
    """One tool call, with a fresh id."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    wire = {"index": 0, "id": f"call_{secrets.token_hex(6)}", "type": "function", "function": function}
    return chunks(delta(tool_calls=[wire]), delta("tool_calls"))


def calls(
    *each: Scripted,
    text: str | None = None,
    reasoning: str | None = None,
    usage: tuple[int, int] | Json | None = None,
    finish: str = "tool_calls",
) -> Scripted:
    """Several calls in one reply: `calls(call("read", path="a"), call("read", path="b"))`."""
    parts = [delta(reasoning_content=reasoning)] if reasoning is not None else []
    parts += [delta(content=text)] if text else []
    parts += [delta(tool_calls=[wire | {"index": index}]) for index, wire in enumerate(_calls_in(each))]
    parts.append(delta(finish))
    if isinstance(usage, tuple):
        usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return chunks(*parts, *([{"choices": [], "usage": usage}] if usage else []))


def hold(gate: Gate, text: str = "", then: Scripted | None = None) -> Scripted:
    """Stream `text`, wait at the gate, and go on with the reply `then`, or just stop."""
    rest = then or say("")
    return replace(rest, parts=(delta(role="assistant", content=text), gate, *rest.parts))


def error(
    status: int, message: str = "scripted failure", *, code: str | None = None, headers: Json | None = None
) -> Scripted:
    body = json.dumps({"error": {"message": message, "code": code}}).encode()
    return Scripted((body,), status, {"Content-Type": "application/json", **(headers or {})})


def hang_up(text: str = "") -> Scripted:
    """Drop the connection after streaming `text`, or with no response at all."""
    return Scripted((delta(content=text),) if text else (), hangs_up=True)


def _calls_in(replies: Iterable[Scripted]) -> list[Json]:
    events = [part for reply in replies for part in reply.parts if isinstance(part, dict)]
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    return [wire for fields in deltas for wire in fields.get("tool_calls", ())]
