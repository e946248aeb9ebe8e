"""Calls that a plugin makes itself, and that no model can."""

from ...core.messages import ToolCall
from ...core.records import Record
from ...core.tools import ToolOutput, ToolSpec
from ...workflows import pipeline
from ...workflows.call import Call, Offered
from ...workflows.plugin import Plugin
from ...workflows.scope import Scope


async def call_unlisted(
    plugin: Plugin, name: str, arguments: Record, *, key: str, scope: Scope
) -> ToolOutput:
    """Run the plugin's `dynamic_tools` function, at most once for each key.

    Unlike an effect, it goes through the ledger and the hooks around a tool's body. It is not logged.
    """
    call = Call(plugin.agent, key, ToolCall(id=key, name=name, arguments=arguments.to_json().decode()))
    call.tool = Offered(ToolSpec(name=name, description="", parameters={}, plugin=plugin.entry.id))
    call.parent = call  # Only a call with a parent gets its result's value.
    with scope.on_cancel(lambda: call.scope.cancel(scope.request)):
        return (await pipeline.execute(plugin.agent, call, call.tool)).output
