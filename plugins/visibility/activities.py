"""Keeps the plugin from sessions in a namespace that lacks its search attributes."""

import time
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError

from ...core.composition import Composition
from .records import PHASE, WAITING

PLUGIN = "visibility"
_FRESH_SECONDS = 60


async def has_search_attributes(client: Client) -> bool:
    """Asked with a query, since Temporal Cloud does not let a worker list them."""
    query = f"WorkflowId = '' AND {PHASE.name} = 'idle' AND {WAITING.name} = true"
    try:
        await client.count_workflows(query, rpc_timeout=timedelta(seconds=3))
    except RPCError:
        return False
    return True


class Namespace:
    def __init__(self) -> None:
        self._has_them = False
        self._asked_at: float | None = None

    async def fit(self, composition: Composition) -> Composition:
        """Setting an unknown attribute would fail the workflow's task for ever. The result is logged."""
        others = tuple(entry for entry in composition.entries if entry.plugin != PLUGIN)
        if len(others) == len(composition.entries):
            return composition
        if self._asked_at is None or time.monotonic() - self._asked_at > _FRESH_SECONDS:
            self._has_them = await has_search_attributes(activity.client())
            self._asked_at = time.monotonic()
        return composition if self._has_them else composition.replace(entries=others)
