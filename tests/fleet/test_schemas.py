import json
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def generated():
    return runpy.run_path(str(ROOT / "scripts" / "schemas.py"))["files"]()


def test_the_published_schemas_are_current(generated):
    published = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    assert published == generated, "run `make docs`"


async def test_the_schemas_describe_what_an_agent_takes_and_gives(generated, world, model):
    def fits(name, data):
        return Draft202012Validator(json.loads(generated[f"{name}.json"])).is_valid(data)

    model.add("Done.")
    session = await world.start("Go.", once=True, preset="minimal")
    assert fits("result", await session.handle.result())
    assert fits("status", await session.handle.query("status"))
    assert fits("input", world.options | {"prompt": "Go.", "once": True}) and fits("input", "Go.")
    assert fits("signal-steer", "Stop.") and fits("signal-steer", {"id": "1", "content": "Stop."})
    assert fits("signal-cancel", None) and fits("signal-cancel", {"keep_inbox": True})
    assert not fits("input", {"promt": "Go."}) and not fits("signal-steer", 3) and not fits("status", {})
