"""Tool schemas reach a provider in a form that llama.cpp, OpenAI, Gemini and Anthropic all take."""

import json
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from perdure.core.errors import ToolError
from perdure.core.extension import CallContext, marks_of, tool
from perdure.core.portable import portable
from perdure.core.requests import ToolSchema
from perdure.testing import call, say

STRING = {"type": "string"}
ANY_OBJECT = {"type": "object", "properties": {}, "additionalProperties": True}


def holding(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("own", "sent"),
    [
        (STRING | {"pattern": r"\S", "maxLength": 2000, "minLength": 2}, STRING | {"minLength": 2}),
        (STRING | {"pattern": r"^\d+$"}, STRING | {"description": r"(pattern: ^\d+$)"}),
        (
            STRING | {"maxLength": 80, "description": "A title."},
            STRING | {"description": "A title. (maxLength: 80)"},
        ),
        ({"type": "array", "maxItems": 5000}, {"type": "array", "items": {}}),
        ({"type": "array", "items": True, "maxItems": 4}, {"type": "array", "items": {}, "maxItems": 4}),
        ({"type": "array", "items": [STRING]}, {"type": "array", "items": {"anyOf": [STRING]}}),
        ({"type": "object"}, ANY_OBJECT),
        ({"type": ["array", "null"]}, {"anyOf": [{"type": "array", "items": {}}, {"type": "null"}]}),
        ({"oneOf": [True, {"type": "object"}]}, {"oneOf": [{}, ANY_OBJECT]}),
        (True, {}),
        (holding(pattern=STRING, maxLength=STRING), holding(pattern=STRING, maxLength=STRING)),
        ({"default": {"pattern": "x", "type": "array"}}, {"default": {"pattern": "x", "type": "array"}}),
    ],
)
def test_a_schema_is_mended_at_any_depth(own, sent):
    def nested(field):
        return holding(list={"type": "array", "items": holding(a=field)}) | {"$defs": {"b": field}}

    assert portable(nested(own)) == nested(sent)


def test_what_tells_a_model_nothing_is_left_out():
    class Row(BaseModel):
        title: Annotated[str, Field(min_length=1)]

    @tool
    def add(row: Row, quiet: bool = False, note: str | None = None): ...

    (mark,) = marks_of(add)
    own = mark.spec("", in_workflow=False).parameters
    assert own["$defs"] == {"Row": holding(title=STRING) | {"required": ["title"]}} and "title" not in own
    assert (own["properties"]["quiet"]["default"], own["properties"]["note"]) == (False, STRING)
    assert portable(own)["properties"]["quiet"] == {"type": "boolean"}


async def test_rules_that_are_not_sent_are_still_checked(converse, model):
    @tool
    def name(text: Annotated[str, Field(pattern=r"\S", max_length=2000)]): ...

    (mark,) = marks_of(name)
    session = converse(say("ok"))
    session.tools = (
        ToolSchema(name="name", description="", parameters=mark.spec("", in_workflow=False).parameters),
    )
    await session.ask("hi")
    assert model.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {"text": STRING}
    for text in (" ", "x" * 2001):
        with pytest.raises(ToolError, match="text"):
            mark.bind({"text": text}, CallContext())


async def test_a_refused_key_has_another_name_only_on_the_wire(converse, model):
    schema = holding(
        **{"$top": STRING, "free": {"type": "object"}, "rows": {"items": {"$ref": "#/$defs/row"}}}
    )
    schema |= {"required": ["$top"], "$defs": {"row": holding(**{"a b": STRING, "a_b": STRING})}}
    session = converse()
    session.tools = (ToolSchema(name="query", description="", parameters=schema),)
    sent = portable(schema)
    spaced, plain = sent["$defs"]["row"]["properties"]
    assert (sent["required"], plain) == (["_top"], "a_b")
    assert spaced.startswith("a_b_")

    written = {"_top": "1", "free": {"_top": "2"}, "rows": [{spaced: "3", "a_b": "4"}]}
    model.add(call("query", **written), say("done"))
    reply = await session.ask("hi")
    own = {"$top": "1", "free": {"_top": "2"}, "rows": [{"a b": "3", "a_b": "4"}]}
    assert json.loads(reply.message.tool_calls[0].arguments) == own
    session.answer(reply, "ok")
    await session.ask()
    assert model.requests[1]["tools"][0]["function"]["parameters"] == sent
    assert json.loads(model.requests[1].messages[2]["tool_calls"][0]["function"]["arguments"]) == written
