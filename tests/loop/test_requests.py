"""What goes into a request, and what happens when one fails."""

import asyncio

import pytest

from perdure.activities.model.hooks import ASSISTANT_STREAM, LLM_STREAM
from perdure.core import events as ev
from perdure.core.errors import PerdureError
from perdure.core.extension import hook, tool
from perdure.core.fold import Fold
from perdure.core.messages import Message, Text, ToolResult
from perdure.core.registry import Registry
from perdure.core.tools import ToolSpec
from perdure.testing import Gate, call, chunks, delta, error, hang_up, hold
from perdure.workflows import hooks
from perdure.workflows.call import Offered
from perdure.workflows.plugin import Plugin, command, fact, section
from support.gates import Gates, note, notes, pause, reached, release


async def header_reasons(session):
    return [event.data["reason"] for event in await session.events("request/header")]


class Changing(Plugin):
    @section(0)
    def prompt(self):
        return "Late." if self.agent.state.turn > 2 else "Early."


async def test_sections_follow_their_order_and_tools_their_names(world, model):
    class Sections(Plugin):
        @section(20)
        def second(self):
            return "in {{cwd}}"

        @section(10)
        def first(self):
            return "I am {{model}}"

    model.add("ok")
    await world.run(using=[Sections, Gates])
    assert model.requests[0].texts("system") == [f"I am scripted\n\nin {world.cwd}"]
    assert model.requests[0].tools == ["alone", "echo", "shared"]


async def test_an_unknown_variable_in_the_prompt_fails_the_turn(world):
    session = await world.run(using=[{"plugin": "persona", "config": {"text": "{{weather}}"}}])
    assert "{{weather}}" in (await session.status()).last_reason.failure.message


async def test_an_unchanged_system_prompt_logs_nothing_and_a_changed_one_replaces_node_zero(world, model):
    model.add("a", "b", "c")
    session = await world.run(using=[Changing])
    await session.ask()
    await session.ask()
    first, second = await session.events("system/message")
    assert (second.surface_op.start, second.source_event_seqs) == (first.seq, (first.seq,))
    assert model.requests[1].messages[:2] == model.requests[0].messages
    assert (model.requests[2].messages[0]["content"], model.requests[2].texts("system")) == (
        "Late.",
        ["Late."],
    )
    assert await header_reasons(session) == ["initial", "series"]
    assert "Early." not in str((await session.until("request/header")).data)


async def test_a_changed_system_prompt_is_appended_on_a_route_that_accepts_that(world, model):
    model.add("a", "b", "c")
    with world.provider(system_prompt_update="append") as route:
        session = await world.run(using=[Changing], **route)
        await session.ask()
        await session.ask()
    assert [event.surface_op for event in await session.events("system/message")] == ["append", "append"]
    assert model.requests[2].messages[:4] == model.requests[1].messages


async def test_runtime_context_ends_the_batch_when_it_changes_and_says_when_it_vanishes(world, model):
    class Facts(Plugin):
        @fact
        def weather(self):
            return {1: "Rain.", 2: "Rain.", 3: "Sun."}.get(self.agent.state.turn)

    model.add(*"abcde")
    session = await world.run("1", using=[Facts])
    for prompt in "2345":
        await session.ask(prompt)
    texts = [
        event.message.text.replace("<runtime-context>\n", "")
        for event in await session.events("user/message")
    ]
    assert [text[:5] for text in texts] == ["1", "Rain.", "2", "3", "Sun.\n", "4", "The e", "5"]


async def test_a_hooks_change_to_the_config_persists_and_is_logged_once(world, model):
    class Warms(Plugin):
        @hook(hooks.REQUEST)
        async def request(self, step, next):
            config = await next()
            return config.replace(temperature=0.5) if step.step == 2 else config

    model.add(call("echo"), call("echo"), "done")
    session = await world.run(using=[Gates, Warms])
    assert [request.body.get("temperature") for request in model.requests] == [None, 0.5, 0.5]
    assert await header_reasons(session) == ["initial", "change"]
    assert len(await session.events("request/context")) == 1


async def test_adapter_defaults_are_worked_out_again_and_an_explicit_effort_outlives_a_resume(world, model):
    class Thinks(Plugin):
        @hook(hooks.REQUEST)
        async def request(self, step, next):
            return (await next()).replace(**({"reasoning_effort": "low"} if step.turn == 1 else {}))

    model.add("a", "b", "c")
    with world.provider(max_tokens=100) as route:
        session = await world.run(using=[Thinks], **route)
    with world.provider(max_tokens=200):
        await session.ask()
        await session.signal("close")
        await session.handle.result()
        await world.run(id=session.id, **route)
    configs = [event.data["header"]["config"] for event in await session.events("request/header")]
    assert [(config["max_tokens"], config["reasoning_effort"]) for config in configs] == [
        *[(100, "low"), (200, "low"), (200, "low")]
    ]
    assert await header_reasons(session) == ["initial", "change", "resume"]


