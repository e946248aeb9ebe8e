"""Where a message can mention something with `@`, and what came of the files that it names."""

import re

from pydantic import Field

from ...plugin import Body, Content, Description, Effect, Message, Record, Text, Typed

START = r"""(?<![^\s(\[{"'“‘,;:（，：、。])@"""
"""An `@` that begins a word, which that of an e-mail address or a URL does not."""
MAX_SCANNED_CHARS = 1_000_000

_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?=[^`]*$)|~{3,})")
_CODE = re.compile(r"``.{1,2000}?``|`[^`]{1,2000}`")
_DECORATOR = re.compile(r"\s*@[\w.]+(?:\(.*\))?\s*")
_DECLARATION = re.compile(
    r"\s*(?:(?:async +)?(?:def|function|func?) +\w+ *[(\[<]|(?:export +)?class +[A-Z_]"
    r"|(?:public|private|protected|static|void) +\w.*[({;])"
)


class Config(Typed):
    max_files: int = Field(default=20, ge=1, le=100)
    """For one step."""
    max_bytes: int = Field(default=200_000, ge=1000, le=1_000_000)
    """For all of a step's files together. A model with a small window gets less."""


def typed_text(message: Message) -> Text | None:
    """What a person wrote. A message's later texts are material that came with it, as from a pipe."""
    texts = (block for block in message.content if isinstance(block, Text))
    return next(texts, None) if message.source.kind == "user" else None


def prose(text: str) -> str:
    """Without code and quotations, in which an `@` is not the writer's own."""
    kept: list[str] = []
    fence = ""
    for line in text[:MAX_SCANNED_CHARS].removeprefix("\ufeff").splitlines():
        if fence:
            fence = "" if line.strip().startswith(fence) and not line.strip().strip(fence[0]) else fence
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif _DECLARATION.match(line):
            while kept and _DECORATOR.fullmatch(kept[-1]):
                kept.pop()
            kept.append("")
        elif not line.lstrip().startswith(">"):
            kept.append(_CODE.sub(" ", line))
    return "\n".join(kept)


class Attached(Body, type="attachments/added"):
    names: tuple[str, ...]
    """Each with how much of it the model got."""

    def describe(self) -> Description:
        return Description(text=f"Attached {', '.join(self.names)}")


class Attach(Record):
    ids: tuple[str, ...]
    """Of messages that the step has claimed."""
    max_bytes: int
    accepts_images: bool


class Attachments(Record):
    content: tuple[Content, ...] = ()
    names: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()


ATTACH_FILES = Effect("attach_files", Attach, Attachments)
