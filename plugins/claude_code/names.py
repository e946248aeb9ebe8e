"""Claude Code's names for Perdure's tools and their arguments."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from pydantic import JsonValue

from ...plugin import ToolSpec, as_object
from ..approvals.records import Script

_TOOLS = {
    "read": ("Read",),
    "read_image": ("Read",),
    "write": ("Write",),
    "edit": ("Edit", "MultiEdit", "NotebookEdit"),
    "rename_symbol": ("Edit",),
    "glob": ("Glob", "LS"),
    "grep": ("Grep",),
    "lsp": ("LSP",),
    "bash": ("Bash",),
    "web_fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
    "subagent": ("Agent", "Task"),
    "subagent_fork": ("Agent", "Task"),
    "workflow": ("Workflow",),
    "send_message": ("SendMessage",),
    "skill": ("Skill",),
    "todo_write": ("TodoWrite",),
    "ask_user_question": ("AskUserQuestion",),
    "exit_plan_mode": ("ExitPlanMode",),
    "job_output": ("TaskOutput", "BashOutput"),
    "job_kill": ("TaskStop", "KillShell"),
}
_EDITOR = "str_replace_editor"
_EDITOR_COMMANDS = {"view": "Read", "create": "Write"}
_ARGUMENTS = {
    "bash": {"timeout_ms": "timeout"},
    "grep": {"include": "glob", "output": "output_mode"},
    "skill": {"name": "skill"},
    _EDITOR: {"path": "file_path", "file_text": "content", "old_str": "old_string", "new_str": "new_string"},
}
_FAMILIES = {"Grep": "Read", "Glob": "Read", "LSP": "Read", "Write": "Edit", "Workflow": "Agent"}
KNOWN = frozenset(name for names in _TOOLS.values() for name in names)


def names_of(name: str, spec: ToolSpec | None = None, arguments: JsonValue = None) -> tuple[str, ...]:
    """What a call counts as, with the name that a hook gets first. Whatever runs a command is Bash."""
    if name == _EDITOR:
        command = as_object(arguments).get("command")
        return (_EDITOR_COMMANDS.get(str(command), "Edit"),) if command else ("Read", "Edit", "Write")
    if spec and (spec.types or spec.runs) and (arguments is None or Script.of(spec, arguments)):
        return ("Bash",)
    return _TOOLS.get(name, (name,))


def with_family(names: tuple[str, ...]) -> tuple[str, ...]:
    """A rule for Read is one for every tool that reads, and so on."""
    return (*names, *(_FAMILIES[name] for name in names if name in _FAMILIES))


def covers(patterns: Iterable[str], names: Iterable[str]) -> bool:
    """`mcp__SERVER` stands for all of a server's tools."""
    names = tuple(names)
    return any(
        fnmatchcase(name, pattern) or (pattern.startswith("mcp__") and name.startswith(f"{pattern}__"))
        for pattern in patterns
        for name in names
    )


def their_input(name: str, spec: ToolSpec | None, arguments: JsonValue) -> dict[str, JsonValue]:
    renamed = _ARGUMENTS.get(name, {})
    given = {renamed.get(key, key): value for key, value in as_object(arguments).items() if value is not None}
    if script := Script.of(spec, arguments):
        given["command"] = script.text
    if name == "edit" and isinstance(more := given.pop("more_edits", None), list):
        given["edits"] = [{key: given.get(key) for key in ("old_string", "new_string")}, *more]
    if name == "web_search" and isinstance(queries := given.pop("queries", None), list):
        given["query"] = "\n".join(map(str, queries))
    if name in ("subagent", "subagent_fork"):
        given.setdefault("subagent_type", "general-purpose")
    return given


def our_input(name: str, given: dict[str, JsonValue]) -> dict[str, JsonValue]:
    renamed = {theirs: ours for ours, theirs in _ARGUMENTS.get(name, {}).items()}
    return {renamed.get(key, key): value for key, value in given.items()}
