"""Holds a script against the user's rules. Deny and ask rules match widely, and allow rules to the letter."""

import re
import shlex
from collections.abc import Sequence
from functools import cache
from typing import Literal

from ....plugin import digest_of, one_line
from ..records import COMMAND, UNREAD, Allowance, Script, Verdict, WorkerConfig
from .scripts import UNKNOWN, Words
from .wrappers import TAKES_VALUE, Part, Reading, program_of

Match = Literal["yes", "maybe", "no"]
_LETTERS = re.compile(r"-[a-zA-Z]+")


def judge(config: WorkerConfig, script: Script) -> Verdict:
    """What is typed may be meant for any program, so only what clearly is a listed command counts there."""
    reading, asks = Reading(script.text), dict[str, str]()
    for part in (part for top in reading.parts for part in top.walk()):
        for rule in (*config.deny, *config.ask):
            match = match_prefix(prefix := _words(rule), part.words)
            if rule in config.deny and match == "yes":
                return Verdict(denied=rule)
            if match == "no" or (rule not in config.deny and _is_excepted(part, prefix, config.allow)):
                continue
            if match == "yes":
                asks[COMMAND + rule] = f"Your rules ask before `{rule}`."
            elif not script.typed:
                reason = f"Your rules name `{rule}`, and the text does not tell whether this command runs it."
                asks.setdefault(UNREAD + digest_of(script.text.encode(errors="replace")), reason)
    wanted = {grant for rule in config.allow for grant in rule.grants}
    allowable = reading.parts and reading.plain and not (asks or script.typed)
    gives = (
        grant
        for grant in sorted(wanted)
        if allowable and _allowed(reading.parts, [rule for rule in config.allow if grant in rule.grants])
    )
    return Verdict(asks={grant: one_line(why, 300) for grant, why in asks.items()}, gives=tuple(gives))


@cache
def _words(rule: str) -> Words:
    return tuple(shlex.split(rule))


def _allowed(parts: Sequence[Part], rules: Sequence[Allowance]) -> bool:
    """A rule such as `uv run pytest` also speaks for the inner command that it names."""
    for part in parts:
        named = _longest(part, rules)
        inner = [one for one in part.inner if one.offset is None or one.offset >= named]
        if not ((named or part.transparent) and _allowed(inner, rules)):
            return False
    return True


def _longest(part: Part, rules: Sequence[Allowance]) -> int:
    prefixes = (_words(rule.command) for rule in rules)
    return max((len(prefix) for prefix in prefixes if part.words[: len(prefix)] == prefix), default=0)


def _is_excepted(part: Part, prefix: Words, rules: Sequence[Allowance]) -> bool:
    """Only by a rule that goes on where the ask rule ends, as `git status` does after `git`."""
    longer = [rule for rule in rules if _words(rule.command)[: len(prefix)] == prefix]
    return _longest(part, longer) > len(prefix)


def match_prefix(prefix: Words, words: Words) -> Match:
    """Options may stand anywhere: `git push -f` matches `/usr/bin/git -C app push origin -uf`."""
    wanted, program = program_of(prefix), program_of(words)
    if program != wanted:
        return "maybe" if _could_be(program, wanted) else "no"
    given, operands = words[1:], [word for word in prefix[1:] if not word.startswith("-")]
    options = (_has_option(given, word) for word in prefix[1:] if word.startswith("-"))
    found = {_has_operands(given, operands), *options}
    return "no" if "no" in found else "maybe" if "maybe" in found else "yes"


def _has_option(words: Words, option: str) -> Match:
    letters = {letter for word in words if _LETTERS.fullmatch(word) for letter in word}
    clustered = len(option) <= 4 and _LETTERS.fullmatch(option) and letters.issuperset(option)
    if clustered or any(option in (word, word.partition("=")[0]) for word in words):
        return "yes"
    return "maybe" if any(_could_be(word, option) for word in words) else "no"


def _has_operands(words: Words, operands: Sequence[str]) -> Match:
    """A word after an option may be that option's value, so it can be passed over."""
    left, unsure = [*operands], False
    for before, word in zip(("", *words), words, strict=False):
        if left and word == left[0]:
            left.pop(0)
        elif left and _could_be(word, left[0]):
            unsure = True
        elif left and not (word.startswith(("-", "+")) or TAKES_VALUE.fullmatch(before)):
            break
    return "yes" if not left else "maybe" if unsure else "no"


def _could_be(word: str, text: str) -> bool:
    known = word.split(UNKNOWN)
    return len(known) > 1 and text.startswith(known[0]) and text.endswith(known[-1])
