"""The working folder's place: stopping a turn that lost it, and pointing the session at a new one."""

from typing import TYPE_CHECKING

from ..core.activity_types import LOCATE_WORKSPACE, Locate
from ..core.errors import PerdureError
from ..core.events import SessionMoved
from ..core.tools import FOLDER_MISSING, ToolOutput
from ..core.wire import CommandInfo

if TYPE_CHECKING:
    from .agent import Agent

COMMAND = CommandInfo(name="relocate", help="/relocate FOLDER: go on where the working folder is now.")
_PATIENCE_SECONDS = 60


class FolderMissing(PerdureError):
    code = FOLDER_MISSING


class Relocation:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._under_way = 0
        agent.commands.add(COMMAND, self._relocate)
        agent.prompt.add_fact(self._news)

    def note(self, output: ToolOutput) -> None:
        if output.error and output.error.code == FOLDER_MISSING:
            self._agent.driver.progress.lost_folder = self._agent.state.session.cwd

    async def settle(self) -> None:
        """Before a step: input that was sent after a move is for the new place."""
        if self._under_way:
            await self._agent.scope.wait(lambda: not self._under_way)

    def check(self) -> None:
        """After a step: nothing that the model could do next would be right."""
        agent, cwd = self._agent, self._agent.state.session.cwd
        if cwd and agent.driver.progress.lost_folder == cwd and not self._under_way:
            raise FolderMissing(
                f"the working folder {cwd} was moved or deleted. Put it back, or name its new place: "
                f"perdure relocate {agent.id} FOLDER, or /relocate FOLDER"
            )

    def _news(self) -> str | None:
        state = self._agent.state
        return f"The working folder has moved, and is now {state.session.cwd}." if state.moved else None

    async def _relocate(self, folder: str) -> str:
        agent, state = self._agent, self._agent.state
        if not folder.startswith(("/", "~")):
            raise PerdureError("give the folder's whole path, as in /relocate ~/projects/app")
        place = Locate(header=state.session, options=state.options.replace(cwd=folder, worktree=None))
        self._under_way += 1
        try:
            located = await agent.activities.run(
                LOCATE_WORKSPACE, place, workspace=state.options.workspace, patience=_PATIENCE_SECONDS
            )
        finally:
            self._under_way -= 1
        if located.cwd != state.session.cwd:
            agent.log.emit(SessionMoved(cwd=located.cwd))
        return f"The session works in {located.cwd}."
