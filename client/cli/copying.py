"""`copy-sessions`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .invoke import Commands
from .terminal import say

app = Commands()


@app.command()
async def copy_sessions(
    source: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A SQLite store. By default, the one in the home.")
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="STORE", help="By default, PERDURE_STORE.")] = None,
) -> None:
    """Copy every session from a SQLite store to another store. A second run copies only what is new."""
    from ...core import paths
    from ...core.errors import PerdureError, SetupError
    from ...store import copy, open_store

    source, to = source or paths.home() / "store.db", to or os.environ.get("PERDURE_STORE", "").strip()
    if not to:
        raise SetupError("name the store to copy to, with --to or PERDURE_STORE")
    if not source.is_file():
        raise SetupError(f"there is no SQLite store at {source}")
    async with await open_store(str(source), allow_plain=True) as origin, await open_store(to) as target:
        result = await copy.copy_sessions(origin, target)
    say(f"{len(result.copied)} copied, {len(result.current)} already there")
    if result.conflicting:
        raise PerdureError(
            f"not copied, since the target has other logs with these ids: {', '.join(result.conflicting)}"
        )
