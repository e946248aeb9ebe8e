"""Refuses I/O in a plugin's deterministic half.

Plugins are imported once for all agents, so Temporal's workflow sandbox could not police them.
An audit hook does. Reading the environment raises no audit event, so `os.environ` is watched.
Both wait for `watch_for_io`, since the process may be somebody else's.
"""

import asyncio
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from ..core.errors import PerdureError

_REFUSED = frozenset(
    {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.putenv"}
    | {"os.system", "os.exec", "os.fork", "os.posix_spawn", "os.kill", "subprocess.Popen"}
    | {"socket.__new__", "socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "sqlite3.connect"}
)
_READS_CODE = ("importlib", "_frozen_importlib", "linecache", "pydantic.", "zoneinfo")
"""Modules that open files to load code or fixed data, which is the same on every replay."""

_running: ContextVar[Callable[..., Any] | None] = ContextVar("perdure_plugin_code", default=None)


class WorkflowIOError(PerdureError):
    code = "WORKFLOW_IO"

    def __init__(self, function: Callable[..., Any], what: str) -> None:
        name = getattr(function, "__qualname__", "a plugin")
        super().__init__(
            f"{name} tried I/O ({what}), but it runs in the workflow, which must give the same result on "
            "every replay. Move that code to a function at the top of the plugin's module, marked with "
            "@tool or @implements(effect), and call the effect with `await self.run(effect, request)`."
        )


class StrayCancellation(PerdureError):
    """Stands for a `CancelledError` that is not the end of its task, and that no `except Exception` sees."""

    code = "CANCELLED_ITSELF"

    def __init__(self) -> None:
        super().__init__("a plugin's code raised CancelledError, though nobody had cancelled it")


def invoke_now(function: Callable[..., Any], *arguments: Any) -> Any:
    token = _running.set(function)
    try:
        return function(*arguments)
    except asyncio.CancelledError:
        raise StrayCancellation from None
    finally:
        _running.reset(token)


async def invoke(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call plugin code, which may or may not be a coroutine function."""
    token = _running.set(function)
    try:
        result = function(*arguments, **keywords)
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) is None or task.cancelling():
            raise
        raise StrayCancellation from None
    finally:
        # The collector may close an abandoned coroutine in any context, and that one must stay as it is.
        with suppress(ValueError):
            _running.reset(token)


@cache
def watch_for_io() -> None:
    """Start refusing. This changes the whole process, and cannot be taken back."""
    sys.addaudithook(_audit)
    plain: Any = type(os.environ)

    class Watched(plain):
        def __getitem__(self, key: str) -> str:
            _check_environment_read()
            return super().__getitem__(key)

        def __iter__(self) -> Iterator[str]:
            _check_environment_read()
            return super().__iter__()

    if plain.__module__ == "os":  # A test may have put a plain dict there.
        os.environ.__class__ = Watched  # pyright: ignore[reportAttributeAccessIssue]


def _check_environment_read() -> None:
    """Only the plugin's own package is held to this: libraries look up their settings there."""
    if (function := _running.get()) is None:
        return
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "os", "collections.abc"):
        frame = frame.f_back
    reader = frame.f_globals.get("__name__", "") if frame else ""
    if reader.partition(".")[0] == str(getattr(function, "__module__", None)).partition(".")[0]:
        raise WorkflowIOError(function, "os.environ")


def _audit(event: str, _: tuple[Any, ...]) -> None:
    if event not in _REFUSED or (function := _running.get()) is None:
        return
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(_READS_CODE):
            return
        frame = frame.f_back
    raise WorkflowIOError(function, event)
