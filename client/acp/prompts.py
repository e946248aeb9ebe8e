"""An editor's prompt as a message."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from ...core.errors import SetupError
from ...core.messages import Text
from ...core.options import Options
from ...core.wire import Prompt
from .markdown import fenced

Part = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_LINES = re.compile(r"L?(\d+)(?:[-:]L?(\d+))?")


@dataclass
class Typed:
    """A linked file becomes an `@` mention, which the worker reads as it does for every front end.

    Embedded text is not read again, since it may be a buffer that is not saved.
    """

    text: str = ""
    embedded: list[str] = field(default_factory=list[str])
    images: list[bytes] = field(default_factory=list[bytes])

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Typed":
        typed = cls()
        for before, part in zip([None, *parts], parts, strict=False):
            typed._add(part, "\n" if isinstance(before, schema.TextContentBlock) else " ")
        return typed

    @property
    def whole(self) -> str:
        return "".join([self.text, *self.embedded])

    def prompt(self, id: str) -> Prompt:
        return Prompt(id=id, text=self.text or None, content=tuple(Text(text=one) for one in self.embedded))

    def _add(self, part: Part, gap: str) -> None:
        match part:
            case schema.TextContentBlock(text=text):
                self._write(text, gap)
            case schema.ImageContentBlock(data=data):
                self.images.append(_decoded(data, f"image {len(self.images) + 1}"))
            case schema.ResourceContentBlock(uri=uri):
                self._write(_mention(uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                self._write(name := _name(resource.uri))
                self.embedded.append(f"\n\n{name}, as the editor has it:\n{fenced(resource.text)}")
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
                if (resource.mime_type or "").lower().startswith("image/"):
                    self.images.append(_decoded(resource.blob, resource.uri))
                elif _place(resource.uri):
                    self._write(_mention(resource.uri))
                else:
                    raise SetupError(f"{resource.uri} is neither text, an image nor a file")
            case _:
                raise SetupError("a prompt cannot hold audio")

    def _write(self, text: str, gap: str = " ") -> None:
        touching = self.text[-1:].strip() and text[:1].strip()
        self.text += gap + text if touching else text


def has_embedded_text(part: Part) -> bool:
    return isinstance(getattr(part, "resource", None), schema.TextResourceContents)


def without_secrets(parts: Sequence[Part], session: str, options: Options, root: Path) -> list[Part]:
    """Masks embedded text. A file of secrets becomes a link, which the worker refuses as it does `@.env`."""
    from ...host.masking import holds_secrets, mask_here

    mask = mask_here(session, options, root)

    def cleared(part: Part) -> Part:
        match part:
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents(uri=uri, text=text)
            ):
                if (place := _place(uri)) and holds_secrets(Path(place[0])):
                    return schema.ResourceContentBlock(name=place[0], uri=uri)
                masked = schema.TextResourceContents(uri=uri, text=mask.text(text))
                return schema.EmbeddedResourceContentBlock(resource=masked)
            case _:
                return part

    return list(map(cleared, parts))


def _place(uri: str) -> tuple[str, str] | None:
    """The path of a `file:` URI, and its lines as `:A-B`."""
    if not uri.lower().startswith("file:"):
        return None
    parts = urlsplit(uri)
    lines = _LINES.fullmatch(parts.fragment)
    return unquote(parts.path), ":" + "-".join(filter(None, lines.groups())) if lines else ""


def _name(uri: str) -> str:
    return "".join(_place(uri) or uri)


def _mention(uri: str) -> str:
    place = _place(uri)
    return f'@"{place[0]}"{place[1]}' if place and '"' not in place[0] else _name(uri)


def _decoded(data: str, name: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise SetupError(f"{name} is not base64") from None
