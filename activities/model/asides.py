"""A request outside the conversation, such as for a summary: what it is shown, and its cap."""

from collections.abc import Sequence

from ...core.activity_types import Aside
from ...core.errors import PerdureError
from ...core.messages import Reasoning, estimate_tokens
from ...core.requests import CallConfig, Header, Reply
from ...core.room import room_within, tokens_of
from ...core.state import SessionState
from ..views import Shown
from .routes import Route

THINKING_TOKENS = 8192
BRIEF_THINKING_TOKENS = 1024
LARGEST_CAP = 32_768
"""For a model whose own limit is not known."""


def shown_to(aside: Aside, surface: Sequence[Shown]) -> list[Shown]:
    if aside.through_seq is None:
        return []
    # A replacement has a later seq than the nodes after it, so the cut is by position.
    for place, shown in enumerate(surface, 1):
        if shown.event.seq == aside.through_seq:
            return list(surface[:place])
    raise PerdureError(f"Event {aside.through_seq} is not on the surface.", code="INVALID_REQUEST")


def spare_tokens(aside: Aside, state: SessionState, shown: int) -> int | None:
    """What the window leaves for the reply, with a margin for the estimate's error."""
    if (window := state.context_window) is None:
        return None
    return (
        room_within(state, window * 9 // 10)
        - tokens_of(state.nodes[1:shown])
        - estimate_tokens(aside.instruction)
    )


def configs_for(
    aside: Aside, header: Header, route: Route, surface: Sequence[Shown], spare: int | None
) -> list[CallConfig]:
    """The config to ask with, and the one to try if its cap leaves no text. Thinking counts toward a cap."""
    config = header.config
    if aside.through_seq is None:
        # Some models always think, and some refuse to be told about thinking at all.
        brief = config.replace(reasoning_effort="off", max_tokens=aside.max_tokens or config.max_tokens)
        cap = min((aside.max_tokens or 0) + BRIEF_THINKING_TOKENS, config.max_tokens or LARGEST_CAP)
        return [brief, config.replace(reasoning_effort=None, max_tokens=cap)]
    if aside.max_tokens is None:
        return [config]
    chosen = None if "max_tokens" in (header.adapter_defaults or ()) else config.max_tokens
    limit = chosen or route.settings.max_tokens or LARGEST_CAP
    text = min(aside.max_tokens, config.max_tokens or limit)
    most = max(text, limit if spare is None else min(limit, spare))
    first = min(text + _thinking_tokens(config, surface), most)
    second = min(max(first * 3, text + THINKING_TOKENS), most)
    asked = config.replace(max_tokens=first)
    return [
        asked,
        asked.replace(max_tokens=second) if second > first else asked.replace(reasoning_effort="off"),
    ]


def wants_another(aside: Aside, reply: Reply) -> bool:
    """Whether the second of `configs_for` may do better."""
    refused = reply.failure is not None and reply.failure.code == "INVALID_REQUEST" and not reply.fatal
    thought_only = reply.finish == "max-tokens" and not reply.message.text.strip()
    return thought_only or (refused and aside.through_seq is None)


def _thinking_tokens(config: CallConfig, surface: Sequence[Shown]) -> int:
    effort = config.reasoning_effort
    if effort is None:
        thinks = any(isinstance(block, Reasoning) for shown in surface for block in shown.message.content)
        return THINKING_TOKENS if thinks else 0
    return 0 if effort in ("off", "none") else int(effort) if effort.isdecimal() else THINKING_TOKENS
