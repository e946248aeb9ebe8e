"""Waiting for a terminal to show a pattern, fall quiet or end."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from ....plugin import INVALID_ARGS, Screen, Terminal, ToolContext, ToolError
from ..records import TERMINAL_HELD

QUIET_MS = 1000
WORKING_QUIET_MS = 5000
"""A program that shows no prompt is more likely to be at work than to be waiting."""
MATCH_SECONDS = 5
PAUSE_SECONDS = 0.05
"""Between two looks, so that a flood of output does not keep the worker busy."""


@dataclass(frozen=True)
class Wait:
    pattern: str | None
    quiet_ms: int | None
    timeout_ms: int
    echo: str = ""
    """What was just typed. The pattern is not looked for in it."""

    def __post_init__(self) -> None:
        import regex

        try:
            regex.compile(self.pattern or "")
        except regex.error as error:
            raise ToolError(f"wait_for is not a regular expression: {error}", code=INVALID_ARGS) from None

    async def over(self, ctx: ToolContext, terminal: Terminal) -> tuple[Screen, str, bool]:
        """The screen, why the wait ended, and whether the program seems to be still at work.

        While the user holds the terminal, it waits for them.
        """
        deadline, seen = time.monotonic() + self.timeout_ms / 1000, None
        while True:
            try:
                screen = await terminal.screen(partial(ctx.mask, fresh=True), after=seen, patience=0.2)
            except ToolError as error:
                if error.code != TERMINAL_HELD or time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(0.2)
                continue
            changed, seen = seen is None or screen.version != seen.version, screen
            if screen.exit_code is not None:
                return screen, f"ended with exit code {screen.exit_code}", False
            if changed and self.pattern and await self._matches(self.pattern, screen.news):
                return screen, "running, and the pattern has appeared", not screen.prompting
            if self._is_quiet(screen):
                return screen, "running, and quiet", not screen.prompting
            if time.monotonic() >= deadline:
                missing = "the pattern has not appeared" if self.pattern else "it has not fallen quiet"
                return screen, f"running, and {missing} in {self.timeout_ms:,} ms", True
            await asyncio.sleep(PAUSE_SECONDS)

    def _is_quiet(self, screen: Screen) -> bool:
        if self.pattern and self.quiet_ms is None:
            return False
        usual = QUIET_MS if screen.prompting else WORKING_QUIET_MS
        return screen.quiet * 1000 >= (usual if self.quiet_ms is None else self.quiet_ms)

    async def _matches(self, pattern: str, news: str) -> bool:
        import regex

        # The terminal leaves out the first line's echo.
        for line in filter(None, map(str.strip, self.echo.split("\r")[1:])):
            news = regex.sub(rf"(?m)^.*{regex.escape(line)} *$", "", news, count=1)
        search = partial(regex.search, pattern, news, regex.MULTILINE, timeout=MATCH_SECONDS, concurrent=True)
        try:
            return await asyncio.to_thread(search) is not None
        except TimeoutError:
            message = "wait_for takes too long to match. Use terminal_read with a simpler pattern."
            raise ToolError(message, code=INVALID_ARGS) from None
