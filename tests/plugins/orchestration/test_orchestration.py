import json
from pathlib import Path

import pytest

from perdure.testing import Gate, call, calls, error, say
from support.plugins import needs
from support.team import Cast, children, closed
from support.waiting import eventually


def plugins(**config):
    return ["subagents", {"plugin": "orchestration", "config": config}, "output_schema"]


@pytest.fixture
def cast(model):
    model.otherwise = cast = Cast()
    return cast


def most_at_once(events):
    working = most = 0
    for event in events:
        working += 1 if event.type == "tool/code-dispatch-start" else -1
        most = max(most, working)
    return most


REVIEW = """
phase('Counting')
schema = {'type': 'object', 'properties': {'n': {'type': 'integer'}}, 'required': ['n']}
results = await pipeline(
    args['names'],
    lambda name: agent(f'@{name}', schema=schema, label=name),
    lambda found: found['n'] * 2,
    lambda n: agent(f'@repeat {n}'),
)
log(f'{len(results)} items')
return {'results': results, 'others': await parallel([lambda: 1 / 0, agent('@repeat x'), lambda: 5])}
"""


async def test_the_items_of_a_pipeline_advance_by_themselves_and_answers_fit_the_schema(world, cast):
    gate = Gate()
    cast["lead"] = [call("workflow", script=REVIEW, args={"names": ["slow", "broken", "quick"]})]
    cast["slow"] = [say('{"n": 1}').after(gate)]
    cast["broken"] = [error(401)]
    cast["quick"] = ['{"n": "two"}', '{"n": 2}']
    cast["repeat"] = [lambda request: request.texts("user")[0].split()[1]]
    lead = await world.start("@lead", using=plugins(max_at_once=2), history={"events": 40})
    await lead.until("tool/code-dispatch", 3)
    report = (await lead.status()).plugins["orchestration"]
    assert report == {"phase": "Counting", "working": 1, "ended": 3, "failed": 1}
    gate.release()
    await lead.rest()

    [result] = await lead.results()
    child_failure, stage_failure, value = result.message.text.splitlines()
    assert json.loads(value) == {"results": ["2", None, "4"], "others": [None, "x", 5]}
    assert "SUBAGENT_FAILED" in child_failure and "ZeroDivisionError" in stage_failure
    notes = await lead.events("workflow/phase", "workflow/log")
    assert [event.data["text"] for event in notes] == ["Counting", "3 items"]
    assert most_at_once(await lead.events("tool/code-dispatch-start", "tool/code-dispatch")) == 2
    assert len(await lead.events("subagent/started")) == 6
    assert len(await lead.histories()) > 1


MISUSES = {
    "await parallel([agent(5)])": "misused agent(): prompt",
    "await parallel([pipeline([1], 'no function')])": "one function for each stage",
    "await parallel(['text'])": "parallel() takes functions",
    "await pipeline(range(5000), str)": "at most 4096 items",
    "await parallel([agent('@x') for _ in range(4)])": "more than 3 calls",
    "await bash('true')": "NameError",
}


async def test_misuse_ends_a_script_and_a_cancel_stops_its_children(world, cast):
    gate = Gate()
    cast["lead"] = [
        calls(*(call("workflow", script=script) for script in MISUSES)),
        call("workflow", script="await agent('@slow')"),
    ]
    cast["slow"] = [say("Too late.").after(gate)]
    lead = await world.start("@lead", using=plugins(max_calls=3))
    [child] = await children(lead)
    await eventually(lambda: cast.requests["slow"])
    await lead.signal("cancel", {"keep_inbox": True})
    await closed(child)
    await lead.rest()

    *misuses, cancelled = await lead.results()
    for expected, result in zip(MISUSES.values(), misuses, strict=True):
        assert result.error and expected in result.message.text
    assert cancelled.error.code == "ABORTED"
    assert await child.endings() == ["aborted"]


@needs("code")
async def test_the_example_script_runs_inside_a_program_while_the_run_continues_as_new(world, model):
    script = (Path(__file__).parents[3] / "examples" / "programs" / "review.py").read_text()
    code = f"return (await workflow({script!r}, args={{'paths': ['a.py']}}))[0].upper()"
    model.add(
        call("run_code", code=code), '{"fault": "a leak"}', lambda request: request.texts("user")[0], "Done."
    )
    lead = await world.run(using=[*plugins(), "code"], history={"events": 40})

    assert [result.message.text for result in await lead.results()] == ["CONFIRM OR REFUTE: A LEAK"]
    assert len(await lead.events("subagent/started")) == 2
    assert len(await lead.histories()) > 1


@pytest.mark.soak
@pytest.mark.timeout(3600)
async def test_a_thousand_children_keep_every_history_small(world, cast):
    script = "return sum([int(n) for n in await parallel([agent(f'@repeat {n}') for n in range(1000)])])"
    cast["lead"] = [call("workflow", script=script)]
    cast["repeat"] = [lambda request: request.texts("user")[0].split()[1]]
    lead = await world.start("@lead", using=plugins(), once=True)
    await lead.handle.result()

    assert [result.message.text for result in await lead.results()] == [str(sum(range(1000)))]
    histories = await lead.histories()
    events = max(len(history.events) for history in histories)
    size = max(sum(event.ByteSize() for event in history.events) for history in histories)
    print(f"{len(histories)} runs; the largest history has {events:,} events and {size:,} bytes")
    assert events < 5000 and size < 10_000_000
