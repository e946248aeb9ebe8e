"""The decorators that plugins are made of.

One rule holds for all of them. A decorated method of a `Plugin` runs in the workflow and must be
deterministic. A decorated function at the top of a module runs in an activity and may do I/O.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import PydanticSerializationError, core_schema, to_json, to_jsonable_python

from .activity_types import Effect, Operation
from .errors import ToolError
from .records import explain
from .tools import INVALID_ARGS, INVALID_TOOL_OUTPUT, Place, ToolOutput, ToolSpec

F = TypeVar("F", bound=Callable[..., Any])
Classifier = Callable[[Any], object]


class CallContext:
    """A tool's parameter with this type, or a subclass, is filled in by Perdure and not by the model."""


@dataclass(frozen=True)
class Hook:
    """A point that plugins listen at."""

    name: str
    mode: Literal["serial", "waterfall", "emit", "veto"]
    """Serial listeners are awaited in order. A waterfall listener also gets `next`, and wraps the
    rest of the chain. Emit listeners only watch. Veto listeners are synchronous and raise to refuse."""
    side: Literal["workflow", "activity"] = "workflow"


@dataclass(frozen=True)
class Mark:
    """What a decorator says about a function."""


def marking(mark: Mark) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        function.__dict__["perdure_marks"] = (*marks_of(function), mark)
        return function

    return decorate


def marks_of(function: object) -> tuple[Mark, ...]:
    return getattr(function, "perdure_marks", ()) if inspect.isroutine(function) else ()


@dataclass(frozen=True)
class Listens(Mark):
    """The mark that `hook` puts on a function."""

    hook: Hook


def hook(point: Hook) -> Callable[[F], F]:
    """Listen at a hook."""
    return marking(Listens(point))


@dataclass(frozen=True)
class Implements(Mark):
    effect: Effect[Any, Any]


def implements(effect: Effect[Any, Any]) -> Callable[[F], F]:
    """Make `async def f(ctx, request)` the body of a plugin's own activity."""
    return marking(Implements(effect))


@dataclass(frozen=True)
class Performs(Mark):
    operation: Operation[Any, Any]


def performs(operation: Operation[Any, Any]) -> Callable[[F], F]:
    """Make `async def f(services, request)` the body of an operation."""
    return marking(Performs(operation))


@dataclass(frozen=True)
class Adapts(Mark):
    """The mark that `adapter` puts on a function."""

    protocol: str


def adapter(protocol: str) -> Callable[[F], F]:
    """Make an async generator of chunks the adapter for routes with this `protocol`."""
    return marking(Adapts(protocol))


class _PlainSchema(GenerateJsonSchema):
    """Leaves out what costs tokens and tells a model nothing."""

    def generate(self, schema: core_schema.CoreSchema, mode: JsonSchemaMode = "validation") -> dict[str, Any]:
        result = super().generate(schema, mode)
        for model in (result, *result.get("$defs", {}).values()):
            if model is result or model.get("title", "").isidentifier():
                model.pop("title", None)
        return result

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> dict[str, Any]:
        return {
            name: value
            for name, value in super().str_schema(schema).items()
            if (name, value) != ("minLength", 1)
        }

    def nullable_schema(self, schema: core_schema.NullableSchema) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> dict[str, Any]:
        result = super().default_schema(schema)
        return {name: value for name, value in result.items() if (name, value) != ("default", None)}


@dataclass(frozen=True)
class Tool(Mark):
    """A typed function, seen as a tool."""

    function: Callable[..., Any]
    name: str
    parallel: bool | Classifier
    read_only: bool
    brief: bool
    timeout_ms: int | None
    summary: str | None
    place: Place
    on_demand: str | None = None
    runs: str | None = None
    types: str | None = None
    waits: bool = False

    @cached_property
    def _parameters(self) -> tuple[str | None, dict[str, Any]]:
        hints = get_type_hints(self.function, include_extras=True)
        context, fields = None, {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            hint = hints.get(name, Any)
            if inspect.isclass(hint) and issubclass(hint, CallContext):
                context = name
            elif name != "self":
                fields[name] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        return context, fields

    @cached_property
    def arguments(self) -> type[BaseModel]:
        return create_model(self.name, __config__=ConfigDict(protected_namespaces=()), **self._parameters[1])

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return self.arguments.model_json_schema(schema_generator=_PlainSchema)

    def spec(self, plugin: str, *, in_workflow: bool) -> ToolSpec:
        return ToolSpec(
            name=self.name,
            description=inspect.getdoc(self.function) or "",
            parameters=self._schema,
            plugin=plugin,
            place="workflow" if in_workflow else self.place,
            mode="classified" if callable(self.parallel) else "parallel" if self.parallel else "exclusive",
            read_only=self.read_only,
            brief=self.brief,
            timeout_ms=self.timeout_ms,
            summary=self.summary,
            on_demand=self.on_demand,
            runs=self.runs,
            types=self.types,
            waits=self.waits or None,
        )

    def bind(self, arguments: JsonValue, context: CallContext) -> Mapping[str, Any]:
        """Validate the model's arguments, and return the function's keywords."""
        if not isinstance(arguments, dict):
            raise ToolError(f"the arguments of {self.name} must be one valid JSON object", code=INVALID_ARGS)
        try:
            # Through `iter`, or `dict` would call a parameter named `keys`.
            keywords = dict(iter(self.arguments.model_validate(arguments)))
        except ValidationError as error:
            raise ToolError(
                f"invalid arguments for {self.name}: {explain(error)}", code=INVALID_ARGS
            ) from None
        name = self._parameters[0]
        return keywords | ({name: context} if name else {})


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    parallel: bool | Classifier = False,
    read_only: bool = False,
    brief: bool = False,
    timeout_ms: int | None = None,
    summary: str | None = None,
    place: Literal["agent", "workspace"] = "workspace",
    on_demand: str | None = None,
    runs: str | None = None,
    types: str | None = None,
    waits: bool = False,
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    parallel: bool | Classifier = False,
    read_only: bool = False,
    brief: bool = False,
    timeout_ms: int | None = None,
    summary: str | None = None,
    place: Place = "workspace",
    on_demand: str | None = None,
    runs: str | None = None,
    types: str | None = None,
    waits: bool = False,
) -> Any:
    """Offer a typed function to the model. Its docstring is the description.

    `parallel` lets calls overlap, and may be a pure function of the arguments. `ToolSpec` explains
    the other options. The function returns text, JSON data or a `ToolOutput`, and raises `ToolError`.
    """

    def decorate(function: F) -> F:
        options = (parallel, read_only or brief, brief, timeout_ms, summary, place, on_demand)
        return marking(Tool(function, name or function.__name__, *options, runs, types, waits))(function)

    return decorate(function) if function else decorate


def output_of(returned: object) -> ToolOutput:
    """What a tool's return value means."""
    try:
        match returned:
            case ToolOutput():
                returned.to_json()
                return returned
            case str():
                return ToolOutput.of(returned.encode(errors="replace").decode())
            case None:
                return ToolOutput.of("Done.")
            case _:
                return ToolOutput.of(to_json(returned).decode(), value=to_jsonable_python(returned))
    except (PydanticSerializationError, ValueError) as error:
        return ToolOutput.failed(f"the tool's result is not JSON: {explain(error)}", INVALID_TOOL_OUTPUT)


def output_of_error(error: Exception) -> ToolOutput:
    code = getattr(error, "code", None)
    return ToolOutput.failed(
        explain(error), code if isinstance(code, str) else "UNKNOWN", type(error).__name__
    )
