"""Base classes for the data that is logged, stored or sent."""

import hashlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, ValidationError
from pydantic_core import CoreSchema, from_json

from .field_docs import field_docs

_PARSER_DEPTH = 200
"""How deeply nested JSON may be for pydantic to read it. It writes more."""


class Record(BaseModel):
    """Immutable JSON data. Fields that are None are left out when it is written."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()

    def to_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Typed(Record):
    """A record that a person may write by hand, where an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler, /
    ) -> dict[str, Any]:
        """The docstring under a field describes it. Reading them at import would slow every command."""
        result = handler(schema)
        properties = handler.resolve_ref_schema(result).get("properties", {})
        for name, text in field_docs(cls).items():
            if (field := cls.model_fields.get(name)) and (
                found := properties.get(field.alias or name)
            ) is not None:
                found.setdefault("description", text)
        return result


def digest_of(data: bytes) -> str:
    """The name of some content: 128 bits of its SHA-256, in hex."""
    return hashlib.sha256(data).hexdigest()[:32]


def check_nesting(json: bytes, limit: int) -> None:
    """Raise `ValueError` for valid JSON that nests deeper than `limit`, which leaves room to wrap it."""
    if json.count(b"{") + json.count(b"[") > limit:
        spare = _PARSER_DEPTH - limit
        try:
            from_json(b"[" * spare + json + b"]" * spare)
        except ValueError:
            raise ValueError(f"the JSON is nested more than {limit} levels deep") from None


def explain(error: BaseException) -> str:
    """The text of an exception and its causes, on one line."""
    parts: list[str] = []
    cause: BaseException | None = error
    while cause is not None and len(parts) < 8:
        text = _problems(cause) if isinstance(cause, ValidationError) else str(cause) or type(cause).__name__
        if not any(text in earlier for earlier in parts):
            parts.append(text)
        cause = cause.__cause__
    return shorten(": ".join(parts).encode(errors="replace").decode(), 4000)


def _problems(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" if problem["loc"] else problem["msg"]
        for problem in error.errors(include_url=False, include_input=False)[:10]
    )


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, ending in an ellipsis if any were cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int) -> str:
    """The text on one line, of at most `limit` characters."""
    return shorten(" ".join(text[: limit * 4].split()), limit)
