"""Joining each run of deltas into one chunk, for the live channel and for the stored stream."""

from ...core.stream import Chunk, Finish, ReasoningDelta, TextDelta, ToolCallDelta


class Packed:
    """A shorter stream that assembles into the same blocks. Replay state is left to the message."""

    def __init__(self) -> None:
        self._runs: list[tuple[Chunk, list[str]]] = []

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, chunk: Chunk) -> None:
        match chunk:
            case TextDelta(text=text) | ReasoningDelta(text=text):
                continues = True
            case ToolCallDelta(arguments_delta=text):
                continues = not (chunk.id or chunk.name)
            case _:
                self._runs.append(
                    (chunk.replace(replay_state=None) if isinstance(chunk, Finish) else chunk, [])
                )
                return
        last, parts = self._runs[-1] if self._runs else (None, [])
        if continues and isinstance(last, type(chunk)) and last.index == chunk.index:
            parts.append(text)
        else:
            self._runs.append((chunk, [text]))

    def chunks(self) -> tuple[Chunk, ...]:
        return tuple(_joined(first, parts) if len(parts) > 1 else first for first, parts in self._runs)

    def to_json(self) -> bytes:
        return b"[%b]" % b",".join(chunk.to_json() for chunk in self.chunks())


def _joined(first: Chunk, parts: list[str]) -> Chunk:
    return first.replace(
        **{"arguments_delta" if isinstance(first, ToolCallDelta) else "text": "".join(parts)}
    )
