"""Assembling the system prompt, the tool list and the runtime context."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..core.errors import PerdureError
from ..core.messages import Message, Source
from ..core.records import digest_of
from ..core.requests import ToolSchema
from ..core.state import SessionState
from .guard import invoke_now
from .hooks import Undo, register
from .route import Route
from .toolbox import Toolbox

RUNTIME_CONTEXT = "runtime-context"
Writes = Callable[[], str | None]


class Verbatim(str):
    """A section's text that is no template, so that `{{...}}` in it stays as it is."""


@dataclass(frozen=True)
class Assembly:
    system: str
    tools: tuple[ToolSchema, ...]


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill in each `{{name}}`. The values are never read as templates themselves."""

    def fill(match: re.Match[str]) -> str:
        if match[1] not in values:
            raise PerdureError(f"a prompt uses the unknown variable {match[0]}")
        return str(values[match[1]])

    return re.sub(r"\{\{(\w+)\}\}", fill, template).strip()


def marked(name: str, text: str, *, kind: str = "plugin") -> Source:
    """A source by which `state.mark_of(name)` tells whether this text is still on the surface."""
    return Source(kind=kind, name=name, mark=digest_of(text.encode())[:16])


class PromptParts:
    def __init__(self, state: SessionState, route: Route, tools: Toolbox) -> None:
        self._state, self._route, self._tools = state, route, tools
        self._sections: list[tuple[int, Writes]] = []
        self._facts: list[Writes] = []

    def add_section(self, order: int, write: Writes) -> Undo:
        """Add to the system prompt. A change there costs the provider's cache, so keep it steady."""
        return register(self._sections, (order, write))

    def add_fact(self, write: Writes) -> Undo:
        """Add to the runtime context, which is sent again whenever it changes."""
        return register(self._facts, write)

    async def assemble(self) -> Assembly:
        values = {"cwd": self._state.session.cwd, "model": (await self._route.proposal()).model}
        texts = [invoke_now(write) for _, write in sorted(self._sections, key=lambda section: section[0])]
        parts = [text if isinstance(text, Verbatim) else render(text, values) for text in texts if text]
        return Assembly("\n\n".join(parts), self._tools.schemas())

    def runtime_context(self) -> list[Message]:
        """A message with the facts, unless the model has them already."""
        facts = [text for write in self._facts if (text := invoke_now(write))]
        shown = self._state.mark_of(RUNTIME_CONTEXT)
        body = "\n".join(facts) if facts else "The earlier runtime context no longer applies."
        text = f"<runtime-context>\n{body}\n</runtime-context>"
        source = marked(RUNTIME_CONTEXT, text, kind="loop")
        if source.mark == shown or (not facts and shown is None):
            return []
        return [Message.of(text, source=source)]
