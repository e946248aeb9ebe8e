"""How much of a model's window the conversation may take, in estimated tokens."""

from collections.abc import Sequence

from .state import SessionState
from .surface import Node

MIN_ROOM = 400
"""What the conversation is granted even when the system prompt and the tools fill the window."""


def fixed_tokens(state: SessionState) -> int:
    """What compaction cannot touch: the tools and the system prompt."""
    return (state.header.tokens if state.header else 0) + state.nodes[0].tokens


def history_tokens(state: SessionState) -> int:
    """The estimated size of the conversation, without the system prompt."""
    return state.surface_tokens - state.nodes[0].tokens


def room_within(state: SessionState, limit: int) -> int:
    """How much conversation fits in a request that the provider counts as `limit` tokens."""
    estimate = fixed_tokens(state) + history_tokens(state)
    density = min(max(state.context_tokens / estimate, 1), 4)
    return max(int(limit / density) - fixed_tokens(state), MIN_ROOM)


def tokens_of(nodes: Sequence[Node]) -> int:
    """The estimated size of these messages."""
    return sum(node.tokens for node in nodes)
