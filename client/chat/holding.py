"""One of the agent's terminals, on the whole of the user's.

The screen is drawn from text and styles, so nothing that the program prints can command the user's terminal.
"""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import ANSI_COLOR_NAMES
from prompt_toolkit.utils import get_cwidth

from ...core.errors import TooLarge
from ..agents import AgentClient

if TYPE_CHECKING:
    from ...plugins.terminals.link import View
    from ..attachment import Attachment

_HAND_BACK = Keys.ControlSquareClose
_NOT_KEYS = {Keys.CPRResponse, Keys.Vt100MouseEvent, Keys.SIGINT, Keys.Ignore, _HAND_BACK}
_COLORS = {"brown": "yellow", "brightbrown": "brightyellow", "white": "gray", "brightwhite": "white"}


async def hold(client: AgentClient, id: str, terminal: str | None) -> str:
    """Until the user hands it back. Returns a line that says how it ended."""
    async with client.attach(id, terminal) as attachment:
        await _Holding(attachment).run()
    return f"You no longer hold {attachment.terminal}: {attachment.ended or 'it goes back within a minute'}."


class _Holding:
    def __init__(self, attachment: "Attachment") -> None:
        self._attachment, self._trouble = attachment, ""
        self._view: View | None = None
        keys = KeyBindings()
        keys.add(_HAND_BACK, eager=True)(lambda _: self._leave())
        for key in set(Keys) - _NOT_KEYS - {Keys.Any}:
            keys.add(key, eager=True)(self._press)
        keys.add(Keys.Any)(self._press)
        screen = FormattedTextControl(self._fragments, focusable=True, get_cursor_position=self._cursor)
        bar = Window(FormattedTextControl(self._bar), height=1, style="reverse")
        self._app = Application[None](
            Layout(HSplit([Window(screen), bar])), key_bindings=keys, full_screen=True
        )
        self._app.ttimeoutlen = 0.05
        if isinstance(self._app.output, Vt100_Output):
            self._app.output.enable_cpr = False

    async def run(self) -> None:
        await self._app.run_async(pre_run=self._begin)

    def _begin(self) -> None:
        async def follow() -> None:
            async for view in self._attachment.views():
                self._view = view
                self._app.invalidate()
            self._leave()

        self._app.create_background_task(follow())

    def _leave(self) -> None:
        if not self._app.is_done:
            self._app.exit()

    def _press(self, event: KeyPressEvent) -> None:
        pasted = event.key_sequence[0].key == Keys.BracketedPaste
        try:
            self._attachment.press(re.sub(r"\r?\n", "\r", event.data) if pasted else event.data)
            self._trouble = ""
        except TooLarge as error:
            self._trouble = f"Not typed: {error}. "

    def _bar(self) -> str:
        state = "is yours. The agent does not see what you type" if self._view else "is on its way"
        return f" {self._trouble}Ctrl-] hands it back. {self._attachment.terminal} {state}."

    def _fragments(self) -> StyleAndTextTuples:
        rows = self._view.rows if self._view else ()
        return [
            part for row in rows for part in (*((_style(style), text) for text, style in row), ("", "\n"))
        ]

    def _cursor(self) -> Point:
        """A smaller window scrolls to keep it in sight."""
        if (view := self._view) is None:
            return Point(0, 0)
        y, column = view.cursor
        text, x = "".join(text for text, _ in view.rows[y]), 0
        with suppress(IndexError):
            while (column := column - get_cwidth(text[x])) >= 0:
                x += 1
        return Point(x, y)


def _style(words: str) -> str:
    parts = []
    for word in words.split():
        place, _, color = word.partition(":")
        if word in ("bold", "italic", "underline", "reverse"):
            parts.append(word)
        elif (named := f"ansi{_COLORS.get(color, color)}") in ANSI_COLOR_NAMES:
            parts.append(f"{place}:{named}")
        elif re.fullmatch(r"[0-9a-f]{6}", color):
            parts.append(f"{place}:#{color}")
    return " ".join(parts)
