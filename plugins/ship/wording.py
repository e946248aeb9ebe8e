"""Text that crosses between a forge and the model. In each direction it must stay text."""

import re

from ...plugin import shorten
from .records import MAX_POST_CHARS

SIGNATURE = "<sub>Written by Perdure, a coding agent.</sub>"
_JOINER = "\u2060"
"""It has no width, and breaks whatever a forge or a bot would recognise."""
_UNSEEN = re.compile(r"[\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")
_HIDDEN = re.compile(
    r"""
    (?P<shown>^(```|~~~).*?(?:^\2|\Z) | \\[\\`] | `[^`\n]+`)                  # code, or an escape
    | <!--.*?(?:-->|\Z)
    | ^[ ]{0,3}\[[^\]^\n]{1,999}\]:[ \t]*(?:\#|<>)[ \t]+[("'][^\n]*           # [//]: # (a comment)
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_ACTIVE = re.compile(
    r"""
    (?<![A-Za-z0-9])@(?=\w)                 # a mention
    | &(?=\#\w+;|commat;)                   # or one in disguise
    | <(?=!--|img|picture|video|audio)      # a mark, or something that loads by itself
    | !(?=\[)
    | ^[ \t]*[/!](?=[a-z])                 # a command for a bot
    | \b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)(?=[:\s]+\S*(?:[#!]|GH-|/issues/)\d)
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def quoted(text: str, limit: int) -> str:
    """In a fence that nothing in it can close."""
    text = shorten(text.replace("\r\n", "\n").strip(), limit)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def as_people_see_it(markdown: str) -> str:
    """Without comments and invisible characters, which the person who chose to act on it has not seen."""
    return _HIDDEN.sub(lambda found: found["shown"] or "", _UNSEEN.sub("", markdown))


def inert(text: str) -> str:
    """It reads the same, and mentions, closes, commands and marks nothing. Bots look inside code too."""
    return _ACTIVE.sub(lambda found: found[0] + _JOINER, shorten(text.strip(), MAX_POST_CHARS))
