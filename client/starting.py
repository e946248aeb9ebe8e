"""What a client settles before it starts a session."""

import os
import re
import secrets
from pathlib import Path

from ..core.config import load_settings
from ..core.endpoints import choose
from ..core.environment import save_environment
from ..core.errors import SetupError
from ..core.options import Adjustable, Options
from ..core.stacking import with_defaults
from ..core.wire import Status

_ID = re.compile(r"\w[\w.:@/+=-]{0,199}")


def session_id(chosen: str | None) -> str:
    if chosen is None:
        return secrets.token_hex(5)
    if not _ID.fullmatch(chosen) or len(chosen.encode()) > 200:
        raise SetupError(
            f"{chosen[:80]!r} cannot be an id: use up to 200 letters, digits and . _ - : / @ + ="
        )
    return chosen


def full_path(folder: str) -> str:
    """A folder as this process sees it. `pathlib` would raise for `~nobody` and for a loop of links."""
    if "\0" in folder:
        raise SetupError("a folder's name cannot hold a NUL character")
    return os.path.realpath(os.path.expanduser(folder))  # noqa: PTH111


def from_here(options: Options) -> Options:
    """A relative folder is one of this process, not of whichever worker opens the session."""
    if options.workspace or not options.cwd or options.cwd.startswith("/"):
        return options
    return options.replace(cwd=full_path(options.cwd))


def on_this_machine(options: Options) -> Options:
    """A new session on the local stack gets this process's folder and environment."""
    settings = load_settings()
    choose(settings, with_defaults(settings, options))
    if options.workspace:
        return options
    cwd = full_path(options.cwd or ".")
    added = (Path(cwd, os.path.expanduser(name)) for name in options.add_dirs or ())  # noqa: PTH111
    for folder in (Path(cwd), *added):
        if not folder.is_dir():
            raise SetupError(
                f"{folder} is not a folder" if folder.exists() else f"the folder {folder} does not exist"
            )
    return options.replace(cwd=cwd, environment=options.environment or save_environment(os.environ))


def changes_of(options: Options) -> Adjustable:
    """The options given that an existing session can take."""
    return Adjustable(**options.model_dump(exclude_none=True, include=set(Adjustable.model_fields)))


def check_unchanged(options: Options, status: Status) -> None:
    """Refuse to go on in another folder, workspace or preset than the one asked for."""
    for name in ("cwd", "workspace", "preset"):
        asked, actual = getattr(options, name), getattr(status, name)
        if name == "cwd" and asked and (options.worktree or full_path(asked) == actual):
            continue
        if asked and asked != actual:
            raise SetupError(
                f"the {name} of {status.id} is {actual or 'the default'} and cannot change to {asked}; "
                "use another id"
            )
