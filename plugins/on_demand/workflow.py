"""Keeps the prompt small: the model sees only the names of rare tools, until it loads or calls one."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from ...plugin import (
    GUIDANCE_ORDER,
    LOAD_TOOLS,
    UNKNOWN_TOOL,
    Call,
    Plugin,
    ToolError,
    ToolOutput,
    ToolSpec,
    Typed,
    Verbatim,
    hook,
    hooks,
    one_line,
    section,
    tool,
)
from .records import Loaded, ToolsLoaded


class Config(Typed):
    always: tuple[str, ...] = Field(default=(), max_length=200)
    """Tools to offer from the start. `*` stands for any text."""
    also: dict[str, Annotated[str, Field(pattern=r"\S", max_length=200)]] = Field(default={}, max_length=200)
    """More tools to load on demand: for each name or pattern, a few words on what they are for."""


class OnDemand(Plugin):
    """Kindred tools load at once, and stay."""

    config: Config
    state: Loaded

    def start(self) -> None:
        self.agent.tools.defer(self._is_left_out)

    @section(GUIDANCE_ORDER + 60)
    def catalog(self) -> str | None:
        """It lists the loaded ones too, so that the system prompt stays as it is."""
        lines = [f"- {', '.join(names)}: {purpose}" for purpose, names in self._groups().items()]
        return Verbatim(self.text("catalog", tools="\n".join(lines))) if lines else None

    @tool(parallel=True, read_only=True)
    def load_tools(self, names: Annotated[list[str], Field(min_length=1)]) -> str:
        """Load tools that are listed under "More tools". You have them from your next reply on."""
        known = {spec.name for spec in self.agent.tools.specs()}
        self._load(*names)
        if unknown := [name for name in names if name not in known]:
            listed = ", ".join(name for group in self._groups().values() for name in group) or "none"
            wrong = one_line(" or ".join(map(repr, unknown)), 300)
            raise ToolError(f"there is no tool named {wrong}. You can load: {listed}.", code=UNKNOWN_TOOL)
        return f"Loaded: {', '.join(dict.fromkeys([*names, *self._with_kin(*names)]))}."

    @hook(hooks.RESULT)
    def load_what_was_called(self, call: Call, _: ToolOutput) -> None:
        """Also after an error, since a model that guessed the arguments wrong needs the schema most."""
        if call.tool and self._purpose(call.tool.spec):
            self._load(call.name)

    def _load(self, *names: str) -> None:
        if new := tuple(name for name in self._with_kin(*names) if name not in self.state.names):
            self.agent.log.emit(ToolsLoaded(names=new))

    def _with_kin(self, *names: str) -> list[str]:
        return [name for group in self._groups().values() if set(group) & set(names) for name in group]

    def _is_left_out(self, spec: ToolSpec) -> bool:
        if spec.name == LOAD_TOOLS:
            return not self._groups()
        # What the last request had stays, as in a session that began without this plugin.
        header = self.agent.state.header
        loaded = spec.name in self.state.names or (header is not None and spec.name in header.tool_names)
        return not loaded and self._purpose(spec) is not None

    def _groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for spec in self.agent.tools.specs():
            if purpose := self._purpose(spec):
                groups.setdefault(purpose, []).append(spec.name)
        return groups

    def _purpose(self, spec: ToolSpec) -> str | None:
        if spec.name == LOAD_TOOLS or any(fnmatchcase(spec.name, each) for each in self.config.always):
            return None
        chosen = (words for each, words in self.config.also.items() if fnmatchcase(spec.name, each))
        return next(chosen, spec.on_demand)
