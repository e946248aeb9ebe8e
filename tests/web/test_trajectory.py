"""The trajectory's times, and the request behind each of its rows."""

import asyncio
import itertools
import re
from pathlib import Path

from PIL import Image
from playwright.async_api import expect

from perdure.core import events as ev
from perdure.core.messages import Message, ToolResult
from perdure.core.segments import Segment, Writer
from perdure.core.wire import Status
from perdure.testing import Gate, call, calls, error, hold
from support import gates
from support.waiting import eventually
from support.world import unique


async def downloaded(page):
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download").click()
    return await asyncio.to_thread(Path(await (await download.value).path()).read_bytes)


async def test_a_lost_attempt_a_dropped_image_and_a_summary_each_open_as_sent(tab, mortal, model):
    Image.new("RGB", (12, 8)).save(picture := mortal.cwd / "dot.png")
    blind = error(400, "image input is not supported")
    model.add(hold(gate := Gate(), "Half"), blind, "No picture. " * 400, "Fine.", "A summary.")
    session = await mortal.start(using=["persona", "compaction"], context_window=6000)
    await session.rest()
    await mortal.client.followup(session.id, await mortal.client.compose("<b>Look</b>", images=[picture]))
    await gate.wait()

    async def recorded():
        [pending] = (await session.handle.describe()).raw_description.pending_activities
        return any(b'"record"' in payload.data for payload in pending.heartbeat_details.payloads)

    await eventually(recorded, "a heartbeat that names the request")
    mortal.worker.kill()
    mortal.worker.start()
    await session.until("turn/end")
    await session.ask("Again. " * 600)
    await mortal.client.command(session.id, "compact")

    page = await tab(session.id, "trajectory")
    rows, dialog = page.locator("button.span.request"), page.get_by_role("dialog")
    labels = ["Model (lost)", "Model (failed)", "Model", "Model", "Model: summary"]
    await expect(rows.locator(".gist")).to_have_text(labels)
    await expect(page.locator("button.span").nth(1)).to_contain_text("Waiting for a worker")
    for row, received in zip(await rows.all(), model.requests, strict=True):
        await row.click()
        assert await downloaded(page) == received.data
        await page.keyboard.press("Escape")

    await rows.nth(2).click()
    await expect(dialog.locator(".output")).to_contain_text(["<b>Look</b>\n[An image is left out here"])
    await dialog.get_by_role("button", name="Attempt 2 (failed)").click()
    await expect(dialog.locator(".banner")).to_contain_text("image input is not supported")
    await expect(dialog.locator("img")).to_have_js_property("naturalWidth", 12)


async def test_a_quick_call_is_not_charged_for_the_slow_one_before_it(world, model):
    model.add(calls(call("shared", gate="slow"), call("shared", gate="quick")), "Done.")
    session = await world.start("Go.", using=[gates.Gates])
    await gates.reached(session, "slow", "quick")
    await gates.release(session, "quick", "slow")
    await session.rest()
    passed = {event.data["text"]: event.time for event in await session.events("test/noted")}
    slow, quick = await session.events("tool/result")
    assert slow.body.held_ms is None
    assert quick.time - quick.body.held_ms == passed["past quick"] < passed["past slow"]


def long_turn():
    """Each event's body, and the milliseconds since the one before."""
    yield ev.TurnStart(turn=1), 0
    yield ev.UserMessage.wrap(Message.of("Work for long.")), 0
    for number in range(1, 121):
        step = {"turn": 1, "step": number}

        def called(name, step=step):
            return ev.ToolCalled(**step, call_id=name, name=name, arguments="{}")

        def answered(name, step=step, **more):
            message = Message(role="tool", content=(ToolResult(call_id=name, content=()),))
            return ev.ToolAnswered(**step, name=name, message=message, **more)

        yield ev.StepStart(**step), 20_000 if number == 9 else 0
        yield ev.AssistantMessage(**step, message=Message.of("On.", role="assistant")), 500
        yield called("first"), 0
        if number == 3:
            yield called("quick"), 0
            yield answered("first"), 40_000
            yield answered("quick", held_ms=39_990), 0
        elif number == 5:
            yield ev.PersonAsked(id="q", kind="approval", title="May I?"), 0
            yield ev.PersonAnswered(id="q"), 30_000
            yield answered("first"), 100
        else:
            yield answered("first"), 100
        yield ev.StepEnd(**step), 0
    yield ev.TurnEnd(turn=1, reason=ev.EndReason(kind="completed")), 0


async def test_a_long_turn_names_its_slowest_steps_though_they_are_far_above(tab, world):
    bodies, pauses = zip(*long_turn(), strict=True)
    times = [1_700_000_000_000 + time for time in itertools.accumulate(pauses)]
    events = [
        ev.Event.of(body, seq, time) for seq, (body, time) in enumerate(zip(bodies, times, strict=True))
    ]
    id, writer = unique("long"), Writer(run_id="run", history_length=1, signals_applied=0)
    header = ev.SessionHeader(id=id, created_at=1)
    await world.store.append(header, Segment(events=events), writer, Status(id=id), {})

    page = await tab(id, "trajectory")
    slowest, rows = page.locator(".slowest button"), page.locator("button.span")
    await expect(slowest).to_have_text(
        [
            "40.0 s step 3: first",
            "30.0 s step 5: Waiting: May I?",
            re.compile("^20.0 s step 9: Waiting for a"),
        ]
    )
    await expect(slowest.first).to_be_in_viewport()
    await expect(page.locator(".turn h2")).to_contain_text("Work for long.")
    await expect(rows.filter(has_text="quick").locator(".time")).to_have_text("10 ms")
    times = await rows.locator(".time").all_inner_texts()
    assert (times.count("500 ms"), times.count("100 ms"), len(times)) == (120, 119, 243)
    await slowest.first.click()
    await expect(rows.filter(has_text="40.0 s")).to_be_in_viewport()
    await world.store.remove(id)
