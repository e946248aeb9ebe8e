"""The slash commands that a chat knows, and what it shows for `/help` and `/status`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table

from ...core.wire import Status
from .painting import indented, plain

_COMMAND = re.compile(r"/(\S+)(?:\s+(.*))?", re.DOTALL)
_NAME = re.compile(r"[\w-]+(:[\w-]+)*")

_LOCAL = {
    "help": "List the keys and the commands.",
    "status": "Show the session's state and spending.",
    "output": "Show the last tool result in full.",
    "unqueue": "Take the last queued message back into the input.",
    "resend": "Send again what a cancel or a close last discarded.",
    "exit": "Leave. The agent goes on.",
}
_UNLESS_TAKEN = {
    "continue": "Send the paused messages, or go on with a turn that broke off.",
    "retry": "Try a failed turn again.",
    "draft": "Bring back what an ended chat left unsent.",
}
"""A session's own command of the same name comes first."""
_IN_THE_CHAT = {
    "diff": "/diff [PATH...]: show the agent's changes to files.",
    "terminals": "List the terminals. /terminals take [ID]: type in one. /terminals close ID: close one.",
}
_KEYS = {
    "Enter": "Send. While the agent works, this steers its next step.",
    "Tab": "Complete a /command or an @file. While the agent works, queue for a turn of its own.",
    "Ctrl-J, Alt-Enter": "Start a new line.",
    "Up, Down, Ctrl-R": "Recall or search what you have sent.",
    "Esc": "Stop the agent. Queued messages stay.",
    "Ctrl-C": "Clear the input or, if it is empty, stop the agent.",
    "Ctrl-D": "Leave. The agent goes on.",
}


def known_commands(status: Status) -> dict[str, str]:
    """The help of each, by name."""
    known = {command.name: _IN_THE_CHAT.get(command.name, command.help) for command in status.commands}
    return {name: _sentence(name, help) for name, help in sorted((_UNLESS_TAKEN | known | _LOCAL).items())}


def command_in(text: str, status: Status) -> tuple[str, str] | None:
    """Its name, known or not, and its arguments. A path, such as `/etc/hosts` or `/tmp`, is no command."""
    if not (found := _COMMAND.fullmatch(text.rstrip())):
        return None
    word, args = found[1], found[2] or ""
    is_known = word.lower() in known_commands(status)
    return (word.lower(), args) if is_known or (_NAME.fullmatch(word) and not _is_folder(word)) else None


def _is_folder(name: str) -> bool:
    with suppress(OSError):
        return Path("/", name).is_dir()
    return False


def help_page(status: Status) -> RenderableType:
    commands = [(f"/{name}", help) for name, help in known_commands(status).items()]
    return Group(facts(_KEYS.items()), "", facts(commands))


def facts(labelled: Iterable[tuple[str, str | None]]) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in labelled:
        if value:
            grid.add_row(plain(label, "cyan"), plain(value))
    return indented(grid)


def _sentence(name: str, help: str) -> str:
    """The name stands beside it already, so `/model [NAME]: show it` becomes `[NAME]: show it`."""
    rest = help.removeprefix(f"/{name}").lstrip(": ")
    return rest[:1].upper() + rest[1:]
