"""The workflow's background tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from ..core.logs import warn
from .scope import Cancelled


class Tasks:
    def __init__(self) -> None:
        self.fault: Exception | None = None
        """What an essential task raised. It fails the workflow task, so that a mended worker can go on."""
        self.holds = 0
        """How many tasks must finish before the run may end or continue as new."""

    def start(
        self, work: Coroutine[Any, Any, object], *, hold: bool = False, essential: bool = False
    ) -> asyncio.Task[None]:
        async def run() -> None:
            try:
                await work
            except Cancelled:
                pass
            except Exception as error:
                if essential:
                    self.fault = self.fault or error
                else:
                    warn("a background task failed", exc_info=True)

        def finish(_: object) -> None:
            self.holds -= hold
            work.close()

        self.holds += hold
        task = asyncio.create_task(run())
        task.add_done_callback(finish)
        return task
