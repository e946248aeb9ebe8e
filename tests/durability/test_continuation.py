"""Continue-as-new, which no client should notice."""

import asyncio
import os
import random
from collections import Counter

import pytest

from perdure import worker
from perdure.core import fold
from perdure.core.events import Question
from perdure.core.extension import hook, tool
from perdure.core.messages import Message
from perdure.core.options import HistoryLimits
from perdure.testing import call, calls, error
from perdure.workflows import hooks
from perdure.workflows.call import Call
from perdure.workflows.plugin import Plugin
from support.gates import Gates, codes, note, notes
from support.invariants import check_log, fates
from support.waiting import eventually
from support.world import World, unique

OFTEN = {"events": 30}


class Asks(Plugin):
    @hook(hooks.CREATED)
    def created(self, source):
        note(self, source)

    @tool
    async def ask(self, call: Call) -> str:
        """Waits for a person."""
        question = Question(id=call.key, kind="question", title="Which?")
        return (await self.agent.questions.ask(call, question)).text


async def continued(session, runs=2):
    async def check():
        return len(await session.histories()) >= runs

    await eventually(check, "the run to continue as new")


async def activity_types(session):
    events = [event for history in await session.histories() for event in history.events]
    return {event.activity_task_scheduled_event_attributes.activity_type.name for event in events}


async def crowd(session):
    """Send signals until the run continues."""
    before = (await session.handle.describe()).run_id
    while (await session.handle.describe()).run_id == before:
        await session.signal("remove", "nothing")
        await session.status()


async def test_a_turn_continues_in_the_middle_and_its_log_is_that_of_one_run(world, model):
    script = [*[call("echo")] * 5, *[error(503)] * 6, *[call("echo")] * 3, "done"]
    logs = []
    with world.provider(retry={"initial_delay_ms": 1}) as route:
        for history in (None, OFTEN):
            model.add(*script)
            session = await world.start(
                "go", using=[Gates, Asks, "retry"], history=history, once=True, **route
            )
            assert (await session.handle.result())["answer"] == "done"
            logs.append(await session.types())
    assert logs[0] == logs[1]
    assert len(await session.histories()) >= 4
    assert (await notes(session)).count("startup") == 1


async def test_a_long_reply_is_answered_across_runs_with_each_call_once_and_in_order(world, model):
    for name in "ab":
        (world.cwd / name).write_text(name)
    reads = [call("read", file_path=name) for name in "ab" * 10]
    writes = [call("write", file_path=f"new{number}", content="x") for number in range(20)]
    model.add(calls(*writes[:10], *reads, *writes[10:]), "done")
    session = await world.start("go", using=["local", "files"], history=OFTEN, once=True)
    assert (await session.handle.result())["answer"] == "done"
    results = [event.body for event in await session.events("tool/result")]
    assert [(each.name, each.error) for each in results] == [
        (name, None) for name in ["write"] * 10 + ["read"] * 20 + ["write"] * 10
    ]
    assert await session.types("step/start") == ["step/start"] * 2
    assert max(map(count_of("write"), await session.histories())) <= 12
    check_log(await session.events())


@pytest.mark.soak
@pytest.mark.parametrize("name", ["read", "bash"])
async def test_a_reply_of_a_thousand_calls_keeps_every_history_within_its_limits(world, model, name):
    for number in range(1000):
        (world.cwd / str(number)).write_text(f"<{number}>\n" + ("x" * 127 + "\n") * 16)
    key, value = ("file_path", "{0}") if name == "read" else ("command", "echo {0} >> ran; cat {0}")
    model.add(calls(*(call(name, **{key: value.format(number)}) for number in range(1000))), "done")
    session = await world.start("go", using=["local", "files", "shell"], once=True)
    assert (await session.handle.result())["answer"] == "done"
    texts = [result.message.text for result in await session.results()]
    assert len(texts) == 1000 and all(f"<{number}>" in text for number, text in enumerate(texts))
    assert min(map(len, texts)) >= 2000
    if name == "bash":
        assert (world.cwd / "ran").read_text().split() == [*map(str, range(1000))]
    check_log(await session.events())
    histories = [history.events for history in await session.histories()]
    events, size = max(map(len, histories)), max(sum(each.ByteSize() for each in run) for run in histories)
    print(f"\n{name}: {len(histories)} runs, the largest of {events:,} events and {size:,} bytes")
    assert events < HistoryLimits().events * 1.1 and size < HistoryLimits().bytes * 1.1


def count_of(activity):
    def count(history):
        scheduled = (event.activity_task_scheduled_event_attributes for event in history.events)
        return sum(each.activity_type.name == activity for each in scheduled)

    return count


