"""Reading the JSON that both forges share, and the marks hidden in its text."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from .....plugin import shorten
from ...forge import Check

MAX_TEXT = 60_000
"""In characters, of what is posted. GitHub takes 65,536."""
MAX_READ = 66_000
_MARK = re.compile(r"^<!-- perdure:(\S+) -->[ \r]*$", re.MULTILINE)

Data = dict[str, Any]
Verdict = Literal["approved", "changes", "commented"]
Reviews = list[tuple[Data, Verdict | None]]
"""Oldest first. One that was dismissed has no verdict."""


class Labelling(NamedTuple):
    name: str
    by: str
    at: float


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def marked(text: str, mark: str) -> str:
    if not re.fullmatch(r"[!-=?-~]{1,200}", mark):
        raise ValueError(f"{mark!r} cannot be a mark")
    return f"{shorten(_MARK.sub('', text).rstrip(), MAX_TEXT)}\n\n<!-- perdure:{mark} -->"


def login_of(data: Data, field: str = "user") -> str:
    """Empty for an account that was deleted, and for what Gitea has imported under the importer's name."""
    return "" if data.get("original_author") else (data.get(field) or {}).get("login") or ""


def standing(reviews: Reviews) -> dict[str, Verdict | None]:
    """Each person's latest verdict. A mere comment changes nothing."""
    return {login_of(data): verdict for data, verdict in reviews if verdict != "commented"}


def not_begun(names: Iterable[str]) -> list[Check]:
    summary = "It is required, and has not begun."
    return [Check(name=name, state="pending", id=f"required:{name}", summary=summary) for name in names]


def text_of(data: Data) -> str:
    """A browser sends CRLF."""
    return shorten(_MARK.sub("", data.get("body") or "").replace("\r\n", "\n").rstrip(), MAX_READ)


def last_mark(data: Data) -> str | None:
    """Whoever wrote it. One inside a quotation does not count."""
    return next(reversed(_MARK.findall(data.get("body") or "")), None)
