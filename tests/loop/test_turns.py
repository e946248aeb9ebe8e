"""Turns, steps, end reasons, hooks and failure domains."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from temporalio.client import WorkflowFailureError

from perdure.core.extension import hook, tool
from perdure.core.messages import Message
from perdure.testing import call, calls, chunks, delta, error, say
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin, fact, section
from support.gates import Gates, codes, note, notes, pause, reached, reasons, release

CUT_OFF = chunks(delta(content="and so"), delta("length"))
BRACKETS = ("turn/start", "step/start", "step/end", "turn/end")


class Errors(Plugin):
    @hook(hooks.ERROR)
    def error(self, step, error):
        note(self, f"error in {step.turn}.{step.step}")


async def test_a_turn_logs_its_events_in_order_and_counts_turns_and_steps_from_one(world, model):
    model.add(call("echo"), "done", "again")
    session = await world.run(using=[Gates])
    assert [type for type in await session.types() if type != "test/noted"] == [
        *["session/opened", "agent/inbox/spliced", "turn/start", "agent/inbox/spliced"],
        *["step/start", "system/message", "user/message", "request/header", "request/context"],
        *["assistant/message", "tool/call", "tool/result", "step/end"],
        *["step/start", "assistant/message", "step/end", "turn/end"],
    ]
    await session.ask()
    assert [(e.data["turn"], e.data["step"]) for e in await session.events("step/start")] == [
        (1, 1),
        (1, 2),
        (2, 1),
    ]
    events = await session.events()
    assert [event.seq for event in events] == list(range(len(events)))


async def test_a_reject_at_a_later_step_ends_the_turn_blocked_without_opening_it(world, model):
    class OneStep(Plugin):
        @hook(hooks.PRE_STEP)
        async def limit(self, step, next):
            return hooks.Reject("one is enough") if step.step > 1 else await next()

    model.add(call("echo"))
    session = await world.run(using=[Gates, OneStep])
    assert await session.types(*BRACKETS) == list(BRACKETS)
    assert await reasons(session) == [{"kind": "blocked", "reason": "one is enough"}]


async def test_a_concluding_result_ends_the_turn_after_the_other_calls_and_pending_input(world, model):
    model.add(calls(call("echo", conclude=True), call("echo", text="second")))
    session = await world.run(using=[Gates])
    assert (len(model.requests), await codes(session)) == (1, [None, None])
    model.add(call("echo", conclude=True, context="also this"), "seen")
    assert (await session.ask()).last_answer == "seen"
    assert await session.endings() == ["completed", "completed"]


@pytest.mark.parametrize("order", [1, -1])
async def test_a_stopping_listener_keeps_the_turn_open_by_steering_whatever_its_place(world, model, order):
    class Insists(Plugin):
        @hook(hooks.TURN_STOPPING)
        async def stopping(self, turn):
            if self.agent.state.step == 1:
                self.agent.inject(Message.of("more"))

    class Counts(Plugin):
        @hook(hooks.TURN_STOPPING)
        def stopping(self, turn):
            note(self, f"stopping {turn}")

    model.add("one", "two")
    session = await world.run(using=[Insists, Counts][::order])
    assert (await notes(session), await session.endings()) == (["stopping 1"] * 2, ["completed"])
    assert model.requests[1].texts("user")[-1] == "more"


async def test_an_emptied_batch_closes_the_turn_without_another_step_or_stopping_hook(world, model):
    class Drops(Plugin):
        @hook(hooks.TURN_STOPPING)
        def stopping(self, turn):
            note(self, "stopping")
            self.agent.inject(Message.of("noise"))

        @hook(hooks.PRE_STEP)
        async def drop(self, step, next):
            return hooks.Enter(()) if step.step > 1 else await next()

    model.add("one")
    session = await world.run(using=[Drops])
    assert (await notes(session), await session.types(*BRACKETS)) == (["stopping"], list(BRACKETS))


@pytest.mark.parametrize(("last", "ending"), [("done", "max-tokens"), (error(400), "error")])
async def test_max_tokens_sticks_to_its_turn_unless_it_fails(world, model, last, ending):
    class Continues(Plugin):
        @hook(hooks.TURN_STOPPING)
        def stopping(self, turn):
            if (turn, self.agent.state.step) == (1, 1):
                self.agent.steer(Message.of("continue"))

    model.add(CUT_OFF, call("echo"), last, "fresh")
    session = await world.run(using=[Gates, Continues])
    await session.ask()
    assert (await session.endings(), len(model.requests)) == ([ending, "completed"], 4)


async def test_an_exception_after_a_cancel_counts_as_aborted_and_is_not_reported(world):
    class Breaks(Plugin):
        @hook(hooks.REQUEST)
        async def request(self, step, next):
            await pause(self, "request")
            raise RuntimeError("too late to matter")

    session = await world.start("go", using=[Gates, Errors, Breaks])
    await reached(session, "request")
    await session.signal("cancel")
    await release(session, "request")
    await session.rest()
    assert (await reasons(session), await notes(session)) == (
        [{"kind": "aborted", "cause": "user"}],
        ["at request"],
    )
    assert await session.types("system/message", "user/message") == []


@pytest.mark.parametrize("point", [hooks.PRE_STEP, hooks.REQUEST, hooks.REQUEST_ERROR, hooks.TURN_STOPPING])
async def test_an_exception_in_a_hook_ends_the_turn_once_and_the_agent_stays_usable(world, model, point):
    class Breaks(Plugin):
        @hook(point)
        async def listen(self, *arguments):
            if self.agent.state.turn == 1:
                raise RuntimeError("outer") from KeyError("inner")
            return await arguments[-1]() if point.mode == "waterfall" else None

    model.add(error(400) if point is hooks.REQUEST_ERROR else "ok", "ok")
    session = await world.run(using=[Errors, Breaks])
    await session.ask()
    failed = {"kind": "error", "failure": {"message": "outer: 'inner'", "code": "UNKNOWN"}}
    unread = point in (hooks.PRE_STEP, hooks.REQUEST)
    assert await reasons(session) == [failed, *[{"kind": "completed"}] * (1 + unread)]
    assert model.requests[-1].texts("user") == ["Go.", "Go on."]
    assert len(await notes(session)) == 1
    assert len(await session.types("step/start")) == len(await session.types("step/end"))


async def test_a_model_failure_keeps_its_fields_and_the_loop_itself_never_retries(world, model):
    model.add(error(429, headers={"retry-after": "7"}))
    session = await world.run(using=[])
    failure = (await session.status()).last_reason.failure
    assert (failure.code, failure.status, failure.provider_retry_after_ms) == ("RATE_LIMIT", 429, 7000)
    assert await session.types("assistant/attempt", "assistant/message") == ["assistant/attempt"]


async def test_a_waterfall_listener_wraps_or_skips_the_rest_and_only_the_answer_is_logged(world, model):
    class Outer(Plugin):
        @hook(hooks.PRE_STEP)
        async def wrap(self, step, next):
            return step.add(await next(), Message.of("outer"))

    class Middle(Plugin):
        @hook(hooks.PRE_STEP)
        def answer(self, step, next):
            return hooks.Enter((Message.of("middle"),))

    class Inner(Plugin):
        @hook(hooks.PRE_STEP)
        def skipped(self, step, next):
            raise AssertionError

    model.add("ok")
    session = await world.run("claimed", using=[Outer, Middle, Inner])
    assert [event.message.text for event in await session.events("user/message")] == ["middle", "outer"]


async def test_queued_input_waits_for_the_created_listeners_which_run_in_order(world, model):
    class First(Plugin):
        @hook(hooks.CREATED)
        async def created(self, source):
            await pause(self, source)

    class Second(Plugin):
        @hook(hooks.CREATED)
        def created(self, source):
            self.agent.inject(Message.of("set up"))

    model.add("ok")
    session = await world.start("go", using=[Gates, First, Second])
    await reached(session, "startup")
    assert await session.types("turn/start") == []
    await release(session, "startup")
    await session.rest()
    assert [event.message.text for event in await session.events("user/message")] == ["set up", "go"]


async def test_an_exception_while_being_created_fails_the_workflow(world):
    class Breaks(Plugin):
        @hook(hooks.CREATED)
        def created(self, source):
            raise RuntimeError("cannot set up")

    session = await world.start("go", using=[Breaks])
    with pytest.raises(WorkflowFailureError) as failure:
        await session.handle.result()
    assert failure.value.cause.message == "cannot set up"


async def test_a_cancel_while_the_session_opens_ends_its_first_turn_and_not_the_session(world, model):
    class Slow(Plugin):
        @hook(hooks.CREATED)
        async def created(self, source):
            note(self, "looking")
            await self.agent.scope.wait(lambda: False)

    class Next(Plugin):
        @hook(hooks.CREATED)
        def created(self, source):
            note(self, "set up")

    model.add("Here.")
    session = await world.start("go", using=[Gates, Slow, Next])
    await session.when(lambda status: status.status == "running")
    await session.signal("cancel")
    await session.until("turn/end")
    await session.ask()
    assert await session.endings() == ["aborted", "completed"]
    assert await notes(session) == ["looking", "set up"]


async def test_a_failing_watcher_affects_no_other_and_a_listener_hears_only_its_agent(world, model):
    class Breaks(Plugin):
        @hook(hooks.EVENT)
        @hook(hooks.INSERTED)
        def watch(self, _):
            raise RuntimeError

    class Hears(Plugin):
        @hook(hooks.INSERTED)
        def watch(self, message):
            note(self, message.text)

    model.add("a", "b")
    preset = world.preset(Breaks, Hears)
    one, other = await world.run("one", preset=preset), await world.run("other", preset=preset)
    assert (await notes(one), await notes(other), await one.endings()) == (["one"], ["other"], ["completed"])


@pytest.mark.parametrize(
    ("refused", "logged"),
    [("turn/start", []), ("step/start", ["turn/start", "turn/end"]), ("turn/end", list(BRACKETS[:3]))],
)
async def test_a_refused_bracket_is_reported_once_and_gets_no_matching_end(world, model, refused, logged):
    class Refuses(Plugin):
        @hook(hooks.CHECK_EVENT)
        def check(self, event):
            if event.type == refused:
                raise ValueError("refused")

    model.add("ok")
    session = await world.run(using=[Errors, Refuses])
    assert (await session.types(*BRACKETS), len(await notes(session))) == (logged, 1)


async def test_a_failing_scheduler_awaits_running_bodies_and_the_step_answers_every_call(world, model):
    class Refuses(Plugin):
        @hook(hooks.CHECK_EVENT)
        def check(self, event):
            if event.type == "tool/call" and "second" in event.data["arguments"]:
                raise ValueError("refused")

    model.add(calls(*(call("shared", gate=gate) for gate in ("first", "second", "third"))), "usable")
    session = await world.start("go", using=[Gates, Refuses])
    await reached(session, "first")
    assert await session.endings() == []
    await release(session, "first")
    await session.rest()
    assert await codes(session) == ["TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED", "TOOL_NOT_STARTED"]
    assert (await session.types())[-2:] == ["step/end", "turn/end"]
    assert (await session.ask()).last_answer == "usable"


async def test_both_errors_are_reported_when_a_failed_steps_calls_cannot_be_answered(world, model):
    class Refuses(Plugin):
        @hook(hooks.CHECK_EVENT)
        def check(self, event):
            if event.type.startswith("tool/"):
                raise ValueError(f"no {event.type}")

    model.add(call("echo"))
    session = await world.run(using=[Gates, Refuses])
    message = (await session.status()).last_reason.failure.message
    assert "no tool/call" in message and "no tool/result" in message
    assert await session.types(*BRACKETS) == list(BRACKETS)


IO = {
    "open": lambda: open(__file__).close(),  # noqa: PTH123
    "path": lambda: Path(__file__).read_text(),
    "listdir": lambda: os.listdir(),  # noqa: PTH208
    "environment": lambda: os.getenv("HOME"),
    "socket": lambda: socket.socket().close(),
    "process": lambda: subprocess.run(["true"]),
}


@pytest.mark.parametrize(
    ("mark", "io"),
    [
        *((hook(hooks.PRE_STEP), io) for io in IO),
        (hook(hooks.TURN_STOPPING), "path"),
        (section(1), "path"),
        (fact, "path"),
    ],
)
async def test_io_in_the_deterministic_half_gets_an_error_that_says_where_it_belongs(world, model, mark, io):
    class Careless(Plugin):
        @mark
        def careless(self, *_):
            IO[io]()

    model.add("ok")
    session = await world.run(using=[Careless])
    message = (await session.status()).last_reason.failure.message
    assert "Careless.careless tried I/O" in message and "@implements" in message


async def test_io_in_a_workflow_tool_is_an_error_result(world, model):
    class Careless(Plugin):
        @tool
        def peek(self) -> str:
            """Reads a file."""
            return IO["path"]()

    model.add(call("peek"), say("ok"))
    assert await codes(await world.run(using=[Careless])) == ["WORKFLOW_IO"]