async def test_a_run_continues_while_a_command_runs_which_runs_once_and_can_be_cancelled(world, model):
    os.mkfifo(gate := world.cwd / "gate")
    model.add(call("bash", command="echo once >> ran; cat gate"), call("bash", command="touch on; sleep 300"))
    session = await world.start("go", using=["local", "shell"], history=OFTEN)

    async def flood():
        before = (await session.handle.describe()).run_id
        while (await session.handle.describe()).run_id == before:
            await session.signal("inject", "news")
            await session.status()

    await eventually((world.cwd / "ran").exists, "the command to start")
    await flood()
    await flood()
    await asyncio.to_thread(gate.write_text, "its real output")
    await eventually((world.cwd / "on").exists, "the second command to start")
    await flood()
    await session.signal("cancel")
    await session.rest()
    first, second = [event.body for event in await session.events("tool/result")]
    assert (first.message.content[0].content[0].text, second.error.code) == ("its real output", "ABORTED")
    assert (world.cwd / "ran").read_text() == "once\n"
    check_log(await session.events())


async def test_a_run_continues_under_a_steady_stream_of_signals_and_none_is_lost_or_doubled(world):
    session = await world.start(using=[], history=OFTEN)
    sent, runs = [], set()
    while len(runs) < 5:
        assert len(sent) < 3000, "the run never continued"
        batch = [f"note {len(sent) + offset}" for offset in range(5)]
        sent += batch
        await asyncio.gather(*(session.signal("inject", text) for text in batch), asyncio.sleep(0.1))
        runs.add((await session.handle.describe()).run_id)
    await session.rest()
    assert fates(await session.events())["queued"] == Counter(sent)


async def test_a_question_stays_open_across_runs_and_a_doubled_or_unknown_answer_does_no_harm(world, model):
    model.add(calls(call("ask"), call("echo")), call("ask"))
    session = await world.start("go", using=[Gates, Asks], history=OFTEN)
    (question,) = (await session.when(lambda status: status.questions)).questions
    await crowd(session)
    await session.signal("answer", {"values": {"too much to carry": "x" * 1_900_000}})
    for id in ("unknown", question.id, question.id):
        await session.signal("answer", {"id": id, "text": "this one"})
    await session.until("person/asked", 2)
    await crowd(session)
    await session.signal("cancel")
    assert (await session.rest()).questions == ()
    assert (await codes(session), (await session.results())[0].message.text) == (
        [None, None, "ABORTED"],
        "this one",
    )
    assert len(await session.events("tool/call")) == 3
    check_log(await session.events())


async def test_a_resting_agent_sheds_its_history_once_and_remembers_message_ids(world, model):
    model.add("one", "two")
    session = await world.run({"id": "m", "text": "go"}, using=[], history={"idle_seconds": 1})
    await continued(session)
    await session.status()
    assert len((await session.histories())[-1].events) <= 4
    await session.signal("followup", {"id": "m", "text": "go"})
    assert (await session.ask()).turn == 2


async def test_state_too_large_to_carry_is_folded_from_the_log_and_large_signals_become_blobs(world, model):
    model.add("read it all")
    session = await world.start(using=[], history=OFTEN)
    texts = ["é" * 9999 + random.Random(number).randbytes(110_000).hex() for number in range(18)] + [
        "x" * 1_900_000
    ]
    for text in texts[:-1]:
        await session.signal("inject", text)
    await session.signal("inject", texts[-1])
    await crowd(session)
    await crowd(session)
    await session.ask()
    assert "\n".join(texts) in "\n".join(model.requests[0].texts("user"))
    assert "load_state" in await activity_types(session)


async def test_a_resting_agent_outlives_an_upgrade_that_changes_the_shape_of_its_state(
    world, model, monkeypatch
):
    model.add("one", "two")
    upgraded = World(world.temporal, world.services, unique("queue"), model, world.cwd)
    async with worker.running(world.temporal, world.services, task_queue=upgraded.queue):
        session = await upgraded.run(using=[], history={"idle_seconds": 1})
        await continued(session)
        await session.status()
    monkeypatch.setattr(fold, "STATE_VERSION", 2)
    monkeypatch.setattr(
        fold.Fold, "snapshot", lambda self, old=fold.Fold.snapshot: old(self).replace(version=2)
    )
    async with upgraded, worker.running(world.temporal, world.services, task_queue=upgraded.queue):
        assert (await session.ask()).last_answer == "two"
        assert model.requests[-1].texts("assistant") == ["one"]


async def test_a_message_that_arrives_while_the_session_closes_reopens_it(world, model):
    class Lingers(Plugin):
        async def stop(self):
            if self.agent.state.turn == 0:
                await self.agent.scope.wait(lambda: self.agent.signals.waiting)

        @hook(hooks.CREATED)
        def created(self, source):
            note(self, source)

    model.add("still here")
    session = await world.run(None, using=[Lingers])
    await session.signal("close")
    await session.signal("followup", "one more")
    await session.until("turn/end")
    assert ((await session.rest()).last_answer, await notes(session)) == ("still here", ["startup", "resume"])


async def test_a_once_agent_waits_for_what_its_plugins_queue(world, model):
    class Rounds(Plugin):
        @hook(hooks.STATUS)
        def idle(self, status):
            if status == "idle" and self.agent.state.turn < 3:
                self.agent.followup(Message.of("again"))

    model.add("one", "two", "three")
    session = await world.start("go", using=[Rounds], once=True, history=OFTEN)
    assert (await session.handle.result())["answer"] == "three"
