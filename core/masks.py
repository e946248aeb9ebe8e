"""Putting a placeholder where a secret's value is, and the value back where a file had it."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar
from urllib.parse import quote

from .errors import ToolError
from .json_values import map_text
from .records import Record, digest_of
from .secret_values import Secret

R = TypeVar("R", bound=Record)

MASKED_VALUE = "MASKED_VALUE"
_PLACEHOLDER = re.compile(r"\[masked:[\w.-]+:[0-9a-f]{6}\]")
_BESIDE_ITS_NAME = (
    "{}=",
    '{}="',
    "{}='",
    "{}: ",
    '{}: "',
    "{} = ",
    '{} = "',
    "{}': '",
    '{}": "',
    '{}":"',
    "{}: '",
)
_CUT_MARKS = ("… [line cut at ", " [... omitted end of long line]")
_CUT_LINE = re.compile(f"(?={'|'.join(map(re.escape, _CUT_MARKS))})")


class Mask:
    def __init__(self, secrets: Iterable[Secret] = (), salt: bytes = b"") -> None:
        """The salt keeps a placeholder from confirming a guess at its value."""
        self._salt = salt
        self._replacements: dict[bytes, bytes] = {}
        self._values: dict[str, str] = {}
        for secret in secrets:
            if secret.common:
                around = [(form.format(secret.name), "") for form in _BESIDE_ITS_NAME]
                # `password=password` is ordinary code.
                around += [] if "password".startswith(secret.value) else [("assword=", "")]
                for before, after in (*around, (":", "@")):
                    self._add(secret.name, secret.value, before, after)
            else:
                for spelling in _spellings(secret.value):
                    self._add(secret.name, spelling)
        self.longest = max(map(len, self._replacements), default=0)

    def __bool__(self) -> bool:
        return bool(self._replacements)

    def data(self, data: bytes) -> bytes:
        pattern = self._pattern_for(data)
        return pattern.sub(lambda found: self._replacements[found[0]], data) if pattern else data

    def text(self, text: str) -> str:
        """Also the start of a value, where a tool has cut a long line in the middle of it."""
        if not self:
            return text
        # The pattern would take seconds over a large result, and no other thread could run meanwhile.
        parts = _CUT_LINE.split(text) if any(mark in text for mark in _CUT_MARKS) else [text]
        *cut, last = (self.data(part.encode(errors="surrogatepass")) for part in parts)
        whole = b"".join([*(part[: len(part) - self.unfinished(part, least=4)] for part in cut), last])
        return whole.decode(errors="surrogatepass")

    def record(self, record: R) -> R:
        if not self:
            return record
        masked = map_text(plain := record.to_data(), self.text)
        return record if masked == plain else type(record).model_validate(masked)

    def unfinished(self, data: bytes, *, least: int = 1) -> int:
        """How many bytes at the end could be the start of a value, and so must wait for what follows."""
        tail, longest = data[-self.longest :], 0
        for needle in self._replacements:
            at = tail.find(needle[:least], max(len(tail) - len(needle) + 1, 0))
            while at >= 0 and not needle.startswith(tail[at:]):
                at = tail.find(needle[:least], at + 1)
            longest = max(longest, len(tail) - at if at >= 0 else 0)
        cut = len(tail) - longest
        # What waits must not be the end of a whole value, whose start would then be shown.
        recent = data[-2 * self.longest :] if longest else b""
        cut += len(recent) - len(tail)
        return next((len(recent) - start for start, end in self.spans(recent) if start < cut < end), longest)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        pattern = self._pattern_for(data)
        return [found.span() for found in pattern.finditer(data)] if pattern else []

    def hidden_spans(self, data: bytes) -> list[tuple[int, int]]:
        """As `spans`, without the names and marks beside a value, which stay in sight."""
        hidden = []
        for start, end in self.spans(data):
            shown = self._replacements[data[start:end]]
            hidden.append((start + shown.index(b"[masked:"), end - (len(shown) - shown.rindex(b"]") - 1)))
        return hidden

    def placeholder_in(self, text: str) -> str | None:
        return next((found for found in _PLACEHOLDER.findall(text) if found in self._values), None)

    def restored(self, text: str, file: bytes | None, name: str) -> str:
        """Text that the model wrote for a file. A value goes back only into a file that has it."""

        def value_of(found: re.Match[str]) -> str:
            value, literal = self._values.get(found[0]), found[0].encode() in (file or b"")
            if value is not None and os.fsencode(value) in (file or b"") and not literal:
                return value
            if literal and (value is None or os.fsencode(value) not in (file or b"")):
                return found[0]
            raise ToolError(
                f"nothing was written: {found[0]} stands for a secret value, which cannot be put in {name} "
                "this way. Leave it out, refer to its variable, or copy the file with a command.",
                code=MASKED_VALUE,
            )

        return _PLACEHOLDER.sub(value_of, text)

    def _add(self, name: str, value: str, before: str = "", after: str = "") -> None:
        label = re.sub(r"[^A-Za-z0-9_.-]", "", name.rpartition(":")[2])[:60] or "value"
        placeholder = f"[masked:{label}:{digest_of(self._salt + os.fsencode(value))[:6]}]"
        self._values[placeholder] = value
        self._replacements.setdefault(
            os.fsencode(before + value + after), os.fsencode(before + placeholder + after)
        )

    def _pattern_for(self, data: bytes) -> re.Pattern[bytes] | None:
        present = sorted((needle for needle in self._replacements if needle in data), key=len, reverse=True)
        return re.compile(b"|".join(map(re.escape, present))) if present else None


def _spellings(value: str) -> Iterator[str]:
    """As it is, and as programs print it: in JSON, a URL, UTF-16 or base64, or with other bytes replaced."""
    raw = os.fsencode(value)
    yield from (value, json.dumps(value)[1:-1], quote(raw, safe=""), raw.decode(errors="replace"))
    yield "\0".join(value)
    for skipped in range(3) if len(raw) >= 12 else ():
        whole_groups = raw[skipped:][: (len(raw) - skipped) // 3 * 3]
        yield base64.b64encode(whole_groups).decode()
