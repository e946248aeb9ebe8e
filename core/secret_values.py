"""Which values of variables are worth masking. A plain one, such as `true` or `localhost`, is not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from .credentials import SETTING, URL_LOGIN, is_secret_name

_ABOUT_A_SECRET = re.compile(
    r"(?i)(^|[_.-])(ttl|file|path|dir|name|type|mode|method|provider|backend|prefix|length|size|algorithm|"
    r"enabled|required|domain|host|port|issuer|audience|expiry|expires_in|lifetime|timeout|user|username|email)$"
)
_NO_VALUE = re.compile(r"(?i)true|false|yes|no|on|off|null|none|\d{1,5}|\$\{?\w+\}?|\$\(.*\)|.{0,2}")
_LOCATION = re.compile(r"[a-z][a-z0-9+.-]*://\S*|[.~]{0,2}/[\w./ -]*")
_WORD = re.compile(r"[A-Za-z0-9]+")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_WORDS = re.compile(r"[a-z_]{1,15}|([A-Z][a-z]+){1,4}[A-Z]{0,3}")
_SURELY_SECRET = re.compile(r"(?i)passw|phrase|secret|(pass|pwd?|token|api.?key)$")
_STOCK = """
    postgres postgresql mysql mariadb mongo mongodb redis rabbitmq minio minioadmin elastic keycloak docker
    password passwd pass secret token key api admin root user guest changeme change me this example sample
    default dummy fake placeholder test testing dev development local localhost production staging
    my your here
"""
_OF_STOCK_WORDS = re.compile(rf"(?i)(({'|'.join(_STOCK.split())})[_. -]?){{1,4}}|1234567?8?9?0?|x+")


@dataclass(frozen=True)
class Secret:
    name: str
    value: str
    common: bool = False
    """It could be an ordinary word, as the password `postgres` is, so it counts only beside its name."""


def secrets_in(name: str, value: str, *, of_a_secret_file: bool) -> Iterator[Secret]:
    """In a file of secrets, whatever looks random is one, under any name."""
    value = value.strip()
    if "\n" in value:
        lines = (
            (line.strip() for line in value.splitlines()) if of_a_secret_file or is_secret_name(name) else ()
        )
        yield from (Secret(name, line) for line in lines if len(line) >= 16 and looks_random(line))
        return
    parts = [*_inside(name, value)]
    yield from parts
    if _NO_VALUE.fullmatch(value):
        return
    named = is_secret_name(name) and not _ABOUT_A_SECRET.search(name)
    random = (named or of_a_secret_file) and not parts and looks_random(value)
    if not (random or (named and not _LOCATION.fullmatch(value))):
        return
    yield _secret(name, value)
    yield from (Secret(name, word) for word in _WORD.findall(value) if len(word) >= 20 and looks_random(word))


def looks_random(text: str) -> bool:
    """Some word of it goes back and forth between letters and digits, or between cases, as no name does."""
    for word in _WORD.findall(text) if len(text) >= 8 else ():
        runs = _RUN.findall(word)
        if len(word) >= 6 and len(runs) >= 3 and len(word) / len(runs) < 3.5:
            return True
        if len(word) >= 20 or (len(word) >= 12 and not word.isalpha() and not word.isdigit()):
            return True
    return False


def _inside(name: str, value: str) -> Iterator[Secret]:
    """The passwords of URLs, and settings such as `Password=...;` and `?token=...`."""
    found = [
        login["password"] or (login["user"] if looks_random(login["user"]) else "")
        for login in URL_LOGIN.finditer(value)
    ]
    found += [setting["value"] for setting in SETTING.finditer(value) if is_secret_name(setting["name"])]
    for text in dict.fromkeys([*found, *map(unquote, found)]):
        if not _NO_VALUE.fullmatch(text):
            yield _secret(name, text, surely=True)


def _secret(name: str, value: str, *, surely: bool = False) -> Secret:
    """`COOKIE_SAMESITE=strict` must not mask every `strict` in the project's code."""
    setting = not (surely or _SURELY_SECRET.search(name)) and _WORDS.fullmatch(value)
    return Secret(name, value, common=len(value) < 6 or bool(setting or _OF_STOCK_WORDS.fullmatch(value)))
