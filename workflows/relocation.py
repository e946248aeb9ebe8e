"""The working folder's place: stopping a turn that lost it, and pointing the session at a new one."""

from ..core.activity_types import LOCATE_WORKSPACE, Locate
from ..core.errors import PerdureError
from ..core.events import SessionMoved
from ..core.tools import FOLDER_MISSING, ToolOutput
from ..core.wire import CommandInfo
from .activities import Activities
from .driver import Driver
from .log import Log

RELOCATE = CommandInfo(name="relocate", help="/relocate FOLDER: go on where the working folder is now.")
_PATIENCE_SECONDS = 60


class FolderMissing(PerdureError):
    code = FOLDER_MISSING


class Relocation:
    def __init__(self, log: Log, driver: Driver, activities: Activities) -> None:
        self._log, self._driver, self._activities = log, driver, activities
        self._under_way = 0

    def note(self, output: ToolOutput) -> None:
        if output.error and output.error.code == FOLDER_MISSING:
            self._driver.progress.lost_folder = self._log.state.session.cwd

    async def settle(self) -> None:
        """Before a step: input that was sent after a move is for the new place."""
        if self._under_way:
            await self._driver.scope.wait(lambda: not self._under_way)

    def check(self) -> None:
        """After a step: nothing that the model could do next would be right."""
        cwd = self._log.state.session.cwd
        if cwd and self._driver.progress.lost_folder == cwd and not self._under_way:
            raise FolderMissing(
                f"the working folder {cwd} was moved or deleted. Put it back, or name its new place: "
                f"perdure relocate {self._log.state.session.id} FOLDER, or /relocate FOLDER"
            )

    def news(self) -> str | None:
        state = self._log.state
        return f"The working folder has moved, and is now {state.session.cwd}." if state.moved else None

    async def relocate(self, folder: str) -> str:
        state = self._log.state
        if not folder.startswith(("/", "~")):
            raise PerdureError("give the folder's whole path, as in /relocate ~/projects/app")
        place = Locate(header=state.session, options=state.options.replace(cwd=folder, worktree=None))
        self._under_way += 1
        try:
            located = await self._activities.run(
                LOCATE_WORKSPACE, place, workspace=state.options.workspace, patience=_PATIENCE_SECONDS
            )
        finally:
            self._under_way -= 1
        if located.cwd != state.session.cwd:
            self._log.emit(SessionMoved(cwd=located.cwd))
        return f"The session works in {located.cwd}."
