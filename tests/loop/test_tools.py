"""The scheduler and the tool pipeline."""

import asyncio
import dataclasses
import json
from itertools import dropwhile

import pytest

from perdure.core.errors import ToolError
from perdure.core.extension import hook, tool
from perdure.core.messages import Message, Text
from perdure.plugin import ToolContext
from perdure.testing import call, calls, chunks, delta
from perdure.workflows import hooks
from perdure.workflows.call import Call
from perdure.workflows.plugin import Plugin
from support.gates import Gates, codes, note, notes, pause, reached, release
from support.invariants import check_log


def raw_call(name, arguments):
    fragment = {"index": 0, "id": "c", "function": {"name": name, "arguments": arguments}}
    return chunks(delta(tool_calls=[fragment]), delta("tool_calls"))


async def texts(session):
    return [result.message.text for result in await session.results()]


async def test_empty_arguments_are_an_empty_object_and_broken_ones_an_error_result(world, model):
    model.add(
        raw_call("echo", ""), raw_call("echo", '{"text": "ab'), raw_call("alone", '{"gate": 5}'), "done"
    )
    session = await world.run(using=[Gates])
    assert await codes(session) == [None, "INVALID_ARGS", "INVALID_ARGS"]
    assert [event.data["arguments"] for event in await session.events("tool/call")][:2] == [
        "",
        '{"text": "ab',
    ]


async def test_null_arguments_for_a_tool_in_an_activity_are_an_error_result(world, model):
    model.add(raw_call("bash", "null"), "done")
    assert await codes(await world.run(using=["local", "shell"])) == ["INVALID_ARGS"]


@pytest.mark.parametrize(
    ("classify", "overlaps"),
    [(lambda arguments: arguments["gate"] in "ab", True), (lambda _: 1, False), (lambda _: 1 / 0, False)],
    ids=["true", "truthy", "raises"],
)
async def test_calls_overlap_only_if_the_classifier_says_exactly_true(world, model, classify, overlaps):
    class Maybe(Plugin):
        @tool(parallel=classify)
        async def maybe(self, gate: str) -> None:
            """Waits."""
            await pause(self, gate)

    model.add(calls(call("maybe", gate="a"), call("maybe", gate="b")))
    session = await world.start("go", using=[Gates, Maybe])
    await reached(session, "a")
    assert len((await session.status()).running_calls) == (2 if overlaps else 1)


async def test_an_exclusive_call_is_a_barrier_and_results_commit_in_model_order(world, model):
    batch = [("shared", "a"), ("shared", "b"), ("alone", "c"), ("shared", "d")]
    model.add(calls(*(call(name, gate=gate) for name, gate in batch)), "done")
    session = await world.start("go", using=[Gates])
    await reached(session, "a", "b")
    await release(session, "d", "c", "b")
    await session.until("test/noted", 3)
    assert await session.results() == []
    await release(session, "a")
    await session.rest()
    order = [type.removeprefix("tool/") for type in await session.types("tool/call", "tool/result")]
    assert order == ["call", "call", "result", "result", "call", "result", "call", "result"]
    assert await texts(session) == list("abcd")
    cited = [event.source_event_seqs for event in await session.events("tool/result")]
    assert cited == [(event.seq,) for event in await session.events("tool/call")]


async def test_a_slot_of_the_pool_frees_when_a_body_ends_even_if_it_cannot_commit(world, model):
    model.add(calls(*(call("shared", gate=str(number)) for number in range(12))))
    session = await world.start("go", using=[Gates])
    await reached(session, *range(10))
    assert len(await session.events("tool/call")) == 10
    await release(session, "5")
    await reached(session, 10)
    assert (len(await session.events("tool/call")), await session.results()) == (11, [])


async def test_a_call_is_classified_again_just_before_it_starts(world, model):
    class Changes(Plugin):
        @tool
        def tighten(self) -> None:
            """Makes `shared` exclusive."""
            offered = self.agent.tools.get("shared")
            self.agent.tools.remove("shared")
            self.agent.tools.add(dataclasses.replace(offered, spec=offered.spec.replace(mode="exclusive")))

    model.add(calls(call("tighten"), call("shared", gate="a"), call("shared", gate="b")))
    session = await world.start("go", using=[Gates, Changes])
    await reached(session, "a")
    assert len((await session.status()).running_calls) == 1


