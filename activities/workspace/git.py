"""Running git on the worker, outside any sandbox."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from ...core import binaries
from ...core.errors import PerdureError, SetupError

T = TypeVar("T")
_threads = ThreadPoolExecutor(32, "git")
"""A first checkpoint takes seconds, so it must not hold one of the few threads that store calls share."""


async def see_through(work: Callable[[], T]) -> T:
    """Run it in a thread. A cancel takes effect only once it is over."""
    future = asyncio.get_running_loop().run_in_executor(_threads, work)
    try:
        return await asyncio.shield(future)
    finally:
        if not future.done():
            await asyncio.wait([future])


class GitFailed(PerdureError):
    """Git is missing, or refused."""

    code = "GIT_FAILED"


def git_binary(workspace: Path) -> str:
    """The path of a git that is not inside the workspace. Raises `GitFailed`."""
    return _git_binary(workspace, os.environ.get("PATH"), int(time.monotonic()))


@lru_cache(maxsize=64)
def _git_binary(workspace: Path, _path: str | None, _second: int) -> str:
    """The search takes as long as a short run of git, so a second's runs share it."""
    if not binaries.on_path("git", outside=workspace):
        raise GitFailed("git is not installed where the files are")
    try:
        return str(binaries.require("git", outside=workspace))
    except SetupError as error:
        raise GitFailed(str(error)) from None
