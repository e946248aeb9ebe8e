"""Sessions replayed through the command line with the real tools.

One is ours. Those that DeepSeek Harness recorded join it where they lie beside the checkout.
"""

import json
from pathlib import Path

import pytest

from perdure.testing import chunks
from support.world import unique

FOLDER = Path(__file__).parents[3] / "shared" / "recordings"
CASES = [Path(__file__).with_name("read-and-edit.json"), *sorted(FOLDER.glob("*.json"))]
PLAIN = {"turn/start", "step/start", "assistant/message", "llm/retry", "step/end"}


def outline(events):
    for event in events:
        kind, data = event["type"], event["data"]
        if kind == "tool/result":
            yield f"{kind} {data['name']} {'error' if 'error' in data else 'ok'}"
        elif kind == "turn/end":
            yield f"{kind} {data['reason']['kind']}"
        elif kind in PLAIN:
            yield kind


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
async def test_a_recorded_session_gives_the_recorded_log(world, model_flags, path):
    case, id = json.loads(path.read_text()), world.session(unique("recorded")).id
    for name, text in case["files"].items():
        (world.cwd / name).write_text(text)
    world.model.add(*(chunks(*({"choices": [choice]} for choice in reply)) for reply in case["replies"]))
    events = []
    for prompt in case["prompts"]:
        done = await world.cli("run", prompt, "--id", id, "--json", *model_flags)
        printed = list(map(json.loads, done.stdout.splitlines()))
        assert (done.returncode == 0) == ("turn/end completed" in outline(printed)), done.stderr
        events += printed
    assert list(outline(events)) == case["expected"]
    assert world.model.remaining == 0
