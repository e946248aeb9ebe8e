"""A request as a scripted model received it, and what a strict provider would refuse in it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Request:
    """Index it like its body: `request["model"]`."""

    number: int
    """Counted from 1."""
    path: str
    headers: dict[str, str]
    """With names in lower case."""
    body: dict[str, Any]
    size: int
    """Of the body, in bytes."""
    port: int
    """The client's, which tells its connections apart."""
    data: bytes = field(default=b"", repr=False)
    """The body as it came."""

    def __getitem__(self, key: str) -> Any:
        return self.body[key]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return self.body.get("messages", [])

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def late_tools(self) -> list[str]:
        """The names of those that a message describes, and that a model calls through `use_tool`."""
        return re.findall(r'^{"name":"([\w-]+)","description"', self.text, re.MULTILINE)

    def texts(self, role: str | None = None) -> list[str]:
        """The text of each message, or of each with this role."""
        return [_text(message) for message in self.messages if role in (None, message["role"])]

    @property
    def text(self) -> str:
        """The text of all messages, one after another."""
        return "\n".join(self.texts())

    @property
    def tokens(self) -> int:
        """Four bytes of the body to a token."""
        return self.size // 4

    def violations(self) -> Iterator[str]:
        """Every call needs valid arguments, an id of its own and one result right after its message."""
        awaited: list[str] = []
        end: dict[str, Any] = {"role": "end"}
        for index, message in enumerate([*self.messages, end]):
            if message["role"] == "tool":
                if message.get("tool_call_id") in awaited:
                    awaited.remove(message["tool_call_id"])
                else:
                    yield f"message {index} is a result that no call is waiting for"
                continue
            if awaited:
                yield f"the calls {awaited} have no result before message {index}"
            awaited = [each["id"] for each in message.get("tool_calls", ())]
            if len(set(awaited)) < len(awaited) or not all(awaited):
                yield f"message {index} has empty or repeated call ids"
            for each in message.get("tool_calls", ()):
                try:
                    json.loads(each["function"]["arguments"])
                except ValueError:
                    yield f"the arguments of {each['id']} are not valid JSON"


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
