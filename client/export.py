"""A session's log as a document."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from ..core.messages import Block, Image, Reasoning, Text
from ..store.base import StoredSession
from .display import describe_end
from .items import Asked, Call, Discarded, Item, Notice, Reply, Said, Slash, Turn, text_in

_RAW_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def json_line(encoded: bytes) -> str:
    """Escapes what JSON leaves raw, but a terminal would obey or a reader take for a line end."""
    return _RAW_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded.decode()) + "\n"


def markdown_title(stored: StoredSession) -> str:
    header, status = stored.header, stored.status
    facts = {
        "Session": header.id,
        "Started": f"{datetime.fromtimestamp(header.created_at / 1000, UTC):%Y-%m-%d %H:%M} UTC",
        "Folder": status.cwd,
        "Model": status.model,
        "Parent": header.parent_session,
    }
    lines = "".join(f"- {name}: {value}\n" for name, value in facts.items() if value)
    return f"# {status.title or header.id}\n\n{lines}"


def markdown(item: Item) -> str:
    return "".join(f"\n{part}\n" for part in _parts(item) if part)


def _parts(item: Item) -> Iterator[str | None]:
    match item:
        case Said(by="user" | "agent"):
            yield "## User" if item.by == "user" else f"## Agent {item.name}"
            yield from map(_block, item.content)
        case Said():
            title = "Context" if item.by == "context" else "Summary of the above"
            yield _folded(title, f"From {item.name}:\n\n{_fenced(text_in(item.content))}")
        case Reply():
            yield "## Assistant"
            yield from map(_block, item.content)
        case Call(ended=None):
            by = " by the program" if item.inner else ""
            yield f"**Call to `{item.name}`**{by}\n\n{_fenced(item.arguments or '', 'json')}"
        case Call():
            name = f"`{item.name}`"
            yield f"**Error from {name}** ({item.failure})" if item.failure else f"**Result of {name}**"
            for part in item.content:
                yield _fenced(part.text) if isinstance(part, Text) else _block(part)
        case Discarded():
            for message in item.messages:
                yield f"## {item.title}"
                yield from map(_block, message.content)
        case Asked(ended=None):
            yield f"**Asked:** {item.title}"
            yield item.detail and _fenced(item.detail)
        case Asked():
            yield f"**Answered:** {item.answer}"
        case Slash(typed=str()):
            yield (text := item.result if item.ended else item.typed) and _fenced(text)
        case Notice(rewound_to=int()):
            yield "*Rewound to here. What was dropped is only in the JSON Lines export.*"
        case Notice(text=str(text), minor=False):
            yield _fenced("\n".join(filter(None, [text, item.detail])))
        case Turn(reason=reason) if reason and item.text:
            yield f"*Turn {item.number}: {describe_end(reason)}*"


def _block(block: Block) -> str | None:
    match block:
        case Text():
            return block.text
        case Reasoning():
            return _folded("Reasoning", block.text)
        case Image():
            return f"*[{block.media_type}, {block.blob.size:,} bytes]*"
        case _:
            return None


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * (max(map(len, re.findall("`{3,}", text)), default=2) + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