async def test_a_config_without_a_model_fails_the_turn_before_the_batch_is_logged(world):
    session = await world.run(using=[], model=None, base_url=None)
    assert (await session.status()).last_reason.failure.code == "NO_MODEL"
    assert await session.types("system/message", "user/message", "request/header") == []


async def test_the_configure_signal_switches_the_model_at_the_next_request(world, model):
    model.add("a", "b")
    session = await world.run(using=[])
    await session.signal("configure", {"model": "another", "base_url": model.base_url})
    assert (await session.ask()).model == "another"
    assert [request["model"] for request in model.requests] == ["scripted", "another"]


async def test_a_new_series_gets_a_header_and_a_change_of_tools_is_announced(world, model):
    class Changes(Plugin):
        @hook(hooks.PRE_STEP)
        async def series(self, step, next):
            return hooks.Enter(step.messages, starts_request_series=step.turn == 2)

        @command("toggle")
        def toggle(self, args):
            if args == "on":
                spec = ToolSpec(name="extra", description="More.", parameters={"type": "object"})
                self.undo = self.agent.tools.add(Offered(spec))
            else:
                self.undo()

    model.add(*"abcd")
    session = await world.run(using=[Changes])
    await session.ask()
    for args in ("on", "off"):
        await session.signal("command", {"name": "toggle", "args": args})
        await session.ask()
    assert await header_reasons(session) == ["initial", "series", "change", "change"]
    news = [event.message.text for event in await session.events("developer/message")]
    assert news == ["Tools added: extra.", "Tools removed: extra."]
    assert [request.tools for request in model.requests] == [[], [], ["extra"], []]


async def test_chunks_are_not_events_and_the_end_frame_follows_the_logged_reply(world, model):
    seen = []

    @hook(ASSISTANT_STREAM)
    async def watch(ctx, frame):
        seen.append(
            (frame.kind, len(await world.session(ctx.session.session.id).events("assistant/message")))
        )

    model.add(chunks(delta(content="a"), delta(content="b"), delta("stop")))
    session = await world.run(using=[watch])
    assert (seen[0], seen[1], seen[-1]) == (("start", 0), ("chunks", 0), ("end", 1))
    assert (await session.until("assistant/message")).body.stream is None


@pytest.mark.parametrize(("text", "type"), [("So far", "assistant/message"), (" ", "assistant/attempt")])
async def test_a_cancel_in_mid_stream_keeps_what_was_said_if_anything_was(world, model, text, type):
    model.add(hold(Gate(), text))
    session = await world.start(using=[])
    async with world.store.subscribe(session.id) as live:
        await session.signal("followup", "go")
        while not any(frame.kind == "chunks" for frame in await live.next()):
            pass
    await session.signal("cancel")
    await session.rest()
    (event,) = await session.events("assistant/message", "assistant/attempt")
    assert (event.type, await session.endings()) == (type, ["aborted"])
    assert event.message is None or (event.message.text, event.data["interrupted"]) == (text, True)


async def test_an_empty_reply_is_logged_but_is_no_part_of_the_history(world, model):
    model.add(chunks(delta("length")), "ok")
    session = await world.run(using=[])
    await session.ask()
    assert len(await session.events("assistant/message")) == 2
    assert "assistant" not in [message["role"] for message in model.requests[1].messages]


async def test_an_exception_in_stream_middleware_fails_the_turn_without_a_retry(world):
    @hook(LLM_STREAM)
    async def breaks(ctx, request, next):
        raise RuntimeError("middleware broke")
        yield

    class Retries(Plugin):
        @hook(hooks.REQUEST_ERROR)
        def retry(self, error, next):
            return "retry"

    session = await world.run(using=[breaks, Retries])
    failure = (await session.status()).last_reason.failure
    assert "middleware broke" in failure.message and failure.code == "UNKNOWN"


async def test_a_retry_stays_in_its_step_reruns_the_request_hook_and_claims_nothing(world, model):
    class Traces(Plugin):
        @section(0)
        def prompt(self):
            note(self, "assemble")

        @hook(hooks.PRE_STEP)
        @hook(hooks.REQUEST)
        async def trace(self, step, next):
            note(self, type(step).__name__)
            return await next()

        @hook(hooks.REQUEST_ERROR)
        async def failed(self, error, next):
            self.agent.followup(Message.of("unclaimed"))
            return await next()

    model.add(hang_up("partial"), "whole", "next")
    session = await world.run(using=[Traces, "retry"])
    assert (await notes(session))[:5] == ["assemble", "PreStep", "Step", "Step", "assemble"]
    assert model.requests[0].messages == model.requests[1].messages
    kinds = (
        "step/start",
        "user/message",
        "assistant/attempt",
        "llm/retry",
        "llm/retry-started",
        "assistant/message",
    )
    assert (await session.types(*kinds))[:6] == list(kinds)


