"""Language servers: new errors with each edit, lookups and renames."""

import asyncio
from contextlib import suppress

from ...plugin import ActivityFailed, Cancelled, Nothing, Plugin, Scope
from .records import STOP_SERVERS, Config, Usage

STOP_PATIENCE_SECONDS = 15
"""How long a closing session waits for a workspace that has no worker. Its servers end without one."""


class LanguageServers(Plugin):
    config: Config
    state: Usage

    async def stop(self) -> None:
        if self.state.used:
            scope = Scope()
            timer = asyncio.get_running_loop().call_later(STOP_PATIENCE_SECONDS, scope.cancel)
            with suppress(Cancelled, ActivityFailed):
                await self.run(STOP_SERVERS, Nothing(), scope=scope)
            timer.cancel()
