"""A resolved preset: all that a session needs to know about its plugins, fixed when it starts."""

from pydantic import JsonValue

from .records import Record
from .tools import ToolSpec


class Entry(Record):
    """One plugin's place in a session, with its config and prompts."""

    id: str
    plugin: str
    config: dict[str, JsonValue] = {}
    """Complete, defaults included, so that a later change of a default does not alter a replay."""
    prompts: dict[str, str] = {}
    """The plugin's prompt templates by name, for the same reason."""
    in_workflow: bool = False
    """It has a deterministic half, without which a run of the session cannot replay."""


class Composition(Record):
    """A session's plugins and tools, as they were fixed when it opened."""

    preset: str
    entries: tuple[Entry, ...]
    """In hook order: the first entry's listener is outermost in a waterfall."""
    tools: tuple[ToolSpec, ...] = ()
    max_parallel_tool_calls: int = 10

    def entry(self, id: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.id == id), None)
