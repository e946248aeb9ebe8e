"""Holds calls against permission rules. Deny and ask rules match widely, and allow rules to the letter."""

import asyncio
import glob as on_disk
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from ipaddress import ip_address
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wcmatch import glob

from ....plugin import inspect_script, paths
from ..names import covers, with_family
from ..records import Ruling
from .settings import MAX_RULES, PATH_TOOLS, Rule
from .trust import Policy

_READERS = """
    cat head tail sed awk grep egrep rg less more cp mv base64 xxd od hexdump strings sort uniq wc diff cut
    tac nl jq source . tee
"""
_WRITERS = ("tee", "rm", "mv", "touch", "truncate", "chmod", "ln")
_PATTERN_FIRST = ("sed", "awk", "grep", "egrep", "rg", "jq")
_SYNTAX = glob.GLOBSTAR | glob.DOTGLOB | glob.IGNORECASE
_UNKNOWN = "\0"


@dataclass
class Attempt:
    """A call, in Claude Code's terms."""

    policy: Policy
    names: tuple[str, ...]
    given: dict[str, Any]
    typed: bool = False
    """Its command is typed into a program, which may be no shell."""

    def ruling(self) -> Ruling:
        rules = [rule for rule in self.policy.rules if rule.kind != "allow"]
        for kind in ("deny", "ask"):
            if rule := next((rule for rule in rules if rule.kind == kind and self.matches(rule)), None):
                return Ruling(kind=kind, rule=rule.text)
        for rule in rules if "Bash" in self.names and not self.typed else ():
            if rule.tool == "Bash" and (prefix := _prefix(rule)) and self._script.runs(prefix) == "maybe":
                return Ruling(kind="ask", rule=rule.text, unsure=True)
        return Ruling()

    def allows(self, grant: str, more: Iterable[Rule]) -> bool:
        """A rule gives the network, and neither a port of this machine nor a way out of the sandbox."""
        rules = [rule for rule in (*self.policy.rules, *more) if rule.kind == "allow"]
        if grant.startswith("fetch:"):
            return any(rule.tool == "WebFetch" and self.matches(rule) for rule in rules)
        if self.typed or "Bash" not in self.names or not re.fullmatch(r"network|host:[\w.-]+", grant):
            return False
        patterns, commands = (
            [rule.pattern or "*" for rule in rules if rule.tool == "Bash"],
            self._script.plain,
        )
        return bool(commands) and all(any(_fits(one, words) for one in patterns) for words in commands)

    def matches(self, rule: Rule) -> bool:
        pattern = rule.pattern
        if pattern and rule.tool in PATH_TOOLS:
            touched = (path for path, written in self._files if written or rule.tool == "Read")
            return any(map(matcher_of(self.policy, rule), touched))
        if not covers([rule.tool], with_family(self.names)):
            return False
        if pattern is None:
            return True
        key, _, value = pattern.partition(":")
        if key == "domain" and rule.tool == "WebFetch":
            return fnmatchcase(_host(str(self.given.get("url"))), value.strip().lower().removesuffix("."))
        if key in self.given and key != "command":
            return fnmatchcase(str(self.given[key]).lower(), value.strip().lower())
        if rule.tool == "Bash":
            return self._runs(rule, pattern)
        subject = self.given.get("subagent_type" if rule.tool == "Agent" else "skill")
        return isinstance(subject, str) and _fits(pattern.lower(), (subject.lower(),))

    def _runs(self, rule: Rule, pattern: str) -> bool:
        if (prefix := _prefix(rule)) and self._script.runs(prefix) == "yes":
            return True
        commands = [(self._command.strip(),), *self._script.commands]
        return any(_fits(pattern, one) or _fits(pattern, (Path(one[0]).name, *one[1:])) for one in commands)

    @property
    def _command(self) -> str:
        return str(self.given.get("command", ""))

    @cached_property
    def _script(self) -> Any:
        return inspect_script(self._command)

    @cached_property
    def _files(self) -> list[tuple[Path, bool]]:
        """Each as it is named and where it leads, and whether it is changed."""
        cwd, family = Path(self.policy.cwd), with_family(self.names)
        folders = [cwd / str(self.given.get("workdir") or ".")]
        if "Bash" in family:
            moves = [words[-1] for words in self._script.commands if words[0] in ("cd", "pushd")][:8]
            for move in moves:
                name = os.path.expanduser(move.replace(_UNKNOWN, ""))  # noqa: PTH111 - never raises
                folders += {folders[0] / name, folders[-1] / name}
            named = [
                *self._script.redirects,
                *(one for words in self._script.commands for one in _operands(words)),
            ]
        elif {*PATH_TOOLS} & {*family} and (name := self.given.get("file_path") or self.given.get("path")):
            named = [(str(name), "Edit" in family)]
        else:
            return []
        found = (
            (path, written) for name, written in named for one in folders for path in _expanded(one, name)
        )
        return [
            (Path(form(path)), written)
            for path, written in found
            for form in (os.path.normpath, os.path.realpath)
        ]


