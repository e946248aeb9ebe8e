"""Writes the generated part of each page in docs/reference from the code. Run it with `make docs`."""

import ast
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import EnumMeta
from functools import cache
from itertools import chain, pairwise
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

import typer
from pydantic import BaseModel, TypeAdapter

from perdure import AgentClient, plugin
from perdure.__main__ import app
from perdure.core.config import Settings
from perdure.core.extension import Hook
from perdure.core.layers import Insert
from perdure.core.providers import ModelConfig, ProviderConfig
from perdure.core.registry import Registry
from perdure.core.requests import RetryPolicy
from perdure.core.tools import ToolSpec
from perdure.core.wire import AgentInput, AgentResult, Status
from perdure.host.discovery import load_plugins
from perdure.workflows.verbs import VERBS

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
MARK = "<!-- `make docs` writes the rest. -->\n"

Schema = dict[str, Any]


def commands() -> Iterator[str]:
    found = dict(_commands(typer.main.get_command(app), ""))
    run, chat = ([_flag(option) for option in _options(found[name])] for name in ("run", "chat"))
    session = [flag for flag in run if flag in chat]
    yield "## Commands"
    yield "\n".join(line for name, command in found.items() for line in _command(name, command, session))
    yield "## Session flags"
    yield "\n".join(session)


def _commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
        elif not command.hidden:
            yield prefix + name, command


def _options(command: Any) -> list[Any]:
    return [each for each in command.params if each.param_type_name == "option" and not each.hidden]


def _command(name: str, command: Any, session: list[str]) -> Iterator[str]:
    usage = [name]
    for argument in (each for each in command.params if each.param_type_name == "argument"):
        word = argument.metavar + ("..." if argument.nargs == -1 else "")
        usage.append(word if argument.required else f"[{word}]")
    flags = [_flag(option) for option in _options(command)]
    if set(session) <= set(flags):
        usage.append("[SESSION FLAGS]")
        flags = [flag for flag in flags if flag not in session]
    if (plain_json := _item("--json", "Print JSON.")) in flags:
        usage.append("[--json]")
        flags.remove(plain_json)
    yield _item(" ".join(usage), _summary(command.help))
    yield from (f"  {flag}" for flag in flags)


def _flag(option: Any) -> str:
    kind = option.type_descriptor.annotation
    choices = [each.value for each in kind] if isinstance(kind, EnumMeta) else get_args(kind)
    value = "" if option.is_flag else option.metavar or "|".join(choices)
    return _item(f"{'/'.join([*option.opts, *option.secondary_opts])} {value}".strip(), option.help)


def tools() -> Iterator[str]:
    for name, each in sorted(load_plugins(Registry()).plugins.items()):
        if each.origin != "perdure":
            continue
        yield from (f"## {name}", each.description)
        if lines := [line for spec in each.tool_specs(name) for line in _tool(spec)]:
            yield "\n".join(lines)
        if settings := f"{_of(each.config)}\n{_of(each.worker_config, f'worker.{name}.')}".strip():
            yield from ("Settings:", settings)


def _tool(spec: ToolSpec) -> Iterator[str]:
    required, parameters = spec.parameters.get("required", ()), spec.parameters.get("properties", {})
    names = [name + ("" if name in required else "=") for name in parameters]
    summary = _summary(spec.description.split("\n- ")[0])
    yield _item(f"{spec.name}({', '.join(names)})", f"(On demand.) {summary}" if spec.on_demand else summary)
    described = {name: field for name, field in parameters.items() if field.keys() & {"description", "enum"}}
    yield from (f"  {line}" for line in _fields(described))


def config() -> Iterator[str]:
    sections = {
        "Top level": _of(Settings),
        "Entries and patches": _of(Insert),
        "Routes": _of(ProviderConfig, without=ModelConfig.model_fields),
        "Models": _of(ModelConfig),
        "Retries": _of(RetryPolicy),
    }
    for title, lines in sections.items():
        yield from (f"## {title}", lines)


def workflow() -> Iterator[str]:
    yield from ("## Input", _of(AgentInput))
    yield "## Signal arguments"
    yield "\n".join(_item(name, _argument(kind)) for name, (kind, _) in VERBS.items())
    yield from ("## Status", _of(Status), "## Result", _of(AgentResult))


def _argument(kind: Any) -> str:
    schema = TypeAdapter(kind).json_schema()
    choices = [_resolved(choice, schema) for choice in schema.get("anyOf", [schema])]
    return ", ".join(f"`{name}`" for choice in choices for name in choice.get("properties", ())) or "nothing"


