"""Calls as small models make them."""

import json

import pytest

from perdure.core.arguments import unknown_arguments, unknown_tool, unquoted
from perdure.core.extension import tool
from perdure.core.requests import ToolSchema
from perdure.testing import call, chunks, delta
from support.gates import codes

SCHEMA = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "ratio": {"type": ["number", "null"]},
        "flag": {"type": "boolean"},
        "either": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
        "anything": {},
        "items": {"type": "array", "items": {"$ref": "#/$defs/Item"}},
        "circle": {"$ref": "#/$defs/Circle"},
    },
    "$defs": {
        "Item": {"type": "object", "properties": {"size": {"type": "integer"}}},
        "Circle": {"anyOf": [{"type": "integer"}, {"$ref": "#/$defs/Circle"}]},
    },
}


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        ({"count": "8", "ratio": "2", "flag": "true"}, {"count": 8, "ratio": 2, "flag": True}),
        ('{"text": "é", "count": "8"}', {"text": "é", "count": 8}),
        ({"items": '[{"size": "1"}]'}, {"items": [{"size": 1}]}),
        ({"items": ['{"size": 1}']}, {"items": [{"size": 1}]}),
    ],
)
def test_quoted_json_is_taken_where_the_schema_wants_it(given, taken):
    assert json.loads(unquoted(json.dumps(given), SCHEMA)) == taken


@pytest.mark.parametrize(
    "text",
    [
        '{"text":  "[1]", "either": "8", "anything": "{}", "other": "1", "circle": "1"}',
        '{"count": "eight", "flag": "1", "items": "{}", "ratio": "NaN"}',
        '{"count": "8"',
        '"[1]"',
        "",
    ],
)
def test_anything_else_keeps_its_very_text(text):
    assert unquoted(text, SCHEMA) == text


@pytest.mark.parametrize("room", [{"additionalProperties": True}, {"additionalProperties": {}}])
def test_a_schema_may_make_room_for_unlisted_arguments(room):
    assert unknown_arguments({"other": 1}, ToolSchema(name="t", description="", parameters=SCHEMA))
    assert not unknown_arguments({"other": 1}, ToolSchema(name="t", description="", parameters=SCHEMA | room))


@pytest.mark.parametrize(
    ("name", "meant"),
    [("Bash", "bash"), ("read_file", "read"), ("functions.grep", "grep"), ("TodoWrit", "todo_write")],
)
def test_a_wrong_name_gets_the_closest(name, meant):
    assert f"Did you mean {meant}" in unknown_tool(name, ["bash", "grep", "read", "todo_write", "write"]).text


@tool
def tally(items: list[dict[str, str]]) -> int:
    """Count the items."""
    return len(items)


async def test_an_agent_refuses_an_unknown_argument_and_takes_quoted_ones(world, model):
    (world.cwd / "a.txt").write_text("one\ntwo\n")
    whole = json.dumps(json.dumps({"file_path": "a.txt", "limit": "1"}))
    fragment = {"index": 0, "id": "c", "function": {"name": "read", "arguments": whole}}
    model.add(
        call("grep", **{"pattern": "one", "-A": 8}),
        chunks(delta(tool_calls=[fragment]), delta("tool_calls")),
        call("tally", items=json.dumps([{"content": "Look", "status": "pending"}])),
        call("grepp", pattern="one"),
        "done",
    )
    session = await world.run(using=["local", "files", "search", tally])
    assert await codes(session) == ["INVALID_ARGS", None, None, "UNKNOWN_TOOL"]
    grep, read, _, wrong = [result.message.text for result in await session.results()]
    assert "no argument '-A'" in grep and "Its arguments are: pattern, " in grep
    assert "one" in read and "two" not in read
    assert "Did you mean grep?" in wrong
