"""What a client settles before it starts a session."""

import os
import re
import secrets
from pathlib import Path

from ..core.config import load_settings
from ..core.environment import save_environment
from ..core.errors import SetupError
from ..core.options import Adjustable, Options
from ..core.providers import choose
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


def on_this_machine(options: Options) -> Options:
    """A new session on the local stack gets this process's folder and environment."""
    settings = load_settings()
    choose(with_defaults(settings, options), settings.model, settings.providers, os.environ)
    if options.workspace:
        return options
    cwd = Path(options.cwd or ".").expanduser().resolve()
    if not cwd.is_dir():
        raise SetupError(f"the folder {cwd} does not exist")
    return options.replace(cwd=str(cwd), environment=options.environment or save_environment(os.environ))


def changes_of(options: Options) -> Adjustable:
    """The options given that an existing session can take."""
    return Adjustable(**options.model_dump(exclude_none=True, include=set(Adjustable.model_fields)))


def check_unchanged(options: Options, status: Status) -> None:
    """Refuse to go on in another folder, workspace or preset than the one asked for."""
    for name in ("cwd", "workspace", "preset"):
        asked, actual = getattr(options, name), getattr(status, name)
        if name == "cwd" and asked and (options.worktree or os.path.realpath(asked) == actual):
            continue
        if asked and asked != actual:
            raise SetupError(
                f"the {name} of {status.id} is {actual or 'the default'} and cannot change to {asked}; "
                "use another id"
            )
