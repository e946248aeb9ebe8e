"""A request's tools as the provider gets them, and calls translated between the two forms."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from ...core import late_tools, portable
from ...core.arguments import unquoted
from ...core.messages import Message, ToolCall
from ...core.requests import ToolSchema


class Offer:
    def __init__(self, own: Sequence[ToolSchema], late: tuple[str, ...] = ()) -> None:
        """The `late` ones are not listed, and are called through the relay."""
        self.own, self.late, self._relays = own, late, late_tools.has_relay(own)
        every = [*own, late_tools.RELAY] if self._relays else own
        sendable = [tool.replace(parameters=portable.portable(tool.parameters)) for tool in every]
        self._schemas = {tool.name: tool.parameters for tool in sendable}
        self.tools = tuple(tool for tool in sendable if tool.name not in late)
        self.renaming = {
            tool.name: tool.parameters
            for tool in own
            if tool.name not in late and portable.renames_keys(tool.parameters)
        }
        """The own schemas of the tools that have a parameter under another name."""

    def as_sent(self, message: Message) -> Message:
        message = _with_calls(message, late_tools.relayed, self.late)
        return self._translated(message, portable.as_sent)

    def restored(self, message: Message) -> Message:
        """A reply's calls are mended before they are logged, so hooks judge just what the tools get."""

        def mended(call: ToolCall) -> ToolCall:
            return call.replace(arguments=unquoted(call.arguments, self._schemas[call.name]))

        message = _with_calls(message, late_tools.direct, [late_tools.RELAY.name] * self._relays)
        return self._translated(_with_calls(message, mended, self._schemas), portable.restored)

    def _translated(self, message: Message, rename: Callable[[Any, dict[str, Any]], Any]) -> Message:
        def translated(call: ToolCall) -> ToolCall:
            try:
                arguments = from_json(call.arguments, allow_inf_nan=False)
            except ValueError:
                return call
            return call.replace(arguments=to_json(rename(arguments, self.renaming[call.name])).decode())

        return _with_calls(message, translated, self.renaming)


def _with_calls(message: Message, change: Callable[[ToolCall], ToolCall], names: Collection[str]) -> Message:
    """With each call of one of these tools changed."""
    if not names:
        return message
    content = (
        change(block) if isinstance(block, ToolCall) and block.name in names else block
        for block in message.content
    )
    return message.replace(content=tuple(content))
