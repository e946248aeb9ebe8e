import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.core.extension import tool
from perdure.core.state import SessionState
from perdure.core.surface import Node
from perdure.plugins.compaction.cuts import Cuts
from perdure.testing import Gate, call, calls, error, hold, say

TASK = "Rename the walrus module, and never touch setup.cfg."
LONG = "Here is a long account of it. " * 60


@tool(parallel=True, brief=True)
async def emit(size: int) -> str:
    """Return this many characters."""
    return "<" + "x" * (size - 2) + ">"


USING = ["local", "retry", emit, "compaction"]


def is_summary(request):
    return "about to be replaced with a summary" in request.texts()[-1]


def script(model, steps, summaries=()):
    """Answer the steps in order, and whichever requests for a summary come between them."""
    steps, summaries = iter(steps), iter(summaries)

    def answer(request):
        if is_summary(request):
            return next(summaries, say("SUMMARY of the work.", usage=(1000, 7)))
        return next(steps, "Done.")

    model.otherwise = answer


def summaries(model):
    return [request for request in model.requests if is_summary(request)]


@pytest.mark.parametrize(("window", "declared"), [(8000, True), (4000, True), (4000, False)])
async def test_a_long_turn_that_ends_in_oversized_results_completes(world, model, window, declared):
    model.context_window = window
    three = [calls(*(call("emit", size=1000) for _ in range(3))) for _ in range(10)]
    script(model, [*three, calls(*(call("emit", size=12_000) for _ in range(4)))])
    session = await world.run(TASK, using=USING, context_window=window if declared else None)

    status = await session.status()
    assert (status.last_reason.kind, status.last_answer, status.steps) == ("completed", "Done.", 12)
    assert all(TASK in request.text for request in model.requests)
    assert len(model.requests[-1].texts("tool")) >= 4
    assert not any(end.body.error for end in await session.events("compaction/end"))
    triggers = {start.body.trigger for start in await session.events("compaction/start")}
    assert "pressure" in triggers if declared else triggers == {"overflow"}
    spent = await session.events("usage/added")
    assert spent and status.usage.output_tokens == 7 * len(spent)


async def test_pruning_alone_is_enough_when_old_results_are_large(world, model):
    script(model, [call("emit", size=45_000), call("emit", size=45_000), call("emit", size=20_000)])
    session = await world.run(TASK, using=USING, context_window=32_000)

    first, second, newest = model.requests[-1].texts("tool")
    assert first == second and len(newest) == 20_000
    head, marker, tail = first.split("\n")
    assert (head, tail) == ("<" + "x" * 4095, "x" * 1023 + ">") and "39,880 bytes" in marker
    assert summaries(model) == []
    assert [len(result.message.text) for result in await session.results()][:3] == [45_000, 45_000, 20_000]


async def test_the_providers_count_triggers_a_summary_on_the_cached_prefix(world, model):
    script(model, [call("emit", size=2000), calls(call("emit", size=50), usage=(27_000, 10))])
    session = await world.run(TASK, using=USING, context_window=32_000)

    _, second, summary, last = model.requests
    assert summary.messages[:-1] == second.messages and summary["tools"] == second["tools"]
    assert [message["role"] for message in last.messages if message["role"] != "system"] == [
        "user",
        "assistant",
        "tool",
    ]
    types = await session.types()
    start = types.index("compaction/start")
    assert types[start + 1 : start + 6] == [
        "request/side",
        "usage/added",
        "compaction/summary",
        "user/message",
        "compaction/end",
    ]


async def test_a_message_of_32_megabytes_is_cut_and_the_user_is_told(world, model):
    model.context_window = 8000
    script(model, [])
    session = await world.run(None, using=USING, context_window=8000)
    outcome = await world.client.ask(session.id, "START " + "word " * 6_400_000 + "END")

    assert (outcome.answer, outcome.reason.kind) == ("Done.", "completed")
    text = model.requests[-1].texts("user")[0]
    assert text.startswith("START word") and text.endswith("word END") and len(text) > 15_000
    assert "too long" in (await session.until("agent/notice")).body.text


