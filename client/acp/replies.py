"""A reply as it streams. An editor cannot take text back, so it is sent only what it does not have yet."""

from collections.abc import Iterator

from acp import schema

from ...core.messages import Block, Reasoning, text_of
from ...core.stream import Frame, ReasoningDelta, TextDelta
from .markdown import block

AGAIN = "\n\n(That was cut off. The model starts again.)\n\n"

Chunk = schema.AgentMessageChunk | schema.AgentThoughtChunk


class _Strand:
    """The text or the thought of one step, over all its attempts."""

    def __init__(self, kind: type[Chunk]) -> None:
        self._kind = kind
        self._sent: list[str] = []
        self._begun = False
        self._earlier = ""
        self._repeated = 0
        """How much of what `_earlier` attempts sent the present one has said again."""

    def restart(self) -> None:
        self._earlier, self._repeated, self._begun = "".join(self._sent), 0, False

    def add(self, text: str) -> Iterator[Chunk]:
        text = text if self._begun else text.lstrip()
        self._begun |= bool(text)
        known = self._earlier[self._repeated : self._repeated + len(text)]
        if text.startswith(known):
            self._repeated += len(known)
            if new := text[len(known) :]:
                self._sent.append(new)
                yield self._kind(content=block(new))
        else:
            whole = self._earlier[: self._repeated] + text
            self._sent, self._earlier, self._repeated = [whole], "", 0
            yield self._kind(content=block(AGAIN + whole))


class Streamed:
    """One step's reply."""

    def __init__(self) -> None:
        self._stream: str | None = None
        self._thought, self._text = _Strand(schema.AgentThoughtChunk), _Strand(schema.AgentMessageChunk)

    def add(self, frame: Frame) -> Iterator[Chunk]:
        if frame.kind == "start" or frame.stream != self._stream:
            self._restart(frame.stream)
        for chunk in frame.chunks or ():
            if isinstance(chunk, TextDelta | ReasoningDelta):
                yield from (self._text if isinstance(chunk, TextDelta) else self._thought).add(chunk.text)

    def finish(self, content: tuple[Block, ...]) -> Iterator[Chunk]:
        """What the logged reply has beyond its frames."""
        self._restart(None)
        yield from self._thought.add("".join(part.text for part in content if isinstance(part, Reasoning)))
        yield from self._text.add(text_of(content))

    def _restart(self, stream: str | None) -> None:
        self._stream = stream
        self._thought.restart()
        self._text.restart()
