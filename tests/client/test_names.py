import re
from pathlib import Path

import perdure
from perdure import plugin
from perdure.core.registry import PluginDefinition

DOCS = Path(__file__).parents[2] / "docs"


def test_every_exported_name_exists():
    assert [
        name for module in (perdure, plugin) for name in module.__all__ if not hasattr(module, name)
    ] == []


def test_a_plugin_author_can_import_every_class_and_hook_that_the_guide_names():
    named = set(re.findall(r"`([A-Z]\w+)[`(]", (DOCS / "how-to" / "plugins.md").read_text()))
    not_imported = {"Config", "WorkerConfig", "PROMPTS", "WORKFLOW_IO", "None"}
    assert "TOOL_BODY" in named
    assert named - not_imported - {*plugin.__all__, *vars(plugin.hooks)} == set()


def test_importing_a_built_in_class_does_not_make_it_the_plugins_own():
    assert issubclass(plugin.Subagents, plugin.Plugin)
    definition = PluginDefinition.of("imports", plugin)
    assert (definition.half, definition.functions) == (None, ())
