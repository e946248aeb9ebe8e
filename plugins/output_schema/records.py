"""The events and effects of an answer that must satisfy a JSON Schema."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from ...plugin import Description, Effect, Folded, Nothing, Record, SetupError, Text, Typed, one_line
from ...plugin import events as ev

MAX_SCHEMA_BYTES = 128 * 1024


class BadSchema(SetupError):
    code = "BAD_SCHEMA"

    def __init__(self, problem: str) -> None:
        super().__init__(f"the output schema cannot be used: {one_line(problem, 500)}")


class Config(Typed):
    retries: int = Field(default=3, ge=0)
    """How often the model may correct its answer before the turn fails."""
    timeout: int = Field(default=20, ge=1)
    """The seconds that checking one answer may take."""


class AnswerRejected(ev.Body, type="output/rejected"):
    problems: tuple[str, ...]

    def describe(self) -> Description | None:
        problems = one_line("; ".join(self.problems), 200)
        return Description(text=f"The answer does not fit the schema: {problems}", tone="warning")


class Rejections(Folded):
    count: int = 0
    """In this turn."""
    unchecked: bool = False
    """The schema may have changed since the session started."""

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.TurnStart():
                self.count = 0
            case AnswerRejected():
                self.count += 1
            case ev.SessionConfigured() | ev.EndSeed():
                self.unchecked = True
            case ev.AnswerSet():
                self.unchecked = False


class Verdict(Record):
    answer: tuple[Text, ...] = ()
    problems: tuple[str, ...] = ()


CHECK_SCHEMA = Effect("check_schema", Nothing, Nothing, "agent")
CHECK_ANSWER = Effect("check_answer", Nothing, Verdict, "agent")


def ensure_usable(schema: Mapping[str, Any]) -> None:
    # These take a fifth of a second to import, which most workers need never spend.
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    def follow_references(resource: Any, resolver: Any) -> None:
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(resource.contents, dict) and (target := resource.contents.get(keyword)):
                try:
                    resolver.lookup(target)
                except (Unresolvable, ValueError):
                    raise BadSchema(f"{keyword} {target!r} is not in it, and nothing is fetched") from None
        for inner in resource.subresources():
            follow_references(inner, resolver.in_subresource(inner))

    if len(to_json(schema)) > MAX_SCHEMA_BYTES:
        raise BadSchema(f"it is larger than {MAX_SCHEMA_BYTES // 1024} KiB")
    if not isinstance(schema.get("$schema", ""), str):
        raise BadSchema("$schema must be a string")
    try:
        validator_for(schema, Draft202012Validator).check_schema(dict(schema))
        root = Resource.from_contents(schema, DRAFT202012)
        follow_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        raise BadSchema(f"at {error.json_path}, {error.message}") from None
    except RecursionError:
        raise BadSchema("it is nested too deeply") from None
