"""How soon the browser shows a token, and the end of a long session: `make bench-web`."""

import asyncio
import os
import random
import statistics
import time
from pathlib import Path

from playwright.async_api import Browser
from rig import rig

from perdure.client.agents import AgentClient
from perdure.core.options import Options
from perdure.core.segments import Segment, Writer
from perdure.testing import Gate, ScriptedModel, call, calls
from perdure.testing.replies import chunks, delta
from support.browser import WebProcess, chromium
from support.processes import WorkerProcess

TOKENS = 300
STEPS = 10_000
OPENINGS = 5

NOTE_ARRIVALS = """() => {
    window.shown = [];
    new MutationObserver(() => {
        const count = document.querySelector(".live")?.textContent.split("word").length - 1;
        requestAnimationFrame(() => { while (shown.length < count) shown.push(Date.now()); });
    }).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""
TIME_OF_ROWS = "() => document.querySelector('.row .tool') && performance.now()"


async def token_delays(agents: AgentClient, model: ScriptedModel, browser: Browser, url: str) -> list[float]:
    """From letting the provider send a token to the browser's frame that draws it, at 25 tokens a second."""
    gates, last = [Gate() for _ in range(TOKENS)], Gate()
    model.add(
        chunks(*(part for gate in gates for part in (gate, delta(content="word "))), last, delta("stop"))
    )
    page = await browser.new_page()
    await page.goto(url)
    await page.wait_for_selector(".composer")
    await page.evaluate(NOTE_ARRIVALS)
    await agents.followup("short", "Talk.")
    await gates[0].wait()
    sent, pauses = [], random.Random(0)
    for gate in gates:
        await asyncio.sleep(pauses.uniform(0.02, 0.06))
        sent.append(time.time() * 1000)
        gate.release()
    await page.wait_for_function(f"() => shown.length == {TOKENS}")
    shown = await page.evaluate("shown")
    last.release()
    await page.close()
    return [end - start for start, end in zip(sent, shown, strict=True)]


async def store_long_session(agents: AgentClient) -> None:
    """The second step of the short session, stored again and again. Running them would take many minutes."""
    stored, events = await agents.store.session("short"), await agents.events("short")
    assert stored
    begins = [event.seq for event in events if event.type == "step/start"]
    header, status = stored.header.replace(id="long"), stored.status.replace(id="long", steps=STEPS)
    head = await agents.store.seek(stored.head, begins[1] - 1)
    for number in range(2, STEPS + 1):
        step = [
            event.replace(seq=seq, data=event.data | {"step": number})
            for seq, event in enumerate(events[begins[1] : begins[2]], head.seq + 1)
        ]
        writer = Writer(run_id="copied", history_length=number, signals_applied=0)
        head = await agents.store.append(header, Segment(parent=head.digest, events=step), writer, status, {})


async def opening_time(browser: Browser, url: str) -> float:
    """From the start of navigation, with an empty cache, to the frame that draws the last steps."""
    page = await browser.new_page()
    await page.goto(url, wait_until="commit")
    took = await (await page.wait_for_function(TIME_OF_ROWS)).json_value()
    await page.close()
    return took


async def measure(folder: Path, model: ScriptedModel) -> None:
    (folder / "notes.txt").write_text("a line of notes, as a tool would return it\n" * 50)
    reads = [
        calls(call("read", file_path="notes.txt"), text="I will **read** the `notes`.") for _ in range(2)
    ]
    model.add(*reads, "Done.")
    async with await AgentClient.connect() as agents, WebProcess(os.environ, folder / "web.log") as web:
        options = Options(cwd=str(folder), model="scripted", base_url=model.base_url)
        await agents.wait(await agents.start("Read.", id="short", options=options))
        await store_long_session(agents)
        async with chromium() as browser:
            delays = await token_delays(agents, model, browser, web.url("short"))
            openings = [await opening_time(browser, web.url("long")) for _ in range(OPENINGS)]
    slow = statistics.quantiles(delays, n=20)[-1]
    print(f"Provider to screen: median {statistics.median(delays):.0f} ms, 95th percentile {slow:.0f} ms")
    print(f"Opening {STEPS:,} steps: {statistics.median(openings):.0f} ms, at worst {max(openings):.0f} ms")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


async def main() -> None:
    async with rig() as private:
        os.environ.update(private.env)
        (work := private.folder / "work").mkdir()
        worker = WorkerProcess(private.env, private.folder / "worker.log")
        worker.start()
        try:
            with ScriptedModel() as model:
                await measure(work, model)
        finally:
            worker.kill()


if __name__ == "__main__":
    asyncio.run(main())