async def test_cancel_beats_a_retry_and_the_partial_text_is_not_kept(world, model):
    class Slow(Plugin):
        @hook(hooks.REQUEST_ERROR)
        async def retry(self, error, next):
            await pause(self, "error")
            return "retry"

    model.add(hang_up("partial"))
    session = await world.start("go", using=[Gates, Slow])
    await reached(session, "error")
    await session.signal("cancel")
    await release(session, "error")
    await session.rest()
    assert (await session.endings(), await session.types("assistant/message")) == (["aborted"], [])


async def test_a_long_retry_after_is_waited_out_on_a_timer_that_a_cancel_ends(world, model):
    model.add(error(429, headers={"retry-after": "1800"}))
    session = await world.start("go", using=["retry"])
    assert (await session.until("llm/retry")).data["delay_ms"] == 1_800_000
    await session.signal("cancel")
    await session.rest()
    assert (await session.endings(), await session.types("llm/retry-started")) == (["aborted"], [])


@pytest.mark.parametrize(
    ("reply", "policy", "retries", "ending"),
    [
        (error(503), {}, 7, "completed"),
        (error(503), {"outage_ms": 0}, 5, "error"),
        (chunks(delta("stop")), {}, 5, "error"),
        (hang_up(), {}, 5, "error"),
        (error(401), {}, 0, "error"),
        (error(503, headers={"retry-after": "7200"}), {}, 0, "error"),
        (error(401), {"mode": "always"}, 7, "completed"),
    ],
    ids=["outage", "no patience", "empty", "never reached", "wrong key", "too long a wait", "always"],
)
async def test_the_retry_policy_outlasts_an_outage_but_not_a_mistake(
    world, model, reply, policy, retries, ending
):
    model.add(*[reply] * 7, "recovered")
    with world.provider(retry={"initial_delay_ms": 1, "max_delay_ms": 2} | policy) as route:
        session = await world.run(using=["retry"], **route)
    assert (len(await session.events("llm/retry")), await session.endings()) == (retries, [ending])


async def test_the_log_refuses_what_would_break_the_surface(world, model):
    class Vandal(Plugin):
        @command("try")
        def attempt(self, args):
            state, log = self.agent.state, self.agent.log
            _, user, reply, result, _ = (node.seq for node in state.nodes)
            summary = ev.UserMessage.wrap(Message.of("summary", id="s"))

            def answer(call_id):
                block = ToolResult(call_id=call_id, content=(Text(text="pruned"),))
                return ev.ToolAnswered(
                    turn=1, step=1, name="echo", message=Message(role="tool", content=(block,))
                )

            assistant = ev.AssistantMessage(turn=1, step=1, message=Message.of("x", role="assistant"))
            for body, range_, cites in [
                (ev.TurnStart(turn=9), (user, user), (user,)),
                (summary, (reply, user), (user, reply)),
                (summary, (user, reply), (user,)),
                (summary, (user, user), (user, user)),
                (summary, (user, user), (user, 10_000)),
                (assistant, (reply, reply), (reply,)),
                (answer(args), (reply, result), (reply, result)),
                (answer("another"), (result, result), (result,)),
                (answer(args), (result, result), (result,)),
            ]:
                try:
                    log.emit(body, replace=ev.Replace(start=range_[0], end=range_[1]), cites=cites)
                    note(self, "accepted")
                except PerdureError:
                    note(self, "refused")

    model.add(call("echo", text="original"), "done", "again")
    session = await world.run(using=[Gates, Vandal])
    await session.signal(
        "command", {"name": "try", "args": (await session.until("tool/call")).data["call_id"]}
    )
    await session.ask()
    assert (await notes(session))[1:] == ["refused"] * 8 + ["accepted"]
    assert model.requests[2].texts("tool") == ["pruned"]
    assert [result.message.text for result in await session.results()] == ["original", "pruned"]


def test_a_reader_refuses_an_unknown_event_unless_it_is_ignorable():
    unknown = {"type": "from/the-future", "seq": 0, "time": 0, "data": {}}
    Fold(Registry()).apply(ev.Event(**unknown, ignorable=True))
    with pytest.raises(PerdureError, match="from/the-future"):
        Fold(Registry()).apply(ev.Event(**unknown))


async def test_the_log_is_durable_before_each_request_and_each_tool_body(world, model):
    loop, stored = asyncio.get_running_loop(), []

    @tool
    async def look() -> str:
        """Reports the last stored event."""
        stored.append((await session.types())[-1])
        return "ok"

    def reply(_):
        stored.append(asyncio.run_coroutine_threadsafe(session.types(), loop).result()[-1])
        return call("look")

    model.add(reply, "done")
    session = await world.start(using=[look, "local"])
    await session.ask()
    assert stored == ["request/context", "tool/call"]
