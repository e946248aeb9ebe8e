"""What a script does, for a plugin that has rules of its own."""

from dataclasses import dataclass

from .rules import Match, match_prefix
from .scripts import UNKNOWN, Words
from .wrappers import Part, Reading


@dataclass(frozen=True)
class Inspection:
    """In a word, NUL stands for text that is known only once the script runs."""

    commands: tuple[Words, ...]
    """Also those that others run, as `sudo` and `xargs` do."""
    plain: tuple[Words, ...] | None
    """The outermost commands, if the script surely does nothing but run them."""
    redirects: tuple[tuple[str, bool], ...]
    """Each file, and whether it is written."""

    def runs(self, prefix: Words) -> Match:
        found = {match_prefix(prefix, words) for words in self.commands}
        return "yes" if "yes" in found else "maybe" if "maybe" in found else "no"


def inspect_script(text: str) -> Inspection:
    reading = Reading(text)
    outermost = tuple(words for part in reading.parts for words in _unwrapped(part))
    return Inspection(
        commands=tuple(part.words for top in reading.parts for part in top.walk()),
        plain=outermost if reading.plain and not any(UNKNOWN in words[0] for words in outermost) else None,
        redirects=tuple(reading.redirects),
    )


def _unwrapped(part: Part) -> list[Words]:
    return (
        [words for inner in part.inner for words in _unwrapped(inner)] if part.transparent else [part.words]
    )
