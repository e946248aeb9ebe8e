"""Imports point one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "core": set(),
    "store": {"core"},
    "workflows": {"core"},
    "activities": {"core", "store", "plugins"},
    "client": {"core", "store", "host", "plugins"},
}


def layers_imported(source, package):
    """Every import counts, also one inside a function or for the type checker."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("perdure.")}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    imports = {
        path.relative_to(ROOT): layers_imported(
            path.read_bytes(), ".".join(("perdure", *path.relative_to(ROOT).parent.parts))
        )
        for path in (ROOT / layer).rglob("*.py")
    }
    assert imports
    allowed = MAY_IMPORT[layer] | {layer}
    assert {str(path): found - allowed for path, found in imports.items() if found - allowed} == {}


def test_every_spelling_of_an_import_is_seen():
    source = "import perdure.store.base\nfrom .. import worker\ndef f():\n from ..client.cli import app"
    assert layers_imported(source, "perdure.core") == {"store", "worker", "client"}
