"""Imports point one way, and the built-in plugins use only the public API."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path

import pytest

from perdure import plugin
from perdure.core.registry import Registry
from perdure.host.discovery import load_plugins

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "core": set(),
    "store": {"core"},
    "workflows": {"core"},
    "activities": {"core", "store"},
    "client": {"core", "store", "host", "plugins"},
    "plugin/records.py": {"core"},
    "plugin/workflow": {"core", "workflows"},
}
TOPICS_OF = {
    "records": {"records"},
    "workflow": {"records", "workflow"},
    "activities": {"records", "activities", "workspace", "adapters", "machine"},
}
"""What each part of a plugin may use. A module of any other name follows the rule for `records`."""


def imported(source, package):
    """Each as its parts below `perdure`. One inside a function or for the type checker counts too."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(("perdure", *package)))
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {tuple(name.split(".")[1:]) for name in names if name.startswith("perdure.")}


def modules(place):
    paths = [ROOT / place] if place.endswith(".py") else sorted((ROOT / place).rglob("*.py"))
    assert paths
    return {path.relative_to(ROOT).with_suffix("").parts: path.read_bytes() for path in paths}


def part_of(name):
    return name if name in TOPICS_OF else "records"


def plugin_may_import(module, name):
    part = part_of(module[2])
    match name:
        case ("plugin", "events", *_):
            return True
        case ("plugin", public) if public in plugin.OFFERED:
            return plugin.OFFERED[public].split(".")[1] == part
        case ("plugin", public):
            return any(public in getattr(plugin, topic).__all__ for topic in TOPICS_OF[part])
        case ("plugins", owner, other, *_):
            return other == "records" or (owner == module[1] and part_of(other) in (part, "records"))
    return False


def used_of_agent(source):
    return {
        node.attr
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).split(".")[-1] in ("agent", "_agent")
    }


def public_on_agent():
    """The attributes and methods that have a docstring."""
    tree = ast.parse((ROOT / "workflows/agent.py").read_bytes())
    agent = next(node for node in tree.body if getattr(node, "name", None) == "Agent")
    methods = {node.name: node for node in agent.body if hasattr(node, "name")}
    lines = pairwise(methods.pop("__init__").body)
    described = [line for line, after in lines if ast.unparse(after).startswith(("'", '"'))]
    attributes = {
        (line.targets[0] if isinstance(line, ast.Assign) else line.target).attr for line in described
    }
    return attributes | {name for name, method in methods.items() if ast.get_docstring(method)}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    own = tuple(layer.split("/"))
    assert [
        (module, name)
        for module, source in modules(layer).items()
        for name in imported(source, module[:-1])
        if name[0] not in MAY_IMPORT[layer] and name[: len(own)] != own
    ] == []


def test_each_part_of_a_plugin_imports_only_what_is_public_and_fit_for_it():
    assert [
        (module, name)
        for module, source in modules("plugins").items()
        for name in imported(source, module[:-1])
        if not plugin_may_import(module, name)
    ] == []


@pytest.mark.parametrize(
    ("part", "line"),
    [
        ("records", "from ...plugin import Plugin"),
        ("records", "from . import workflow"),
        ("workflow", "from ...plugin import ToolContext"),
        ("workflow", "from ...plugin import paths"),
        ("workflow", "from .activities import run"),
        ("workflow", "from ..retry.workflow import Retry"),
        ("activities", "from ...plugin import Subagents"),
        ("activities", "from ...core.records import Record"),
    ],
)
def test_an_import_that_a_plugin_may_not_have_is_caught(part, line):
    (name,) = imported(line, ("plugins", "todo"))
    assert not plugin_may_import(("plugins", "todo", part), name)


def test_plugins_use_only_the_public_side_of_an_agent():
    public = public_on_agent()
    assert used_of_agent("self.agent.driver.wake(); agent.state") - public == {"driver"}
    sources = modules("plugins") | modules("plugin")
    assert {module: used for module, text in sources.items() if (used := used_of_agent(text) - public)} == {}


def test_the_files_of_the_loop_import_each_other_in_no_circle():
    needs = {
        module[1]: {name[1] for name in imported(source, module[:-1]) if name[0] == "workflows"}
        for module, source in modules("workflows").items()
    }
    assert "agent" in needs["turn"]
    TopologicalSorter(needs).prepare()


def test_records_load_neither_temporal_nor_the_loop():
    records = [f"perdure.plugins.{path.parent.name}.records" for path in ROOT.glob("plugins/*/records.py")]
    script = f"import sys, {', '.join(records)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert {"temporalio", "httpx", "perdure.activities", "perdure.workflows"} & set(loaded) == set()


def test_a_public_name_means_one_thing():
    topics = [import_module(f"perdure.plugin.{topic}") for topic in plugin.TOPICS]
    assert [n for topic in topics for n in topic.__all__ if getattr(topic, n) is not getattr(plugin, n)] == []


def test_every_spelling_of_an_import_is_seen():
    source = "import perdure.store.base\nfrom .. import worker\ndef f():\n from ..client.cli import app"
    assert imported(source, ("core",)) == {("store", "base"), ("worker",), ("client", "cli", "app")}


def test_no_plugin_takes_the_settings_of_another_by_importing_their_class():
    for name, each in load_plugins(Registry()).plugins.items():
        for settings in (each.config, each.worker_config):
            if settings.__module__.startswith("perdure.plugins."):
                assert settings.__module__.split(".")[2] == name
