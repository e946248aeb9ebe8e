"""The workspace of a session that cannot be confined as it should be."""

from typing import Any

from ....plugin import SetupError, Workspace, WrappedWorkspace


class ClosedWorkspace(WrappedWorkspace):
    """It touches no file and starts nothing. Commands that already run can be watched and stopped."""

    def __init__(self, inner: Workspace, error: SetupError) -> None:
        super().__init__(inner)
        self.error = error

    async def _refuse(self, *_: Any, **__: Any) -> Any:
        raise self.error

    stat = list = read = create = rename = remove = start = _refuse

    @property
    def confinement(self) -> str:
        raise self.error
