"""Editors draw text as Markdown. Only what the model wrote is that."""

import re

from acp import schema

from ..cli.terminal import printable

_MARKUP = re.compile(r"[\\`*_\[<#|~&$\n]|^\s*(?:[-+>=]|\d+[.)])")


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def literal(text: str) -> str:
    """Markdown that shows the text as it is."""
    text = printable(text).strip("\n")
    return fenced(text) if _MARKUP.search(text) else text


def block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def in_card(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=block(text))


def remark(text: str) -> schema.AgentMessageChunk:
    """Perdure's own words, in a paragraph of their own."""
    return schema.AgentMessageChunk(content=block(f"\n\n{literal(text)}\n\n"))
