import json

import pytest
from temporalio.client import WorkflowFailureError

SCHEMA = {
    "type": "object",
    "properties": {"count": {"$ref": "#/$defs/count"}},
    "required": ["count"],
    "$defs": {"count": {"type": "integer"}},
}
USING = ["local", "output_schema"]


async def test_the_model_corrects_its_answer_and_callers_get_bare_json(world, model):
    model.add("There are three.", '{"count": "three"}', 'Here:\n```json\n{"count": 3}\n```\nEnjoy.')
    session = await world.start("Count.", using=USING, output_schema=SCHEMA, once=True)
    result = await session.handle.result()

    assert '"required":["count"]' in model.requests[0].texts("system")[0]
    assert "not valid JSON" in model.requests[1].texts()[-1]
    assert "$.count: 'three' is not of type 'integer'" in model.requests[2].texts()[-1]
    assert (result["answer"], result["reason"]["kind"]) == ('{"count": 3}', "completed")
    assert (await session.status()).last_answer == '{"count": 3}'


async def test_run_prints_only_the_json(world, model, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    (world.cwd / "AGENTS.md").write_text("rule", "utf-16")
    model.add('```\n{"count": 3}\n```')
    flags = ["--model", "scripted", "--base-url", model.base_url, "--output-schema", tmp_path / "schema.json"]
    done = await world.cli("run", *flags, "Count.")

    assert (done.returncode, done.stdout) == (0, '{"count": 3}\n'), done.stderr
    assert "AGENTS.md: it is not UTF-8" in done.stderr


async def test_a_model_that_never_complies_fails_the_turn(world, model):
    model.otherwise = "NaN"
    session = await world.run(using=USING, output_schema=SCHEMA)
    status = await session.status()
    assert (status.last_reason.failure.code, status.last_answer) == ("INVALID_OUTPUT", "")
    assert len(model.requests) == 4


async def test_a_bad_schema_or_a_remote_reference_is_refused_before_any_request(world, model):
    session = await world.start("Go.", using=USING, output_schema={"type": "strng"})
    with pytest.raises(WorkflowFailureError) as refusal:
        await session.handle.result()
    assert "$.type" in str(refusal.value.cause) and "strng" in str(refusal.value.cause)

    session = await world.run(None, using=USING)
    await session.signal("configure", {"output_schema": {"items": {"$ref": f"{model.base_url}/s.json"}}})
    failure = (await session.ask()).last_reason.failure
    assert failure.code == "BAD_SCHEMA" and "s.json' is not in it" in failure.message
    assert model.requests == []


async def test_a_pattern_that_never_finishes_is_stopped(world, model):
    model.add(json.dumps("a" * 60 + "!"))
    using = ["local", {"plugin": "output_schema", "config": {"timeout": 1}}]
    session = await world.run(using=using, output_schema={"pattern": "^(a+)+$"})
    assert "took more than 1 s" in (await session.status()).last_reason.failure.message
