"""The small preset, and simplifying a tool."""

import pytest

from perdure.core.config import Settings
from perdure.core.drafts import resolve
from perdure.core.errors import SetupError
from perdure.core.layers import Layer
from perdure.core.options import Options
from perdure.testing import call


def composed(services, *patches):
    layer = ("mine.toml", Layer.model_validate({"patch": patches}))
    return resolve(Settings(), services.registry, Options(preset="small"), [layer]).composition


async def test_it_is_short_and_still_confines_and_checkpoints(world, model, tmp_path):
    model.add(
        call("write", file_path="a.txt", content="a"),
        call("write", file_path=str(tmp_path / "outside.txt"), content="b"),
        call("bash", command="touch b.txt", run_in_background=True),
        "Done.",
    )
    session = await world.run(preset="small")

    _, outside, hidden = await session.results()
    assert outside.error and not (tmp_path / "outside.txt").exists()
    assert hidden.message.text.endswith("Its arguments are: command, sandbox_permissions.")
    assert "+++ b/a.txt" in (await world.cli("diff", session.id)).stdout
    (header,) = await session.events("request/header")
    tools = header.body.header.tools
    assert sorted(tool.name for tool in tools) == ["bash", "edit", "read", "write"]
    assert sum(len(tool.to_json()) for tool in tools) + len(model.requests[0].texts("system")[0]) < 2400


def test_a_simplified_tool_keeps_its_required_arguments(services):
    simplify = {"edit": {"description": "Edits.", "arguments": ["replace_all"]}}
    tools = {tool.name: tool for tool in composed(services, {"id": "files", "simplify": simplify}).tools}
    assert tools["edit"].description == "Edits."
    assert list(tools["edit"].parameters["properties"]) == [
        "file_path",
        "old_string",
        "new_string",
        "replace_all",
    ]
    assert "limit" in tools["read"].parameters["properties"]


@pytest.mark.parametrize(
    ("simplify", "error"),
    [({"raed": {}}, "raed.*read"), ({"read": {"arguments": ["ofset"]}}, "ofset.*offset")],
)
def test_a_misspelt_name_is_an_error_that_names_the_file(services, simplify, error):
    with pytest.raises(SetupError, match=f"mine.toml: .*{error}"):
        composed(services, {"id": "files", "simplify": simplify})