async def test_a_call_too_large_for_the_window_is_summarised_from_a_transcript(world, model):
    model.context_window = 4000
    script(model, [call("emit", size=10, padding="y" * 40_000)], [error(503), error(413)])
    session = await world.run(TASK, using=USING, context_window=4000)

    assert await session.endings() == ["completed"]
    failed, refused, accepted = summaries(model)
    assert failed.body == refused.body and accepted.size < refused.size
    assert TASK in accepted.text and "emit(" in accepted.text
    assert "SUMMARY" in model.requests[-1].text and TASK in model.requests[-1].text


async def test_a_failed_summary_replaces_nothing_and_an_endless_overflow_ends_the_turn(world, model):
    steps = [calls(call("emit", size=2500), usage=(6500 + 600 * step, 1)) for step in range(3)]
    script(model, steps, [error(400, "no"), say(LONG * 9), error(400, "no")])
    session = await world.run(TASK, using=USING, context_window=8000)
    assert await session.endings() == ["completed"]
    assert len(model.requests[-1].texts("tool")) == 3
    assert any(end.body.error for end in await session.events("compaction/end"))

    model.context_window = 10
    status = await session.ask()
    assert status.last_reason.failure.code == "CONTEXT_WINDOW_EXCEEDED"
    assert len(model.requests) < 40


async def test_the_command_works_at_rest_and_in_a_turn_and_can_be_cancelled(world, model):
    step, stuck = Gate(), Gate()
    script(model, [LONG, LONG, hold(step, LONG)], [hold(stuck, "Half a")])
    session = await world.run(None, using=USING)
    assert (await world.client.command(session.id, "compact")).text == "There is nothing to compact."
    await session.ask(TASK)
    await session.ask()

    command = asyncio.create_task(world.client.command(session.id, "compact"))
    await stuck.wait()
    assert (await session.status()).phase == "maintenance"
    await session.signal("cancel")
    assert (await command).kind == "error"
    assert await session.events("compaction/summary") == []

    assert (await world.client.command(session.id, "compact")).text.startswith("Compacted")
    await session.signal("followup", "More.")
    await step.wait()
    assert "after this step" in (await world.client.command(session.id, "compact")).text
    step.release()
    await session.rest()
    assert len(await session.events("compaction/summary")) == 2
    await session.ask()
    assert model.requests[-1].text.count(TASK) == 1 and model.requests[-1].text.count(LONG) == 1


async def test_a_summary_adds_little_to_the_history_however_much_it_replaces(world, model):
    async def history_bytes(window):
        script(model, [call("emit", size=2000) for _ in range(13)])
        session = await world.run(TASK, using=USING, context_window=window)
        events = [event for history in await session.histories() for event in history.events]
        return sum(event.ByteSize() for event in events)

    without, compacting = await history_bytes(1_000_000), await history_bytes(8000)
    assert len(summaries(model)) == 1
    assert compacting - without < 3500


UNITS = st.lists(st.tuples(st.integers(5, 3000), st.lists(st.integers(5, 5000), max_size=4)), max_size=12)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(UNITS, st.integers(400, 8000), st.integers(0, 4000))
def test_no_budget_separates_a_call_from_its_results(units, room, keep):
    outline = [("system", 50), ("user", 20)]
    for reply, results in units:
        outline += [("assistant", reply), *([("tool", size) for size in results] or [("user", 20)])]
    nodes = [Node(seq, role, tokens) for seq, (role, tokens) in enumerate(outline)]
    older = Cuts(SessionState(nodes=nodes), room, keep, summary=room // 4).oldest()

    rest = nodes[1 + len(older) :]
    assert older == nodes[1 : 1 + len(older)]
    assert not rest or rest[0].role != "tool"
    assert sum(node.tokens for node in rest) <= room


async def test_the_standard_preset_works_in_a_small_window(world, model):
    (world.cwd / "AGENTS.md").write_text("rule-root")
    (world.cwd / "data").write_text(("walrus " * 8 + "\n") * 200)
    model.context_window = 8000
    short = [call("read", file_path="data", offset=line, limit=35) for line in range(1, 11)]
    script(model, [*short, calls(*(call("read", file_path="data", offset=line) for line in range(1, 5)))])
    session = await world.run(TASK, context_window=8000, preset="standard")

    assert await session.endings() == ["completed"]
    assert summaries(model)
    assert all(TASK in request.text for request in model.requests)
    assert all("rule-root" in request.text for request in model.requests if not is_summary(request))
