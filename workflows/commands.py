"""Slash commands. They are logged outside the surface, and may run while a turn does."""

from collections.abc import Callable

from ..core.errors import PerdureError
from ..core.events import CommandDone, CommandRun
from ..core.records import explain
from ..core.wire import Command, CommandInfo
from .guard import invoke
from .hooks import Undo, register
from .log import Log, new_id
from .tasks import Tasks


class Commands:
    def __init__(self, log: Log, tasks: Tasks) -> None:
        self._log, self._tasks = log, tasks
        self._commands: list[tuple[CommandInfo, Callable[[str], object]]] = []

    @property
    def known(self) -> tuple[CommandInfo, ...]:
        return tuple(info for info, _ in self._commands)

    def add(self, info: CommandInfo, handler: Callable[[str], object]) -> Undo:
        """The handler gets the text after the name, and returns what to tell the person."""
        return register(self._commands, (info, handler))

    def run(self, command: Command) -> None:
        id, name = command.id or new_id(), command.name.removeprefix("/")
        if id not in self._log.state.recent_ids:
            self._log.emit(CommandRun(command_id=id, name=name, args=command.args or None))
            self._tasks.start(self._finish(id, name, command.args), hold=True)

    async def _finish(self, id: str, name: str, args: str) -> None:
        try:
            done = CommandDone(
                command_id=id, kind="success", text=await invoke(self._find(name), args.strip())
            )
        except Exception as error:
            done = CommandDone(command_id=id, kind="error", text=explain(error))
        self._log.emit(done)

    def _find(self, name: str) -> Callable[[str], object]:
        for info, handler in self._commands:
            if info.name == name:
                return handler
        names = ", ".join(f"/{info.name}" for info in self.known) or "none"
        raise PerdureError(f"this session has no command /{name}. It has: {names}")