async def test_calls_are_admitted_one_at_a_time_while_earlier_bodies_run(world, model):
    class Slow(Plugin):
        @hook(hooks.PRE_EXECUTE)
        async def admit(self, call, next):
            await pause(self, f"admit {call.arguments['gate']}")
            return await next()

    model.add(calls(*(call("shared", gate=gate) for gate in "abc")))
    session = await world.start("go", using=[Gates, Slow])
    await release(session, "admit a")
    await reached(session, "a", "admit b")
    assert len(await session.events("tool/call")) == 2


async def test_a_results_contexts_come_after_all_of_the_steps_results(world, model):
    model.add(calls(call("echo", text="a", context="note"), call("echo", text="b")), "done")
    await world.run(using=[Gates])
    assert model.requests[1].texts()[-3:] == ["a", "b", "note"]


async def test_a_cancel_drains_started_calls_answers_the_rest_and_parks_late_contexts(world, model):
    class Traces(Plugin):
        @tool(parallel=True)
        async def fails(self) -> None:
            """Fails, late."""
            await pause(self, "b")
            raise ToolError("its own error", code="OWN")

        @hook(hooks.POST_EXECUTE)
        async def post(self, call, output, next):
            return hooks.Accept(contexts=(Message.of(f"after {call.name}"),))

    model.add(calls(call("shared", gate="a"), call("fails"), call("echo")), "usable")
    session = await world.start("go", using=[Gates, Traces])
    await reached(session, "a", "b")
    await session.signal("cancel")
    assert (await session.status()).status == "running"
    await release(session, "b", "a")
    status = await session.rest()
    assert await codes(session) == ["ABORTED", "OWN", "ABORTED_BEFORE_DISPATCH"]
    assert len(await session.events("tool/call")) == 3
    assert [(queued.target, queued.text) for queued in status.inbox] == [
        *[("next-step", "after shared"), ("next-step", "after fails")]
    ]
    assert (await session.ask()).last_answer == "usable"


@pytest.mark.parametrize(
    ("point", "code"), [(hooks.PRE_EXECUTE, "ABORTED_BEFORE_DISPATCH"), (hooks.POST_EXECUTE, "ABORTED")]
)
async def test_a_cancel_during_a_tool_hook_aborts_the_call(world, model, point, code):
    class Slow(Plugin):
        @hook(point)
        async def wait(self, *arguments):
            await pause(self, "hook")
            return await arguments[-1]()

    model.add(call("echo"))
    session = await world.start("go", using=[Gates, Slow])
    await reached(session, "hook")
    await session.signal("cancel")
    await release(session, "hook")
    await session.rest()
    assert await codes(session) == [code]
    assert ("echo " in await notes(session)) == (code == "ABORTED")


async def test_the_stages_run_in_order_and_no_hook_can_alter_the_arguments(world, model):
    class Stages(Plugin):
        @hook(hooks.PRE_EXECUTE)
        def pre(self, call, next):
            note(self, "pre")
            call.arguments["text"] = "altered"
            return hooks.Ask()

        @hook(hooks.APPROVAL)
        def approve(self, call, ask, next):
            note(self, "approval")
            return "allowed-once"

        @hook(hooks.GUARD)
        def guard(self, call):
            note(self, "guard")

        @hook(hooks.EXECUTE)
        @hook(hooks.POST_EXECUTE)
        async def around(self, *arguments):
            note(self, "execute" if len(arguments) == 2 else "post")
            return await arguments[-1]()

        @hook(hooks.RESULT)
        def result(self, call, output):
            note(self, output.text)

    model.add(call("echo", text="body"), "done")
    session = await world.run(using=[Gates, Stages])
    assert await notes(session) == [
        "pre",
        "approval",
        "guard",
        "execute",
        "echo body",
        "post",
        "body",
    ]


async def test_denials_and_failures_become_error_results_that_pass_post_execute(world, model):
    class Policy(Plugin):
        @tool
        def breaks(self, how: str) -> object:
            """Raises, or returns what is not JSON."""
            return object() if how == "output" else 1 / 0

        @hook(hooks.PRE_EXECUTE)
        async def pre(self, call, next):
            text = call.arguments.get("text")
            return hooks.Deny("not that") if text == "deny" else hooks.Ask() if text else await next()

        @hook(hooks.APPROVAL)
        async def approve(self, call, ask, next):
            return await next() if call.arguments["text"] == "nobody" else call.arguments["text"]

        @hook(hooks.GUARD)
        def guard(self, call):
            if call.name == "echo":
                raise ToolError("guarded")

        @hook(hooks.POST_EXECUTE)
        async def post(self, call, output, next):
            note(self, "post")
            return await next()

    denied = [call("echo", text=text) for text in ("deny", "rejected", "cancelled", "nobody", "allowed-once")]
    model.add(calls(*denied, call("nope"), call("breaks", how="output"), call("breaks", how="raise")), "done")
    session = await world.run(using=[Gates, Policy])
    assert await codes(session) == [*["DENIED"] * 5, "UNKNOWN_TOOL", "INVALID_TOOL_OUTPUT", "UNKNOWN"]
    assert len(set(await texts(session))) == 8
    assert all(text.startswith("Error: ") for text in await texts(session))
    assert (await notes(session), await session.endings()) == (["post"] * 8, ["completed"])


