"""Lets the user rename a session."""

from ...plugin import PerdureError, Plugin, command
from ...plugin.events import SessionTitled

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
