"""Items as plain lines, for `log` and for the progress of `run`."""

import textwrap

from ...core.records import one_line, shorten
from ..display import describe_end
from ..items import Asked, Call, Discarded, Item, Notice, Reply, Said, Slash, Turn, text_in

_RESULT_LINES = 8


def lines_of(item: Item) -> str | None:
    match item:
        case Said(by="user" | "agent"):
            return f"{item.name}: {text_in(item.content)}"
        case Said():
            return f"{item.name}: {one_line(text_in(item.content), 100)}"
        case Reply() if text := text_in(item.content):
            return f"assistant: {text}"
        case Call(ended=None):
            return f"{'  ' * item.inner}> {item.title}"
        case Call():
            failed = f"{item.name} failed ({item.failure})\n" if item.failure else ""
            output = first_lines(text_in(item.content)) or "(no output)"
            return textwrap.indent(failed + output, "    " if item.inner else "  ")
        case Asked():
            return f"asked: {item.title}" if item.ended is None else f"answered: {item.answer}"
        case Slash(typed=str()):
            return item.typed if item.ended is None else item.result
        case Discarded():
            texts = (
                ("" if one.source.kind == "user" else f"{one.source.name}: ") + text_in(one.content)
                for one in item.messages
            )
            return f"{item.title}:\n" + "\n\n".join(textwrap.indent(text, "  | ", bool) for text in texts)
        case Notice():
            return "\n".join(filter(None, [item.text, textwrap.indent(item.detail or "", "  ")]))
        case Turn(number=number, reason=reason):
            return f"turn {number} ended, {describe_end(reason)}" if reason else f"turn {number}"
        case _:
            return None


def with_offer(id: str, item: Discarded) -> str:
    offer = f"\nTo send it again: perdure resend {id} --at {item.seq}" if item.resendable else ""
    return f"{lines_of(item)}{offer}"


def first_lines(text: str) -> str:
    *lines, last = text.strip("\n").split("\n", _RESULT_LINES)
    if len(lines) == _RESULT_LINES and "\n" in last:
        last = f"… {last.count(chr(10)) + 1:,} more lines"
    return "\n".join(shorten(line, 300) for line in (*lines, last))
