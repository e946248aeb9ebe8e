"""Removes all trace of an ephemeral home once its owner, who holds standard input open, has gone."""

import asyncio
import shutil
import sys
from pathlib import Path

from ..activities.workspace.cleanup import discard_all
from .local.stack import Stack


def watch(home: Path) -> None:
    sys.stdin.buffer.read()
    try:
        # The worker goes first, so that it cannot start another command.
        Stack(home).stop()
        asyncio.run(discard_all(home))
    finally:
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    watch(Path(sys.argv[1]))
