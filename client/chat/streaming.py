"""What is streaming now. It is redrawn in place, so a reply that starts again replaces itself."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from rich.console import RenderableType

from ...core.stream import Frame, ReasoningDelta, TextDelta, ToolCallDelta
from ..items import Call, Item, Request, Turn
from .painting import as_overwritten, indented, marked, paint, plain, prose, row

_TAIL_CHARS = 4000
_TAIL_ROWS = 5
_CALLS = 6
_FENCE = re.compile(r"^ *```.*\n", re.MULTILINE)


class Streaming:
    def __init__(self) -> None:
        self._outputs: dict[str, str] = {}
        self._begin(None)

    def add(self, frame: Frame) -> None:
        if frame.kind == "output":
            id = frame.call_id or ""
            self._outputs[id] = (self._outputs.get(id, "") + (frame.text or ""))[-_TAIL_CHARS:]
            return
        if frame.kind != "chunks" or frame.stream != self._reply:
            self._begin(frame.stream)
        for chunk in frame.chunks or ():
            match chunk:
                case TextDelta(text=text):
                    self._text = _tail(self._text + text)
                case ReasoningDelta(text=text):
                    self._reasoning = (self._reasoning + text)[-_TAIL_CHARS:]
                case ToolCallDelta(name=str(name)) if name:
                    self._calling = name

    def settle(self, item: Item) -> None:
        if isinstance(item, Request | Turn):
            self._outputs.clear()
            self._begin(None)
        elif isinstance(item, Call) and item.ended:
            self._outputs.pop(item.id, None)

    @property
    def activity(self) -> str | None:
        if self._calling:
            return f"Preparing {self._calling}"
        return "Writing" if self._text else "Thinking" if self._reasoning else None

    def rows(self, begun: Iterable[Item], width: int) -> list[str]:
        if self._text.strip():
            return ["", *_paint_reply(self._text, width)]
        if self._reasoning.strip():
            return ["", *paint(indented(plain(self._reasoning.strip(), "dim italic")), width)[-_TAIL_ROWS:]]
        running = [item for item in begun if isinstance(item, Call)]
        rows = [line for part in self._calls(running) for line in paint(part, width)]
        return ["", *rows] if rows else []

    def _calls(self, running: Sequence[Call]) -> Iterator[RenderableType]:
        for call in running[:_CALLS]:
            yield marked("○", "yellow", row(call.title))
            if output := as_overwritten(self._outputs.get(call.id, "")).strip("\n"):
                yield indented(*(row(line, "dim") for line in output.split("\n")[-_TAIL_ROWS:]))
        if len(running) > _CALLS:
            yield indented(row(f"… and {len(running) - _CALLS} more", "dim"))

    def _begin(self, reply: str | None) -> None:
        self._reply, self._text, self._reasoning, self._calling = reply, "", "", ""


def _tail(text: str) -> str:
    """About a screenful from the end of some Markdown. A code block that the cut falls in is opened again."""
    if len(text) <= 2 * _TAIL_CHARS:
        return text
    cut = len(text) - _TAIL_CHARS
    cut = text.find("\n", cut, cut + _TAIL_CHARS // 4) + 1 or cut
    fences = _FENCE.findall(text, 0, cut)
    return (fences[-1] if len(fences) % 2 else "") + text[cut:]


@lru_cache(maxsize=1)
def _paint_reply(text: str, width: int) -> list[str]:
    return paint(indented(prose(text)), width)
