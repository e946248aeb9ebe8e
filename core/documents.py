"""Reading the files that people write by hand, with errors that say what to change."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .errors import SetupError
from .records import shorten

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 1 << 20


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SetupError(f"{path} is larger than 1 MiB, the limit for a configuration file")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise SetupError(f"{source} is not valid TOML: {error}") from None
    except RecursionError:
        raise SetupError(f"{source} is nested too deeply") from None


def validate(kind: type[M], data: object, source: str, at: Sequence[str] = ()) -> M:
    """Check what a person wrote under the key `at`. An error never quotes a value, which may be secret."""
    try:
        return kind.model_validate(data, extra=None if "extra" in kind.model_config else "forbid")
    except ValidationError as error:
        problems = [_describe(kind, problem, at) for problem in error.errors(include_input=False)[:10]]
        raise SetupError(f"{source}: {' '.join(problems)}") from None


def unknown(what: str, name: str, known: Iterable[str], *, within: str = "") -> str:
    """Say that a name is unknown, and which one was probably meant."""
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    name = shorten(name, 100)
    problem = f"unknown {what} {name!r}{f' in {within}' if within else ''}."
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return f"{problem} Did you mean {names[nearest[0]]!r}?"
    return f"{problem} Known: {', '.join(names.values()) or 'none'}."


def _describe(kind: type[BaseModel], problem: ErrorDetails, at: Sequence[str]) -> str:
    place = problem["loc"]
    if problem["type"] == "extra_forbidden":
        return unknown("key", str(place[-1]), _keys_at(kind, place[:-1]), within=_dotted(*at, *place[:-1]))
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {message}." if (key := _dotted(*at, *place)) else f"{message}."


def _dotted(*place: str | int) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")


def _keys_at(kind: type[BaseModel], place: Sequence[str | int]) -> set[str]:
    models = [kind]
    for part in place:
        fields = [model.model_fields[str(part)] for model in models if part in model.model_fields]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return {field.alias or name for model in models for name, field in model.model_fields.items()}


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
