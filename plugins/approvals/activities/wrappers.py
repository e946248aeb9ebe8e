"""The commands that another command runs, such as those behind `sudo`, `xargs` and `bash -c`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from .scripts import UNKNOWN, Words, parse

MAX_DEPTH = 12
MAX_PARTS = 2000
_SHELLS = frozenset(("bash", "sh", "dash", "ash", "zsh", "ksh", "fish"))
_TRANSPARENT = frozenset(("command", "env", "exec", "nice", "nohup", "time", "timeout"))
"""With no options, they change nothing about what a command may do."""
_OTHERS = (
    *("builtin", "busybox", "caffeinate", "chronic", "chrt", "coproc", "doas", "fakeroot", "ionice"),
    *("ltrace", "parallel", "script", "setsid", "stdbuf", "strace", "sudo", "unbuffer", "unshare"),
    *("watch", "xargs", "xvfb-run", "npx", "bunx", "uvx"),
    *("uv run", "poetry run", "pipenv run", "pdm run", "pipx run", "conda run"),
    *("bundle exec", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "uv tool run"),
)
_WRAPPERS: dict[str, int] = {
    **dict.fromkeys((*_TRANSPARENT, *_OTHERS), 0),
    **dict.fromkeys(("chroot", "flock", "runuser", "su", "taskset"), 1),
}
"""With the number of operands that come before the command."""
_RESERVED = frozenset(("{", "!", "if", "then", "else", "elif", "while", "until", "do"))
"""The grammar takes these for programs after `time` and `coproc`."""
TAKES_VALUE = re.compile(r"-[a-zA-Z]+|--[\w-]+")
"""An option after which the next word may be its value."""
_BEFORE_COMMAND = re.compile(r"(?s)\w+=.*|([\d.]+(e\d+)?|inf|infinity)[smhd]?")


@dataclass
class Part:
    words: Words
    offset: int | None = None
    """Where it starts among the words of the part that runs it."""
    transparent: bool = False
    inner: list["Part"] = field(default_factory=list)

    def walk(self) -> Iterator["Part"]:
        yield self
        for part in self.inner:
            yield from part.walk()


def program_of(words: Words) -> str:
    """Without a version, as in `npx vercel@latest`."""
    return re.sub(r"(?<=.)@.*", "", words[0].rpartition("/")[2]).casefold()


class Reading:
    """A script with all that it runs. What cannot be told is a part whose one word is unknown."""

    def __init__(self, text: str) -> None:
        self.plain, self._left = True, MAX_PARTS
        self.redirects: list[tuple[str, bool]] = []
        self.parts = self._script(text, 0)

    def _script(self, text: str, depth: int) -> list[Part]:
        """Text that is filled in later can hold any command, but the rest is still read."""
        script = parse(text.replace(UNKNOWN, "$_"))
        self.plain &= script.plain
        self.redirects += script.redirects
        parts = [self._part(words, depth) for words in script.commands[: max(self._left, 0) + 1]]
        return parts if script.certain and UNKNOWN not in text else [*parts, Part((UNKNOWN,))]

    def _part(self, words: Words, depth: int, offset: int | None = None) -> Part:
        self._left -= 1
        if depth > MAX_DEPTH or self._left < 0:
            return Part((UNKNOWN,))
        inner = [*self._inner(words, depth + 1)]
        return Part(words, offset, bool(inner) and _is_transparent(words, inner[0]), inner)

    def _inner(self, words: Words, depth: int) -> Iterator[Part]:
        program, rest = program_of(words), words[1:]
        if program in _SHELLS or program in ("source", "."):
            yield from self._script(_script_of_shell(rest), depth)
        elif program in ("eval", "trap", "alias"):
            given = [word for word in rest if word != "--"]
            scripts = {"eval": [" ".join(given)], "trap": given[:1]}
            for text in scripts.get(program) or [word.partition("=")[2] for word in given]:
                yield from self._script(text, depth)
        elif program == "find":
            for at, word in enumerate(words[:-1], 1):
                if word in ("-exec", "-execdir", "-ok", "-okdir"):
                    end = next((end for end in range(at + 1, len(words)) if words[end] in ";+"), None)
                    yield self._part(_filled(words[at:end], "{}"), depth, at)
        elif program in _RESERVED and rest:
            yield self._part(rest, depth, 1)
        elif program != "command" or rest[:1] not in (("-v",), ("-V",)):
            yield from self._wrapped(words, depth)

    def _wrapped(self, words: Words, depth: int) -> Iterator[Part]:
        """The word after an option may be its value or the command, so both are tried."""
        program = program_of(words)
        if (wrapper := _wrapper_of(words)) is None:
            return
        start, operands = wrapper
        added = (UNKNOWN,) if program in ("xargs", "parallel") else ()
        if added:
            placeholder = re.search(r"(?:^| )(?:-I ?|-i|--replace=)([^\s-]\S*)", " ".join(words))
            words = (words[0], *_filled(words[1:], placeholder[1] if placeholder else "{}"))
        found = False
        for at, word in enumerate(words[start:], start):
            if attached := re.fullmatch(r"(?s)(?:-[a-zA-Z]*?[Sc]|--split-string=|--command=)(.+\s.*)", word):
                yield from self._script(attached[1], depth)
            if word.startswith("-") or _BEFORE_COMMAND.fullmatch(word):
                continue
            found = True
            if re.search(r"[\s;|&]", word):
                yield from self._script(word, depth)
            else:
                yield self._part((*words[at:], *added), depth, at)
            if not TAKES_VALUE.fullmatch(words[at - 1]):
                if not operands:
                    return
                operands -= 1
            if self._left < 0:
                return
        if not found and program in ("su", "script", "sudo", "doas", "parallel", "unshare"):
            yield Part((UNKNOWN,))


def _wrapper_of(words: Words) -> tuple[int, int] | None:
    """Where its name ends, and its operands. Options may come within it, as in `uv --project app run`."""
    name = program_of(words)
    for at, word in enumerate(words):
        longer = f"{name} {word}" if at else name
        if longer in _WRAPPERS:
            return at + 1, _WRAPPERS[longer]
        if any(wrapper.startswith(f"{longer} ") for wrapper in _OTHERS):
            name = longer
        elif not (at and (word.startswith("-") or TAKES_VALUE.fullmatch(words[at - 1]))):
            break
    return None


def _filled(words: Words, placeholder: str) -> Words:
    """The word that follows `-I` names the placeholder, and is left out."""
    pairs = zip(("", *words), words, strict=False)
    return tuple("-I=" if before == "-I" else word.replace(placeholder, UNKNOWN) for before, word in pairs)


def _script_of_shell(arguments: Words) -> str:
    """Nothing for a file, which is a program like any other. Unknown for what comes on standard input."""
    flags, words = "", iter(arguments)
    for word in words:
        if word in ("--version", "--help"):
            return ""
        if not word.startswith(("-", "+")):
            if "c" in flags:
                return word
            piped = "s" in flags or word == UNKNOWN or word.startswith(("/dev/", "/proc/"))
            return UNKNOWN if piped else ""
        flags += "" if word.startswith("--") else word
        if re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", word):
            next(words, None)
    return UNKNOWN


def _is_transparent(words: Words, first: Part) -> bool:
    if words[0] in ("bash", "sh"):
        return len(words) == 3 and bool(re.fullmatch(r"-[eux]*c", words[1]))
    before = words[1 : first.offset]
    return words[0] in _TRANSPARENT and len(before) == (words[0] == "timeout")