def python() -> Iterator[str]:
    yield from ("## AgentClient", _members(AgentClient))
    exported = {name: getattr(plugin, name) for name in plugin.__all__}
    points = {f"hooks.{name}": each for name, each in vars(plugin.hooks).items()} | exported
    yield "## Hooks"
    yield "\n".join(
        _item(name, f"{hook.mode}. {_constant(name.removeprefix('hooks.'), hook)}")
        for name, hook in points.items()
        if type(hook) is Hook
    )
    for kind in (plugin.Plugin, plugin.Agent, plugin.Workspace):
        yield from (f"## {kind.__name__}", _members(kind))
    for topic in plugin.TOPICS:
        module = getattr(plugin, topic)
        yield from (f"## Names: {topic}", _summary(module.__doc__), _names(exported, module.__all__))
    yield from ("## Names from built-in plugins", _names(exported, plugin.OFFERED))


def _names(exported: dict[str, Any], names: Iterable[str]) -> str:
    lines = []
    for name in sorted(names, key=str.lower):
        if inspect.isfunction(each := exported[name]):
            lines.append(_item(_signature(name, each), _first_sentence(each.__doc__)))
        elif inspect.isclass(each) or inspect.ismodule(each):
            lines.append(_item(name, _first_sentence(each.__doc__)))
        elif type(each) is not Hook:
            lines.append(_item(name, _first_sentence(_constant(name, each))))
    return "\n".join(lines)


def _members(kind: type) -> str:
    """Its public methods, and those of its attributes that are described."""
    described = dict(_documented(kind))
    for name in (name for base in kind.__mro__ for name in vars(base) if not name.startswith("_")):
        if inspect.isfunction(each := getattr(kind, name)) or inspect.ismethod(each):
            described[_signature(name, each)] = _summary(inspect.getdoc(each))
        elif isinstance(each, property) and each.__doc__:
            described[name] = _summary(each.__doc__)
    return "\n".join(_item(name, text) for name, text in described.items() if not name.startswith("_"))


def _signature(name: str, function: Callable[..., Any]) -> str:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return (
        f"{name}({', '.join(each.name + ('' if each.default is each.empty else '=') for each in parameters)})"
    )


def _constant(name: str, value: object) -> str:
    """The docstring of a module's variable, from the module that defines it."""
    ours = (module for path, module in sorted(sys.modules.items()) if path.startswith("perdure."))
    found = (_documented(module).get(name) for module in ours if vars(module).get(name) is value)
    return next(filter(None, found), "")


@cache
def _documented(owner: ModuleType | type) -> dict[str, str]:
    """The docstring below each assignment of a module, or of a class and its methods."""
    tree: Any = ast.parse(inspect.getsource(owner))
    body = tree.body[0].body if inspect.isclass(owner) else tree.body
    methods = [each.body for each in body if isinstance(each, ast.FunctionDef) and inspect.isclass(owner)]
    found = {}
    for pair in chain(*map(pairwise, [body, *methods])):
        match pair:
            case (
                ast.Assign(targets=[target]) | ast.AnnAssign(target=target),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                found[ast.unparse(target).removeprefix("self.")] = _summary(text)
    return found


def _of(model: type[BaseModel], prefix: str = "", without: Iterable[str] = ()) -> str:
    fields = model.model_json_schema().get("properties", {})
    for name, text in _documented(model).items():
        fields.get(name, {}).setdefault("description", text)
    return "\n".join(_fields({name: fields[name] for name in fields if name not in without}, prefix))


def _fields(fields: dict[str, Schema], prefix: str = "") -> Iterator[str]:
    """An item for each field that says something. The names of the rest share the last one."""
    bare = []
    for name, field in fields.items():
        default = field.get("default")
        shown = (
            "" if default in (None, [], {}, "") or isinstance(default, dict) else f" = {json.dumps(default)}"
        )
        choices = [value for choice in field.get("anyOf", [field]) for value in choice.get("enum", ())]
        values = ", ".join(f"`{value}`" for value in choices)
        text = " ".join(filter(None, [values and f"{values}.", _summary(field.get("description"))]))
        if text:
            yield _item(f"{prefix}{name}{shown}", text)
        else:
            bare.append(f"`{prefix}{name}{shown}`")
    if bare:
        yield f"- {', '.join(bare)}"


def _resolved(schema: Schema, root: Schema) -> Schema:
    return root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _summary(docstring: str | None) -> str:
    return " ".join((docstring or "").split("\n\n")[0].split())


def _first_sentence(docstring: str | None) -> str:
    text = _summary(docstring).partition(". ")[0].rstrip(".:")
    return text and f"{text}."


def _item(name: str, text: str | None) -> str:
    return f"- `{name}`: {text}" if text else f"- `{name}`"


def pages() -> dict[Path, str]:
    """Each page as it should be: its written start, and the generated rest."""
    parts = {FOLDER / f"{part.__name__}.md": part for part in (commands, tools, config, workflow, python)}
    return {
        path: "\n\n".join([path.read_text(encoding="utf-8").partition(MARK)[0] + MARK.strip(), *part()])
        + "\n"
        for path, part in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
