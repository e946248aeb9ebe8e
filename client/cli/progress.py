"""What `run` shows on stderr: a line for each thing done and, on a terminal, the text as it streams."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from ...core import events as ev
from ...core.records import one_line
from ...core.stream import Frame, ReasoningDelta, TextDelta, ToolCallDelta
from ...store.base import Rewind
from ..display import Display
from ..follow import Stalled, Update
from ..items import Asked, Call, Discarded, Item, Notice, Reply, Request, Said, Slash, text_in
from .lines import lines_of, with_offer
from .terminal import note, printable

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_TAIL_CHARS = 2000
_TAIL_LINES = 6


class Progress:
    def __init__(self, id: str) -> None:
        self._id = id
        self.greeting: str | None = None
        """Shown before anything else, so that a session that fails to start is never announced."""
        self._tail = ""
        self._live: Live | None = None
        self._hidden = 0

    @cached_property
    def _display(self) -> Display:
        return Display()

    def show(self, update: Update) -> None:
        if self.greeting:
            greeting, self.greeting = self.greeting, None
            self.line(greeting, "dim")
        match update:
            case Frame():
                self._stream(update)
            case ev.Event():
                for item in self._display.take(update):
                    self._item(item)
            case Stalled(reason=reason):
                self.line(f"Waiting: {reason}" if reason else "Going on.", "yellow")
            case Rewind(seq=seq):
                self._display.rewind(seq)
                self.line(f"The run was reset, and goes on from event {seq}.", "yellow")
        self._draw()

    def line(self, text: str, color: str | None = None) -> None:
        self.hide()
        note(text, color=color)

    def hide(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    @contextmanager
    def hidden(self) -> Generator[None]:
        self.hide()
        self._hidden += 1
        try:
            yield
        finally:
            self._hidden -= 1

    def _item(self, item: Item) -> None:
        """The task, its questions, its answer and its end are `run`'s to show."""
        if isinstance(item, Request | Call) and item.ended:
            self._tail = ""
        match item:
            case Reply(final=False) if text := text_in(item.content):
                self.line(text)
            case Call(ended=None):
                self.line(lines_of(item) or "", "dim" if item.inner else "cyan")
            case Call(failure=str(failure)):
                self.line(
                    f"  {item.name} failed ({failure}): {one_line(text_in(item.content), 200)}", "yellow"
                )
            case Said(by="agent"):
                self.line(one_line(lines_of(item) or "", 300), "dim")
            case Discarded():
                self.line(with_offer(self._id, item), "yellow")
            case Notice(minor=False) | Slash() | Asked(answer=str()) if text := lines_of(item):
                self.line(text, "yellow" if item.tone else "dim")

    def _stream(self, frame: Frame) -> None:
        tail = "" if frame.kind == "start" else self._tail + (frame.text or "")
        for chunk in frame.chunks or ():
            if isinstance(chunk, TextDelta | ReasoningDelta):
                tail += chunk.text
            elif isinstance(chunk, ToolCallDelta) and chunk.name:
                tail += f"\n> {chunk.name}"
        self._tail = tail[-_TAIL_CHARS:]

    def _draw(self) -> None:
        if self._live or self._hidden or not sys.stderr.isatty():
            return
        from rich.console import Console, Group
        from rich.live import Live
        from rich.spinner import Spinner

        console, spinner = Console(stderr=True, markup=False, highlight=False), Spinner("dots", style="dim")
        self._live = Live(
            console=console,
            get_renderable=lambda: Group(*self._last_lines(console.width), spinner),
            transient=True,
            refresh_per_second=12,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def _last_lines(self, width: int) -> "list[Text]":
        from rich.cells import chop_cells
        from rich.text import Text

        lines = printable(self._tail).strip().expandtabs(4).splitlines()[-_TAIL_LINES:]
        rows = [row for line in lines for row in chop_cells(line, max(width - 1, 2))]
        return [Text(row, style="dim") for row in rows[-_TAIL_LINES:]]
