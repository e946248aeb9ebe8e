"""The tools that one agent has."""

from collections.abc import Callable

from ..core.errors import PerdureError
from ..core.requests import ToolSchema
from ..core.tools import ToolSpec
from .call import Offered
from .hooks import Undo, register


class Toolbox:
    def __init__(self) -> None:
        self._tools: dict[str, Offered] = {}
        self._filters: list[Callable[[ToolSpec], bool]] = []
        self._deferrals: list[Callable[[ToolSpec], bool]] = []
        self._needs: list[Callable[[ToolSpec], bool]] = []

    def add(self, tool: Offered) -> Undo:
        name = tool.spec.name
        if name in self._tools:
            raise PerdureError(f"there is already a tool named {name!r}")
        self._tools[name] = tool

        def undo() -> None:
            if self._tools.get(name) is tool:
                del self._tools[name]

        return undo

    def remove(self, name: str) -> None:
        self._tools.pop(name, None)

    def show_only(self, shown: Callable[[ToolSpec], bool]) -> Undo:
        """Keep the other tools from the model. Programs that it runs can still call them."""
        return register(self._filters, shown)

    def defer(self, deferred: Callable[[ToolSpec], bool]) -> Undo:
        """Leave these tools out of requests. The model can still call them."""
        return register(self._deferrals, deferred)

    def need(self, needed: Callable[[ToolSpec], bool]) -> Undo:
        """Keep these tools from being deferred, as when a plugin is about to tell the model to use them."""
        return register(self._needs, needed)

    def is_deferred(self, spec: ToolSpec) -> bool:
        return any(each(spec) for each in self._deferrals) and not any(each(spec) for each in self._needs)

    def get(self, name: str, *, nested: bool = False) -> Offered | None:
        tool = self._tools.get(name)
        return tool if tool and (nested or self._shown(tool.spec)) else None

    def specs(self) -> list[ToolSpec]:
        """Every tool, by name, so that the order of registration cannot matter."""
        return [self._tools[name].spec for name in sorted(self._tools)]

    def names(self) -> list[str]:
        """Of the tools that the model can call."""
        return [spec.name for spec in self.specs() if self._shown(spec)]

    def schemas(self) -> tuple[ToolSchema, ...]:
        shown = (self._tools[name] for name in self.names())
        return tuple(tool.schema for tool in shown if not self.is_deferred(tool.spec))

    def _shown(self, spec: ToolSpec) -> bool:
        return not self._filters or all(shown(spec) for shown in self._filters)
