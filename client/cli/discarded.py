"""Showing the messages that were discarded before the model read them."""

import textwrap

from ...core import events as ev
from ...core.messages import Image
from ..discards import typed_in
from ..export import describe_discard, shown_of


def describe_discarded(discarded: ev.MessagesDiscarded) -> str | None:
    lines = []
    for message in shown_of(discarded):
        author = "" if message.source.kind == "user" else f"{message.source.name}: "
        images = " [image]" * sum(isinstance(block, Image) for block in message.content)
        lines.append(textwrap.indent(f"{author}{message.text.strip()}{images}", "  | ", lambda _: True))
    return f"{describe_discard(discarded)}:\n" + "\n\n".join(lines) if lines else None


def offer_back(id: str, event: ev.Event) -> str | None:
    return f"To send it again: perdure resend {id} --at {event.seq}" if typed_in(event) else None
