"""A request's tools as the provider gets them, and calls translated between the two forms."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from ...core import portable
from ...core.arguments import unquoted
from ...core.messages import Message, ToolCall
from ...core.requests import ToolSchema


class Offer:
    def __init__(self, own: Sequence[ToolSchema]) -> None:
        self.own = own
        self.tools = tuple(tool.replace(parameters=portable.portable(tool.parameters)) for tool in own)
        self.renaming = {tool.name: tool.parameters for tool in own if portable.renames_keys(tool.parameters)}
        """The own schemas of the tools that have a parameter under another name."""

    def as_sent(self, message: Message) -> Message:
        return self._translated(message, portable.as_sent)

    def restored(self, message: Message) -> Message:
        """A reply's calls are mended before they are logged, so hooks judge just what the tools get."""
        schemas = {tool.name: tool.parameters for tool in self.tools}
        content = (
            block.replace(arguments=unquoted(block.arguments, schemas[block.name]))
            if isinstance(block, ToolCall) and block.name in schemas
            else block
            for block in message.content
        )
        return self._translated(message.replace(content=tuple(content)), portable.restored)

    def _translated(self, message: Message, rename: Callable[[Any, dict[str, Any]], Any]) -> Message:
        def translated(call: ToolCall) -> ToolCall:
            try:
                arguments = from_json(call.arguments, allow_inf_nan=False)
            except ValueError:
                return call
            return call.replace(arguments=to_json(rename(arguments, self.renaming[call.name])).decode())

        if not self.renaming:
            return message
        content = (
            translated(block) if isinstance(block, ToolCall) and block.name in self.renaming else block
            for block in message.content
        )
        return message.replace(content=tuple(content))
