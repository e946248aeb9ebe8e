"""Where compaction cuts the surface, worked out from its outline alone. Sizes are estimated tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...plugin import Node, SessionState, fair_share, tokens_of

MIN_MESSAGE = 100
"""No message is shortened to less, and less is not worth a summary."""
MAX_QUOTES = 4000


@dataclass(frozen=True)
class Cuts:
    state: SessionState
    room: int
    """What the conversation must fit in."""
    keep: int
    """How much of its end is spared from a summary."""
    summary: int
    """The cap on a summary."""

    @property
    def quotes(self) -> int:
        """The cap on the user's own words, quoted beside a summary."""
        return min(self.room // 8, MAX_QUOTES)

    def prunings(self, over: int, to: int) -> dict[int, int]:
        """The messages to shorten and their new sizes, by seq.

        The model has yet to read the newest messages, so those stay whole for as long as they fit.
        """
        nodes, start = self.state.nodes, self._newest()
        sizes = {node.seq: to for node in nodes[1:start] if node.role == "tool" and node.tokens > over}
        newest, allowance = nodes[start:], self._allowance(start)
        if tokens_of(newest) > allowance:
            pliable = [node for node in newest if node.role in ("tool", "user")]
            total = allowance * 3 // 4 - (tokens_of(newest) - tokens_of(pliable))
            cap = max(fair_share([node.tokens for node in pliable], total), MIN_MESSAGE)
            for node in pliable:
                if node.tokens > cap:
                    sizes[node.seq] = min(cap, to) if node.role == "tool" and node.tokens > over else cap
        return sizes

    def oldest(self) -> Sequence[Node]:
        """The nodes to summarise. They end where no call is waiting for its result."""
        nodes, start = self.state.nodes, self._newest()
        keep = min(max(self.keep, tokens_of(nodes[start:])), self._allowance(start))
        cut, kept = len(nodes), 0
        for index in range(len(nodes) - 1, 0, -1):
            if (kept := kept + nodes[index].tokens) > keep:
                break
            if nodes[index].role != "tool":
                cut = index
        return nodes[1:cut]

    def _newest(self) -> int:
        """Where the last reply is. A reply cannot be shortened, so a large one counts as old."""
        nodes = self.state.nodes
        index = next((index for index in range(len(nodes) - 1, 0, -1) if nodes[index].role == "assistant"), 1)
        if index < len(nodes) and nodes[index].role == "assistant" and nodes[index].tokens > self.room // 3:
            index += 1
            while index < len(nodes) and nodes[index].role == "tool":
                index += 1
        return index

    def _allowance(self, start: int) -> int:
        """The room from `start` on, beside a summary and the context that plugins will send again."""
        older, marked = self.state.nodes[1:start], {seq for seq, _ in self.state.marks.values()}
        returning = tokens_of([node for node in older if node.seq in marked])
        return max(self.room - min(tokens_of(older), self.summary + self.quotes + returning), self.room // 3)
