"""A setting as the page sees it, and the checks that all kinds share."""

import hmac
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pydantic import Field

from ....core.credentials import URL_LOGIN
from ....core.documents import unknown
from ....core.errors import PerdureError, SetupError
from ....core.records import Record, Typed
from ....core.secret_values import looks_random
from ...login import Trial

HIDDEN = "••••"
_VERSION_KEY = secrets.token_bytes(32)
_VARIABLE = r"\$\{[^}:]*\}"
_URL = re.compile(r"(?P<origin>\w+://[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)", re.DOTALL)


class Item(Record):
    name: str
    version: str
    """Changes whenever what is saved of this item does."""
    summary: str = ""
    values: dict[str, str] | None = None
    """The fields of its form, without secrets. None if it cannot be changed."""
    removable: bool = False
    has_key: bool = False
    problem: str | None = None


class Change(Typed):
    version: str | None = None
    """That of the item as it was read. None for a new one."""
    values: dict[str, str] = Field(default={}, max_length=20, repr=False)
    """Only the fields that change."""


@dataclass(frozen=True)
class Edit:
    name: str
    values: dict[str, str]
    trial: Trial
    unchanged: Callable[[], None]
    """Raises if the item has changed. Call it again just before writing, after anything slow."""

    def require_fields(self, *known: str) -> None:
        for name in self.values:
            if name not in known:
                raise SetupError(unknown("field", name, known))


def version_of(*saved: object) -> str:
    """Keyed, so that it tells nothing of a secret among them."""
    return hmac.new(_VERSION_KEY, ascii(saved).encode(), "sha256").hexdigest()[:32]


def require_version(items: Iterable[Item], name: str, version: str | None) -> None:
    found = next((item for item in items if item.name.casefold() == name.casefold()), None)
    if found and (version is None or found.name != name):
        raise SetupError(f"There is already one named {found.name}.", code="EXISTS")
    if version != (found and found.version):
        what = "changed" if found else "removed"
        raise PerdureError(f"Nothing was saved: {name} was {what} after this page read it.", code="CHANGED")


def only_variables(value: str) -> bool:
    """As in `Bearer ${TOKEN}`, which is no secret."""
    return re.fullmatch(rf"(?:Bearer |Basic )?(?:{_VARIABLE})*", value) is not None


def veiled_url(url: str) -> str:
    """Some services put a key in the login, the query or a part of the path."""
    if not (parts := _URL.fullmatch(URL_LOGIN.sub(f"{HIDDEN}@", url))):
        return url
    path = (
        HIDDEN if looks_random(part) and not only_variables(part) else part
        for part in parts["path"].split("/")
    )
    return parts["origin"] + "/".join(path) + (parts["query"] and f"?{HIDDEN}")


def require_whole(text: str) -> str:
    if HIDDEN in text:
        raise SetupError(f"{HIDDEN} stands for a hidden part. To change that value, type all of it.")
    return text
