"""Keeps one terminal: its device, its screen, and whose turn it is.

It is a supervised command, outside the sandbox, that starts the confined program. It reads that as JSON on
standard input, and then answers on the socket in its working folder: a line of JSON each way. The screen is
only in memory, so the echo of a password never reaches the disk.
"""

import asyncio
import json
import os
import re
import sys
import termios
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .emulator import Emulator
from .keyboard import Keyboard, prints

SOCKET = "socket"
MAX_REQUEST_BYTES = 1024 * 1024
MAX_UNREAD_BYTES = 256 * 1024
MAX_COOKED_LINE_BYTES = 4095 if sys.platform == "linux" else 1023
"""The kernel drops the rest of a line, unless the program reads key by key."""
PAUSE_SECONDS = 0.03
"""Between two keys, so that Escape is not taken for the start of another key, nor Enter for pasted text."""
SHORTEST_HIDDEN = 4
_LOCAL_MODES = 3


class Refusal(Exception):
    """A code and a message."""


class Host:
    def __init__(self, rows: int, columns: int, session: Path) -> None:
        # The program's end stays open here too, so that reading never fails.
        self._device, self._theirs = os.openpty()
        termios.tcsetwinsize(self._theirs, (rows, columns))
        os.set_blocking(self._device, False)
        self._session, self._loop = session, asyncio.get_running_loop()
        self._emulator, self._keyboard = Emulator(rows, columns, self._answer_query), Keyboard()
        self._unsent, self._typing, self._typed_keys = bytearray(), asyncio.Lock(), set[str]()
        self._version, self._changed, self._changed_at = 0, asyncio.Event(), time.monotonic()
        self._exit_code: int | None = None
        self._holder: str | None = None
        self._holders: dict[str, str] = {}
        self._pressed, self._news, self._hidden = 0, False, set[str]()

    async def run(self, argv: list[str], cwd: str, env: dict[str, str]) -> None:
        self._loop.add_reader(self._device, self._read)
        streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        try:
            program = await asyncio.create_subprocess_exec(
                *argv, cwd=cwd, env=env, start_new_session=True, **streams
            )
            code = await program.wait()
        except OSError as error:
            self._emulator.feed(os.fsencode(f"could not run {argv[0]}: {error}"))
            code = 127
        for _ in range(32):  # More than the device holds. What it left in the background may print for ever.
            self._read()
        self._exit_code = code if code >= 0 else 128 - code
        self._change()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError):  # The worker has died.
            name, arguments = json.loads(await reader.readline())
            try:
                reply = {"result": await getattr(self, name)(**arguments)}
            except Refusal as refusal:
                reply = {"refusal": refusal.args}
            except Exception as error:  # With no answer, the worker would ask for ever.
                reply = {"refusal": ("UNKNOWN", f"the terminal failed: {error}")}
            writer.write(json.dumps(reply).encode())
            await writer.drain()
        writer.close()

    async def type(self, key: str, parts: list[str]) -> None:
        async with self._typing:
            if key in self._typed_keys:
                return
            self._require_turn(None)
            self._require_room(keys := "".join(parts))
            self._typed_keys.add(key)
            self._emulator.private_lines = 0
            self._emulator.note_input(keys)
            for index, part in enumerate(parts):
                await asyncio.sleep(PAUSE_SECONDS if index else 0)
                self._write(self._emulator.spelled(part))
                self._change()

    async def screen(self, after: int, patience: float) -> dict[str, Any]:
        await self._await_change(after, patience)
        self._require_turn(None)
        emulator, state = self._emulator, self._state() | {"quiet": time.monotonic() - self._changed_at}
        if after == self._version:
            return state
        return state | {
            "above": emulator.above(),
            "lines": [*emulator.shown()],
            "inputs": emulator.inputs,
            "full_screen": emulator.full_screen,
            "hidden": [*self._hidden],
        }

    async def hold(self, holder: str) -> str:
        async with self._typing:
            if holder not in self._holders:
                self._holders[holder] = os.urandom(32).hex()
                self._holder, self._pressed, self._news = holder, 0, self._news and self._holder is not None
                self._change()
        self._require_turn(holder)
        return self._holders[holder]

    async def picture(self, holder: str, after: int, patience: float) -> dict[str, Any]:
        await self._await_change(after, patience)
        self._require_turn(holder)
        return self._state() | {"rows": self._emulator.styled(), "pressed": self._pressed}

    async def press(self, holder: str, offset: int, keys: str) -> None:
        self._require_turn(holder)
        if offset > self._pressed or len(self._unsent) > MAX_UNREAD_BYTES:
            return
        if keys := keys[self._pressed - offset :]:
            emulator, silent = self._emulator, self._modes == termios.ICANON
            # First, so that the program cannot print or save a password before it is masked.
            self._hide(self._keyboard.follow(keys, emulator.prompt, silent=silent))
            if prints(keys):
                emulator.private_lines = max(keys.count("\r") + keys.count("\n"), 1)
            emulator.note_input(keys)
            self._write(emulator.spelled(keys))
            self._pressed, self._news = self._pressed + len(keys), True
            self._change()

    async def release(self, holder: str) -> bool:
        if holder == self._holder:
            self._holder = None
            self._change()
            self._hide(self._keyboard.finish())
        return self._news and self._holder is None

    def _hide(self, lines: Iterable[tuple[str, bool]]) -> None:
        for line, secret in lines:
            from ..typed_secrets import keep_typed  # It loads slowly, and most terminals never need it.

            if secret or len(line) >= SHORTEST_HIDDEN:
                self._hidden.add(line)
            keep_typed(self._session, line, secret=secret)

    def _require_turn(self, holder: str | None) -> None:
        if holder != self._holder:
            self._news |= holder is None
            raise Refusal("TERMINAL_HELD", "it was handed on" if holder else "the user holds this terminal")

    def _require_room(self, keys: str) -> None:
        longest = max(map(len, re.split(b"[\r\n]", keys.encode())))
        if self._exit_code is not None:
            raise Refusal("TERMINAL_ENDED", "its program has ended")
        if self._modes & termios.ICANON and longest > MAX_COOKED_LINE_BYTES:
            raise Refusal("TOO_LARGE", f"this program takes lines of at most {MAX_COOKED_LINE_BYTES:,} bytes")
        if len(self._unsent) > MAX_UNREAD_BYTES:
            raise Refusal("TOO_LARGE", "the program has yet to read what was typed before")

    @property
    def _modes(self) -> int:
        return termios.tcgetattr(self._device)[_LOCAL_MODES] & (termios.ICANON | termios.ECHO)

    def _state(self) -> dict[str, Any]:
        cursor = self._emulator.cursor
        return {"version": self._version, "cursor": (cursor.y, cursor.x), "exit_code": self._exit_code}

    def _read(self) -> None:
        with suppress(OSError):
            self._emulator.feed(os.read(self._device, 4096))
            self._change()

    def _answer_query(self, answer: str) -> None:
        if len(self._unsent) <= MAX_UNREAD_BYTES:
            self._write(answer)

    def _write(self, keys: str = "") -> None:
        self._unsent += keys.encode(errors="replace")
        with suppress(BlockingIOError):
            del self._unsent[: os.write(self._device, self._unsent[:1024])]
        if self._unsent:
            self._loop.add_writer(self._device, self._write)
        else:
            self._loop.remove_writer(self._device)

    def _change(self) -> None:
        self._changed.set()
        self._version, self._changed, self._changed_at = self._version + 1, asyncio.Event(), time.monotonic()

    async def _await_change(self, after: int, patience: float) -> None:
        if after == self._version:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), patience)


async def main() -> None:
    order = json.load(sys.stdin)
    host = Host(order["rows"], order["columns"], Path(order["session"]))
    server = await asyncio.start_unix_server(host.serve, SOCKET, limit=MAX_REQUEST_BYTES)
    await host.run(order["argv"], order["cwd"], order["env"])
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
