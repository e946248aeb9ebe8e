"""Keeps the plugin from sessions in a namespace that lacks its search attributes."""

from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError

from ...plugin import SERVER_LACKS, hook
from .records import PHASE, WAITING


@hook(SERVER_LACKS)
async def lacks_attributes(client: Client) -> str | None:
    """Setting an unknown one would fail the workflow's task for ever. Temporal Cloud does not list them."""
    query = f"WorkflowId = '' AND {PHASE} = 'idle' AND {WAITING} = true"
    try:
        await client.count_workflows(query, rpc_timeout=timedelta(seconds=3))
    except RPCError:
        return f"To list agents by phase, add the search attributes {PHASE} (Keyword) and {WAITING} (Bool)"
    return None
