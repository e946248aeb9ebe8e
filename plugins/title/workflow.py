"""Lets the user rename a session."""

from ...core.errors import PerdureError
from ...core.events import SessionTitled
from ...workflows.plugin import Plugin, command

MAX_TITLE_CHARS = 80


class Title(Plugin):
    @command("rename")
    def rename(self, args: str) -> str:
        """/rename TITLE: give the session a title."""
        title = " ".join(args.split())
        if not 0 < len(title) <= MAX_TITLE_CHARS:
            raise PerdureError(f"give a title of 1 to {MAX_TITLE_CHARS} characters: /rename TITLE")
        self.agent.log.emit(SessionTitled(title=title))
        return f"Renamed to: {title}"
