"""What Up and Ctrl-R recall: the input of all chats. Each entry is kept, and deleted, with its session."""

from contextlib import suppress

from prompt_toolkit.history import FileHistory, History

from ...core.errors import PerdureError
from ...core.paths import home
from ...store.base import Store
from ..drafts import Drafts

MAX_RECALLED_CHARS = 20_000


class InputHistory(History):
    def __init__(self, store: Store, session: str) -> None:
        super().__init__()
        self._drafts, self._session = Drafts(store), session
        self._earlier: list[str] = []

    async def fetch(self) -> None:
        """Call it before the first key. Earlier releases kept all input in one file."""
        self._earlier = await self._drafts.inputs()
        with suppress(OSError):
            self._earlier += FileHistory(home() / "chat-history").load_history_strings()

    def outlive_session(self) -> None:
        """What comes from now on belongs to no session."""
        self._session = ""

    def load_history_strings(self) -> list[str]:
        return list(self._earlier)

    def store_string(self, string: str) -> None:
        if len(string) <= MAX_RECALLED_CHARS:
            with suppress(PerdureError):  # Saving the draft fails too, and says why.
                self._drafts.add_input(self._session, string)
