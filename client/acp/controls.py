"""What an editor shows around the conversation, read from the status: mode, commands, plan and usage."""

from collections.abc import Iterator

from acp import schema

from ...core.errors import SetupError
from ...core.wire import Status
from ...plugins.todo.records import TodoWrite
from ..chat import commands as chat
from .drawing import SessionUpdate

_DEFAULT = "workspace-write"
_MODES = {
    _DEFAULT: ("Edit", "Changes the working folder, and asks for anything more."),
    "read-only": ("Read only", "Changes nothing without asking."),
    "plan": ("Plan", "Changes nothing until you approve its plan."),
    "danger-full-access": ("Full access", "Runs commands with no sandbox."),
}
_OF_THE_CHAT = ("status", "resend", "continue", "retry")
_NEEDS_A_PICKER = {"rewind"}


def modes(status: Status) -> schema.SessionModeState:
    commands, current = known_commands(status), _mode(status)
    offered = [
        schema.SessionMode(id=id, name=name, description=description)
        for id, (name, description) in _MODES.items()
        if id == _permission(status) or ("plan" if id == "plan" else "permission") in commands
    ]
    return schema.SessionModeState(current_mode_id=current, available_modes=offered)


def commands_for_mode(status: Status, mode: str) -> Iterator[tuple[str, str]]:
    """Setting the permission ends the session's grants, so it is set only if it changes."""
    if mode not in (offered := [each.id for each in modes(status).available_modes]):
        raise SetupError(f"the mode is one of: {', '.join(offered)}")
    if mode not in ("plan", _permission(status)):
        yield "permission", mode
    if (mode == "plan") != (_mode(status) == "plan"):
        yield "plan", "on" if mode == "plan" else "off"


def known_commands(status: Status) -> dict[str, str]:
    """The help of each, by name."""
    in_chat = chat.known_commands(status)
    known = {name: in_chat[name] for name in _OF_THE_CHAT} | {one.name: one.help for one in status.commands}
    return {name: known[name] for name in sorted(known.keys() - _NEEDS_A_PICKER)}


class Controls:
    def __init__(self) -> None:
        self._sent: dict[str, SessionUpdate] = {"plan": schema.AgentPlanUpdate(entries=[])}

    def changes(self, status: Status) -> Iterator[SessionUpdate]:
        for update in _controls(status):
            if self._sent.get(update.session_update) != update:
                self._sent[update.session_update] = update
                yield update


def _controls(status: Status) -> Iterator[SessionUpdate]:
    # An editor may refuse words after a command that declares no input.
    words = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint="arguments"))
    commands = [
        schema.AvailableCommand(name=name, description=help, input=words)
        for name, help in known_commands(status).items()
    ]
    yield schema.AvailableCommandsUpdate(available_commands=commands)
    yield schema.CurrentModeUpdate(current_mode_id=_mode(status))
    todos = TodoWrite.model_validate(status.plugins.get("todo") or {"todos": ()}).todos
    entries = [schema.PlanEntry(content=one.content, status=one.status, priority="medium") for one in todos]
    yield schema.AgentPlanUpdate(entries=entries)
    if status.title:
        yield schema.SessionInfoUpdate(title=status.title)
    if status.context_window and status.steps:
        cost = schema.Cost(amount=status.cost, currency="USD") if status.cost else None
        yield schema.UsageUpdate(used=status.context_tokens, size=status.context_window, cost=cost)


def _permission(status: Status) -> str:
    return status.permission or _DEFAULT


def _mode(status: Status) -> str:
    return "plan" if status.plugins.get("plan") else _permission(status)