async def is_public(host: str) -> bool:
    """A host that is granted by name may be on a private network, which `network` does not open."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
    except (OSError, UnicodeError):
        return True  # Only a proxy can find it.
    return all(ip_address(entry[4][0]).is_global for entry in found)


def matcher_of(policy: Policy, rule: Rule) -> Callable[[Path], bool]:
    """As in `.gitignore`, a bare name counts at any depth, and a folder stands for all that is in it."""
    base = policy.bases.get(rule.source, (policy.root,))[0]
    folders = (policy.cwd, policy.root, str(paths.claude_folder()) if rule.source.startswith("~/") else base)
    compiled = _matcher(rule.pattern or "", *folders, str(Path.home().resolve()))
    return lambda path: compiled.match(str(path))


@lru_cache(maxsize=MAX_RULES)
def _matcher(pattern: str, cwd: str, root: str, base: str, home: str) -> Any:
    if pattern.startswith("//"):
        folders, rest = [""], pattern[2:]
    elif pattern.startswith(("~/", "/")):
        folders, rest = [home] if pattern[0] == "~" else [base, root], pattern.removeprefix("~")[1:]
    else:
        folders, rest = [cwd, root], pattern.removeprefix("./")
        if "/" not in rest.rstrip("/") or re.fullmatch(r"[^/.][^/]*/\*\*", pattern):
            rest = f"**/{rest}"
    full = {f"{glob.escape(folder.rstrip('/'))}/{rest.rstrip('/')}" for folder in folders}
    return glob.compile([*full, *(f"{one}/**" for one in full)], flags=_SYNTAX)


def _operands(words: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    program, options = Path(words[0]).name or words[0], [word for word in words if word.startswith("-")]
    files = [word for word in words[1:] if not word.startswith("-")]
    if program in _PATTERN_FIRST and not {"-f", "--file"} & {*options}:
        files = files[1:]
    in_place = program == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", one) for one in options)
    if program in (*_READERS.split(), *_WRITERS):
        for at, name in enumerate(files, 1):
            yield name, in_place or program in _WRITERS or (program == "cp" and at == len(files))


def _expanded(folder: Path, name: str) -> list[Path]:
    """Part of a name that only the shell knows is taken for a wildcard."""
    path = folder / os.path.expanduser(name)  # noqa: PTH111 - never raises
    if _UNKNOWN not in name:
        return [path] if _UNKNOWN not in str(folder) else []
    pattern = on_disk.escape(str(path)).replace(_UNKNOWN, "*")
    return [*map(Path, islice(on_disk.iglob(pattern), 1000))] if name.strip(_UNKNOWN) else []  # noqa: PTH207


def _prefix(rule: Rule) -> tuple[str, ...] | None:
    """The first words of a command, for a rule that names only those."""
    found = re.fullmatch(r"([^*|&;<>$`()'\"\\]+)[: ]\*", rule.pattern or "")
    return tuple(found[1].split()) if found else None


def _fits(pattern: str, words: tuple[str, ...]) -> bool:
    """`*` is any text. At the end, after a space or a colon, it may also be none."""
    plain = re.sub(r"[?\[]", r"[\g<0>]", re.sub(r":\*$", " *", pattern))
    forms = {plain, plain.removesuffix(" *")}
    # As it was written, in either kind of quotes.
    texts = {" ".join(words), shlex.join(words), shlex.join(words).replace("'", '"')}
    return any(fnmatchcase(text, form) for text in texts for form in forms)


def _host(url: str) -> str:
    try:
        return (urlsplit(url.strip() if "://" in url else f"//{url.strip()}").hostname or "").removesuffix(
            "."
        )
    except ValueError:
        return ""
