"""A terminal's screen: pyte, with the parts of xterm that it lacks, and a note of who caused which text."""

import codecs
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import pyte
from pyte.screens import Char, Margins, StaticDefaultDict, wcwidth

KEPT_LINES = 2000
MAX_LINE_CHARS = 4000
"""A longer line is kept as several."""
MAX_SEQUENCE_CHARS = 100_000
ECHOED = "\0"
"""Stands for a character that was drawn in answer to a person's key."""

_ALTERNATE_SCREEN = {47, 1047, 1049}
_APPLICATION_CURSOR = 1 << 5
_SEQUENCE = re.compile(r"(\x1b\[[0-?]*[ -/]*[@-~]|\x1b[P\]_^X][^\x1b\x07]*(?:\x07|\x1b\\))")
_UNFINISHED = re.compile(r"\x1b(\[[0-?]*[ -/]*|[P\]_^X][^\x1b\x07]*\x1b?)?\Z")
_UNDERSTOOD = re.compile(r"\x1b\[([0-9;]*[@-~]|\?[0-9;]*[hlJK])")
"""pyte would print parts of the others."""


class Line(NamedTuple):
    text: str
    drawn: int
    """The number of the last input before it was drawn, or -1 if it only echoes that input."""
    full: bool
    """It reaches the right edge, so the program may have cut it, or gone on in the next line."""


class _Row(StaticDefaultDict[int, Char]):
    drawn = echoes = -1
    wrapped = False


class _Stream(pyte.Stream):
    csi = pyte.Stream.csi | {
        **{"S": "scroll_up", "T": "scroll_down", "b": "repeat", "`": "cursor_to_column"},
        **{"s": "save_cursor", "u": "restore_cursor"},
    }


