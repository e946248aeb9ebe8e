"""The files that decide which tests a check runs, and how."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from typing import Any, Protocol

RUNNER = re.compile(r"/(_?pytest|jest(-[a-z-]+)?|@?vitest|mocha|phpunit|sitecustomize\.py)(/|$)")
"""Matches the files of a test runner among a project's dependencies."""
_CONFIG = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|(site|user)customize\.py|\.coveragerc"
    r"|(jest|vitest|playwright|cypress|ava|karma)\.(config|conf|setup|workspace)\..+|setupTests\..+"
    r"|\.(mocharc|nycrc|c8rc|rspec)(\..+)?|phpunit\.xml(\.dist)?|nextest\.toml|.+\.runsettings"
)
_OF_TOOLS = re.compile(
    r"\.?(ruff|mypy|pyright|eslint|flake8|pylint|biome|golangci|clippy|rubocop|ts(?=config))"
)
_RUNNERS = {
    "make": "(GNUm|[Mm])akefile",
    "just": r"\.?[Jj]ustfile",
    "rake": "Rakefile",
    "task": r"Taskfile\.ya?ml",
}
_TESTING = frozenset({"pytest", "coverage", "tox", "jest", "mocha", "ava", "vitest", "nyc", "c8"})
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl|php|tsx|bun|deno")
_PREFIX = re.compile(r"\w+=.*|-.*|\d+\w?|env|time|timeout|exec|nice|uv|poetry|pdm|hatch|pipenv|npx|run")
_SCRIPT = re.compile(r".*\.(ba)?sh|(.*/)?(scripts?|bin|\.?ci|tools)/.*")
_BUILD_FILE = re.compile(r"pom\.xml|build\.gradle(\.kts)?|CMakeLists\.txt|Cargo\.toml|vite\.config\..+")
_OF_TESTS = re.compile(r"(?i)test|surefire|harness|exclude|include")


class Text(Protocol):
    def __call__(self, path: str, *, old: bool) -> str | None:
        """A file's content before or after the change. None if it is not there."""
        ...


class Harness:
    def __init__(self, command: str, cwd: str, text: Text) -> None:
        self._text, self._words = text, set(re.findall(r"[\w:-]+", command))
        self._scripts = set(_programs(command, cwd))
        sources = [*self._scripts, *(posixpath.join(cwd, name) for name in self._task_files())]
        while sources:
            content = text(posixpath.normpath(sources.pop()), old=True) or ""
            self._words |= set(re.findall(r"[\w:-]+", content))
            further = {path for path in _programs(content, cwd) if _SCRIPT.fullmatch(path)} - self._scripts
            self._scripts |= further
            sources += further

    def objection(self, path: str) -> str | None:
        name = posixpath.basename(path)
        runners = (pattern for word, pattern in _RUNNERS.items() if word in self._words)
        if path in self._scripts or any(re.fullmatch(pattern, name) for pattern in runners):
            return "changed the check's own script"
        tool = _OF_TOOLS.match(name)
        of_tool = tool and not name.endswith(".py") and tool[1].replace("ts", "tsc") in self._words
        if (
            _CONFIG.fullmatch(name)
            or of_tool
            or self._settings(path, old=True) != self._settings(path, old=False)
        ):
            return "changed the test configuration in"
        return None

    def _task_files(self) -> Iterator[str]:
        if "make" in self._words:
            yield "Makefile"
        if self._words & {"npm", "pnpm", "yarn", "bun"}:
            yield "package.json"

    def _settings(self, path: str, *, old: bool) -> object:
        """The part of a project's general settings that bears on its check."""
        name = posixpath.basename(path)
        if not (name in ("pyproject.toml", "package.json", "setup.cfg") or _BUILD_FILE.fullmatch(name)):
            return None
        text = self._text(path, old=old) or ""
        try:
            return self._parse(name, text)
        except (ValueError, AttributeError, RecursionError, configparser.Error):
            return text

    def _parse(self, name: str, text: str) -> object:
        def used(sections: dict[str, Any]) -> dict[str, Any]:
            names = _TESTING | self._words
            return {key: value for key, value in sections.items() if names & set(key.split(":"))}

        if name == "pyproject.toml":
            tools = tomllib.loads(text).get("tool", {})
            return used({key: value for key, value in tools.items() if key not in ("uv", "poetry", "pdm")})
        if name == "package.json":
            package = json.loads(text or "{}")
            scripts = package.get("scripts", {}).items()
            runs = {key: value for key, value in scripts if "test" in key or key in self._words}
            return runs, {key: value for key, value in package.items() if key in _TESTING}
        if name == "setup.cfg":
            (parser := configparser.RawConfigParser()).read_string(text)
            return used({key.removeprefix("tool:"): dict(parser[key]) for key in parser.sections()})
        return [line.strip() for line in text.splitlines() if _OF_TESTS.search(line)]


def _programs(script: str, cwd: str) -> Iterator[str]:
    """The paths of what a shell script would run, were they files. Mere arguments are not among them."""
    for command in re.split(r"[;&|()\n]|\": \"", script):
        words = (word.strip("\"',@") for word in command.split())
        words = [word for word in words if word and not _PREFIX.fullmatch(word)]
        match words:
            case ["cd", folder, *_]:
                cwd, names = posixpath.join(cwd, folder), []
            case [program, first, *_] if _INTERPRETER.fullmatch(posixpath.basename(program)):
                module = first.replace(".", "/")
                names = [first, f"{module}.py", f"{module}/__main__.py"]
            case _:
                names = [word for word in words[:1] if "/" in word]
        yield from (posixpath.normpath(posixpath.join(cwd, name)) for name in names)
