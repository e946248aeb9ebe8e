"""Reading `@path`, `@path:10-20` and `@"a path"` out of a sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..records import START, prose

_LINES = r"(?::|#L?)(?P<first>\d{1,9})(?:[-–]L?(?P<last>\d{1,9})|:\d{1,9})?"
_MENTION = re.compile(
    rf"""{START}(?!session:|@|[\w.]+\()(?:
        (?:"(?P<double>[^"\n]{{1,1000}})"|“(?P<curly>[^”\n]{{1,1000}})”|'(?P<single>[^'\n]{{1,1000}})')
        (?P<after>[:\#][L\d–:-]{{1,30}})?
        |(?P<bare>(?:\\\ |(?!,@)[^\s，。、；：！？]){{1,1000}})
    )""",
    re.VERBOSE,
)
_RANGED = re.compile(rf"(?P<name>.+?){_LINES}")
_PUNCTUATION = ".,;:!?)]}>*\"'”’…）"
_PATH = re.compile(r"(?:\.{1,2}|~)?/.+|.*/|.+\.[A-Za-z][A-Za-z0-9]{0,3}")


@dataclass(frozen=True)
class Target:
    name: str
    first: int | None = None
    last: int | None = None


@dataclass(frozen=True)
class Mention:
    readings: tuple[Target, ...]
    """What it may mean, the most literal first: a comma after it may be the name's or the sentence's."""
    surely_a_path: bool
    """Unlike `@alice` or `@types/node`, so the user is told if there is no such file."""


def mentions_in(text: str) -> Iterator[Mention]:
    for found in _MENTION.finditer(prose(text)):
        if quoted := found["double"] or found["curly"] or found["single"]:
            after = (found["after"] or "").rstrip(":-")
            yield Mention(tuple(_readings(quoted + after)), surely_a_path=True)
            continue
        word = found["bare"].replace("\\ ", " ")
        trimmed = re.sub(r"['’]s$", "", word.rstrip(_PUNCTUATION))

        if trimmed.strip("/"):
            readings = tuple(dict.fromkeys([Target(word), *_readings(trimmed)]))
            yield Mention(readings, surely_a_path=bool(_PATH.fullmatch(readings[-1].name)))


def _readings(word: str) -> Iterator[Target]:
    yield Target(word)
    if ranged := _RANGED.fullmatch(word):
        first, last = sorted((int(ranged["first"]), int(ranged["last"] or ranged["first"])))
        yield Target(ranged["name"], max(first, 1), max(last, 1))
