import ast

from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.core.requests import ToolSchema
from perdure.plugins.code.signatures import signatures_of


def tool(name, **parameters):
    return ToolSchema(name=name, description='Says """hi""".', parameters=parameters)


def test_names_that_python_refuses_are_mapped_and_types_follow_references():
    item = {"properties": {"id": {"type": "integer"}, "tag": {"enum": ["a", "b"]}}, "required": ["id"]}
    properties = {
        "page-size": {"type": ["integer", "null"], "default": 10, "description": "At most 50."},
        "from": {"type": "array", "items": {"$ref": "#/$defs/Item"}},
    }
    search = tool("mcp__a-b__find", properties=properties, required=["from"], **{"$defs": {"Item": item}})
    mapped, plain = signatures_of([search, tool("mcp__a_b__find")])

    assert plain.name == "mcp__a_b__find"
    assert mapped.declaration("str").splitlines() == [
        "async def mcp__a_b__find_(from_: list[{'id': int, 'tag': NotRequired[Literal['a', 'b']]}], "
        "page_size: int | None = 10) -> str:",
        "    \"\"\"Says '''hi'''.",
        '    page_size: At most 50."""',
    ]
    assert mapped.function.target == "mcp__a-b__find"
    assert mapped.function.parameters == {"from_": "from", "page_size": "page-size"}


def test_a_schema_that_refers_to_itself_many_times_stays_small():
    node = {"properties": {f"n{n}": {"$ref": "#/$defs/Node"} for n in range(200)}}
    [signature] = signatures_of([tool("tree", **node, **{"$defs": {"Node": node}})])
    assert len(signature.declaration(None)) < 100_000


WORDS = st.sampled_from(["type", "properties", "items", "required", "anyOf", "enum", "$ref", "array", "1 é"])
SCHEMAS = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(WORDS, SCHEMAS, max_size=3), SCHEMAS)
def test_any_schema_gives_a_declaration_that_parses(properties, required):
    [signature] = signatures_of([tool("odd", properties=properties, required=required)])
    [function] = ast.parse(signature.declaration(None)).body
    assert len(function.args.args) == len(properties)