class Emulator(pyte.Screen):
    """A character's `blink` says that it echoes a person's key."""

    buffer: Any

    def __init__(self, rows: int, columns: int, answer: Callable[[str], None]) -> None:
        super().__init__(columns, rows)
        self.buffer = self._blank()
        self.inputs = 0
        self.private_lines = 0
        """For how many more lines what is drawn counts as the echo of a person's keys."""
        self._answer, self._last, self._drawing = answer, " ", False
        self._history: deque[Line] = deque(maxlen=KEPT_LINES)
        self._leaving: list[_Row] = []
        """The rows of a wrapped line, while only some have scrolled off."""
        self._main: Any = None
        self._stream, self._unread = _Stream(self), ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, data: bytes) -> None:
        text, self._unread = self._unread + self._decoder.decode(data), ""
        if (unfinished := _UNFINISHED.search(text)) and len(unfinished[0]) < MAX_SEQUENCE_CHARS:
            text, self._unread = text[: unfinished.start()], unfinished[0]
        for index, piece in enumerate(_SEQUENCE.split(text)):
            if index % 2 == 0 or _UNDERSTOOD.fullmatch(piece):
                # As for a sequence with more numbers than pyte expects. A terminal ignores nonsense.
                with suppress(Exception):
                    self._stream.feed(piece)

    def note_input(self, keys: str) -> None:
        self.inputs += 1
        if "\r" in keys and not self.full_screen:
            self.buffer[self.cursor.y].echoes = self.inputs

    def spelled(self, keys: str) -> str:
        """Arrow keys, Home and End as the program has asked to get them."""
        return re.sub(r"\x1b[\[O]([A-DHF])", "\x1bO\\1" if self._wants_letters else "\x1b[\\1", keys)

    @property
    def full_screen(self) -> bool:
        return self._main is not None

    @property
    def prompt(self) -> str:
        row = self.buffer[self.cursor.y]
        return "".join(row[x].data for x in range(self.cursor.x))

    def above(self) -> list[Line]:
        lines = [] if self.full_screen else [*self._history]
        if len(lines) == KEPT_LINES:
            lines[0] = Line("[Earlier lines were not kept.]", lines[0].drawn, False)
        return lines

    def shown(self) -> Iterator[Line]:
        rows = [] if self.full_screen else [*self._leaving]
        for y in range(self.lines):
            rows.append(self.buffer[y])
            if not (self._runs_on(rows) and y + 1 < self.lines):
                yield self._line(rows, self.cursor.x if y == self.cursor.y else 0)
                rows = []

    def styled(self) -> list[list[tuple[str, str]]]:
        rows = ([self.buffer[y][x] for x in range(self.columns)] for y in range(self.lines))
        return [
            [("".join(cell.data for cell in cells), style) for style, cells in groupby(row, _style)]
            for row in rows
        ]

    def draw(self, data: str) -> None:
        if not (data.isascii() and data.isprintable()):
            # pyte drops all that follows a character of no width, such as the one that ends some emoji.
            data = "".join(each for each in data if wcwidth(each) > 0 or unicodedata.combining(each))
        attributes = self.cursor.attrs
        self.cursor.attrs, self._drawing = attributes._replace(blink=self.private_lines > 0), True
        try:
            super().draw(data)
        finally:
            self.cursor.attrs, self._drawing = attributes, False
        self.buffer[self.cursor.y].drawn, self._last = self.inputs, data[-1:]

    def repeat(self, count: int = 1) -> None:
        self.draw(self._last * (count or 1))

    def linefeed(self) -> None:
        if self._drawing:
            row = self.buffer[self.cursor.y]
            row.wrapped, row.drawn = True, self.inputs
        elif self.private_lines:
            self.private_lines -= 1
        super().linefeed()

    def index(self) -> None:
        top, bottom = self._region
        if top == 0 and self.cursor.y == bottom and not self.full_screen:
            self._leaving.append(self.buffer[0])
            if not self._runs_on(self._leaving):
                self._history.append(self._line(self._leaving))
                self._leaving = []
        super().index()

    def scroll_up(self, count: int = 1) -> None:
        self._repeat_at(self._region.bottom, self.index, count)

    def scroll_down(self, count: int = 1) -> None:
        self._repeat_at(self._region.top, self.reverse_index, count)

    def delete_lines(self, count: int | None = None) -> None:
        for y in range(self.lines):
            self.buffer[y]  # pyte would not move up a row that nothing was drawn on.
        super().delete_lines(count)

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        self.buffer[self.cursor.y].wrapped &= how == 1 or self.cursor.x == self.columns
        super().erase_in_line(how)

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        if how == 3:  # It is meant for the lines that have scrolled off, which are kept.
            return
        super().erase_in_display(how)
        erased = {0: range(self.cursor.y + 1, self.lines), 1: range(self.cursor.y)}.get(
            how, range(self.lines)
        )
        for y in erased:
            self.buffer.pop(y, None)

    def select_graphic_rendition(self, *attrs: int) -> None:
        super().select_graphic_rendition(*attrs)
        self.cursor.attrs = self.cursor.attrs._replace(blink=False)

    def save_cursor(self, *_: int) -> None:
        self.savepoints.clear()
        super().save_cursor()

    def restore_cursor(self, *_: int) -> None:
        saved = [*self.savepoints]
        super().restore_cursor()
        self.savepoints = saved

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE_SCREEN.intersection(modes) and not self.full_screen:
            self._main, self.buffer = (self.buffer, self.cursor.x, self.cursor.y), self._blank()
        super().set_mode(*modes, **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE_SCREEN.intersection(modes) and self.full_screen:
            (self.buffer, self.cursor.x, self.cursor.y), self._main = self._main, None
        super().reset_mode(*modes, **kwargs)

    def reset(self) -> None:
        self._main = None
        super().reset()

    def resize(self, lines: int | None = None, columns: int | None = None) -> None:
        """The size stays, since a narrower screen would cut secrets into parts that no mask knows."""

    def write_process_input(self, data: str) -> None:
        self._answer(data)

    @property
    def _wants_letters(self) -> bool:
        return _APPLICATION_CURSOR in self.mode

    @property
    def _region(self) -> Margins:
        return self.margins or Margins(0, self.lines - 1)

    def _blank(self) -> defaultdict[int, _Row]:
        return defaultdict(lambda: _Row(self.default_char))

    def _repeat_at(self, y: int, scroll: Callable[[], None], count: int) -> None:
        y, self.cursor.y = self.cursor.y, y
        for _ in range(min(count or 1, self.lines)):
            scroll()
        self.cursor.y = y

    def _runs_on(self, rows: list[_Row]) -> bool:
        return rows[-1].wrapped and len(rows) * self.columns < MAX_LINE_CHARS

    def _line(self, rows: list[_Row], cursor: int = 0) -> Line:
        """Spaces at its end count up to the cursor, as those of a prompt do."""
        *whole, last = (
            "".join(ECHOED if row[x].blink else row[x].data for x in range(self._width(row))) for row in rows
        )
        text = "".join(whole) + last.rstrip(" ").ljust(cursor if last.isascii() else min(cursor, len(last)))
        drawn = max(row.drawn for row in rows)
        echo = any(row.echoes == drawn for row in rows)
        return Line(text, -1 if echo else drawn, rows[-1][self.columns - 1].data != " ")

    def _width(self, row: _Row) -> int:
        return self.columns if row.wrapped else min(max(row, default=-1) + 1, self.columns)


def _style(cell: Char) -> str:
    marks = {"bold": cell.bold, "italic": cell.italics, "underline": cell.underscore, "reverse": cell.reverse}
    colors = (f"{place}:{name}" for place, name in (("fg", cell.fg), ("bg", cell.bg)) if name != "default")
    return " ".join([*(mark for mark, on in marks.items() if on), *colors])
