"""Whether a request has room in the model's window, decided before it is sent."""

from dataclasses import dataclass
from typing import Self

from ...core.state import SessionState
from .failures import model_error
from .routes import Route

SAFE_SHARE = 0.9
"""Of the window of a server that cuts in silence. The rest allows for an estimate that is too low."""

_HOW_TO_ENLARGE = {
    "ollama": "Give a larger --context-window, which Perdure passes on to Ollama",
    "local": "Use a model with a larger window",
}


@dataclass(frozen=True)
class Size:
    """Estimates, in tokens."""

    fixed: int
    """The system prompt and the tools, which no compaction shrinks."""
    whole: int
    preset: str

    @classmethod
    def of(cls, state: SessionState) -> Self:
        prompt = sum(node.tokens for node in state.nodes[:1] if node.role == "system")
        tools = state.header.tokens if state.header else 0
        return cls(prompt + tools, state.context_tokens, state.composition.preset)


def check_room(route: Route, size: Size, *, aside: bool) -> None:
    """A summary's request holds only a part of the conversation, which was chosen to fit."""
    if (window := route.settings.context_window) is None:
        return
    if size.fixed >= window:
        enlarge = _HOW_TO_ENLARGE.get(route.settings.protocol, "Serve the model with a larger window")
        smaller = "" if size.preset == "small" else ", or start a session with --preset small"
        raise model_error(
            "WINDOW_TOO_SMALL",
            f"The prompt and tools take about {size.fixed:,} tokens, and the model's window is {window:,}. "
            f"{enlarge}{smaller}.",
        )
    if route.may_cut and not aside and size.whole > window * SAFE_SHARE:
        raise model_error(
            "CONTEXT_WINDOW_EXCEEDED",
            f"The conversation has about {size.whole:,} tokens. It was not sent, because this server drops "
            f"what does not fit its window of {window:,} without saying so.",
        )
