"""The settings and the effect of code mode."""

from pydantic import Field

from ...plugin import Advance, Advanced, Draft, Effect, ProgramLimits, on_compose

BUILT_IN_RETURNS = {
    "bash": "{'output': str, 'exit_code': int}",
    "edit": "str",
    "glob": "list[str]",
    "grep": "list[{'path': str, 'line': int, 'text': str} | {'path': str, 'count': NotRequired[int]}]",
    "lsp": "str",
    "read": "{'path': str, 'text': str, 'first_line': int, 'last_line': int, 'total_lines': int}",
    "rename_symbol": "str",
    "write": "str",
}


class Config(ProgramLimits):
    native: bool = False
    """Also let the model call the other tools directly."""
    returns: dict[str, str] = Field(default={}, max_length=500)
    """The type that a program gets from a tool, by the tool's name, as the model should read it."""


@on_compose
def add_built_in_returns(draft: Draft) -> None:
    config = draft.config(Config)
    draft.chosen = config.replace(returns=BUILT_IN_RETURNS | config.returns)


STEP_PROGRAM = Effect("step_program", Advance, Advanced, "agent")