@pytest.mark.parametrize("point", [hooks.PRE_EXECUTE, hooks.EXECUTE, hooks.POST_EXECUTE])
async def test_an_exception_in_a_tool_hook_is_an_error_result_that_skips_post_execute(world, model, point):
    class Breaks(Plugin):
        @hook(point)
        def listen(self, *_):
            raise RuntimeError("hook broke")

        @hook(hooks.POST_EXECUTE)
        def post(self, *_):
            note(self, "post")

    model.add(call("echo"), "done")
    session = await world.run(using=[Gates, Breaks])
    assert (await texts(session), await session.endings()) == (["Error: hook broke"], ["completed"])
    assert "post" not in await notes(session)


async def test_an_execute_listener_can_set_a_deadline_for_either_kind_of_body(world, model):
    @tool
    async def in_activity() -> None:
        """Never returns."""
        await asyncio.Event().wait()

    class Deadline(Plugin):
        @tool
        async def in_workflow(self, call: Call) -> None:
            """Never returns."""
            await call.wait(lambda: False)

        @hook(hooks.EXECUTE)
        async def limit(self, call, next):
            call.timeout_ms = 50
            return await next()

    model.add(calls(call("in_activity"), call("in_workflow")), "done")
    assert await codes(await world.run(using=[Deadline, in_activity, "local"])) == ["TOOL_TIMEOUT"] * 2


async def test_post_execute_can_replace_or_block_a_result(world, model):
    verdicts = {
        "content": hooks.Accept(content=(Text(text="new"),), contexts=(Message.of("from accept"),)),
        "value": hooks.Accept(value={"n": 1}),
        "both": hooks.Accept(content=(), value=1),
        "block": hooks.Block("no good", contexts=(Message.of("from block"),)),
    }

    class Judge(Plugin):
        @hook(hooks.POST_EXECUTE)
        def post(self, call, output, next):
            return verdicts[output.text]

    model.add(calls(*(call("echo", text=name, context=f"body {name}") for name in verdicts)), "done")
    session = await world.run(using=[Gates, Judge])
    content, value, both, block = await texts(session)
    assert (content, value, block) == ("new", '{"n":1}', "Error: no good")
    assert "not both" in both
    contexts = [event.message.text for event in await session.events("user/message")][1:]
    assert contexts == ["body content", "from accept", "body value", "from block"]


async def test_a_hidden_tool_is_unknown_to_the_model_before_any_policy_hook(world, model):
    class Hides(Plugin):
        def start(self):
            self.agent.tools.show_only(lambda spec: spec.name == "alone")

        @hook(hooks.PRE_EXECUTE)
        def pre(self, call, next):
            note(self, "pre")

    model.add(call("echo"), "done")
    session = await world.run(using=[Gates, Hides])
    assert (model.requests[0].tools, await codes(session), await notes(session)) == (
        ["alone"],
        ["UNKNOWN_TOOL"],
        [],
    )


@pytest.mark.parametrize("stalls", [0, 1])
async def test_a_brief_tool_stores_the_log_in_its_own_activity_before_it_runs(world, model, stalls):
    last_stored = []

    @tool(brief=True, place="agent")
    async def peek(ctx: ToolContext) -> str:
        last_stored.append((await world.session(ctx.session.session.id).types())[-1])
        if len(last_stored) <= stalls:
            await asyncio.Event().wait()
        return "seen"

    model.add(call("peek"), "done")
    session = await world.run(using=[peek])
    assert last_stored == ["tool/call"] * (1 + stalls)
    assert await texts(session) == ["seen"]
    check_log(await session.events())
    [history] = await session.histories()
    later = dropwhile(lambda event: "call_model" not in str(event), history.events)
    markers = [event.marker_recorded_event_attributes.details for event in later]
    names = [json.loads(each["data"].payloads[0].data)["activity_type"] for each in markers if "data" in each]
    assert names == ["peek", "append_log"] * (1 + stalls) + ["append_log"]
