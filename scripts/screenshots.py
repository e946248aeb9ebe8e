"""Photographs the web front end at work. The model is scripted; the tools really run.

With a folder as its argument it saves every view there, in both themes and at phone width. Without,
it renews the pictures in docs/images.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.async_api import Browser

from perdure.client.agents import AgentClient
from perdure.core import binaries
from perdure.core.options import Options
from perdure.testing import Gate, ScriptedModel, call, calls, error, hold, say
from support.browser import WebProcess, chromium
from support.processes import Server, WorkerProcess
from support.waiting import eventually

IMAGES = Path(__file__).absolute().parent.parent / "docs" / "images"
SCREENS = {"dark": (1360, 900, "dark"), "light": (1360, 900, "light"), "phone": (390, 800, "light")}

SOURCE = '''from decimal import Decimal


def split(total: Decimal, ways: int) -> list[Decimal]:
    """Divide an invoice into instalments."""
    share = round(total / ways, 2)
    return [share] * ways
'''
TESTS = """import unittest
from decimal import Decimal

from instalments import split


class Split(unittest.TestCase):
    def test_even(self):
        self.assertEqual(split(Decimal(90), 3), [30, 30, 30])

    def test_nothing_is_lost(self):
        self.assertEqual(sum(split(Decimal(100), 3)), 100)
"""
FIX = {
    "old_string": "    share = round(total / ways, 2)\n    return [share] * ways",
    "new_string": "    cents, extra = divmod(int(total * 100), ways)\n"
    "    return [Decimal(cents + (n < extra)) / 100 for n in range(ways)]",
}
ANSWER = """Each share was rounded by itself, so the remainder was dropped. `split` now works in whole cents \
and gives **the extra ones to the first instalments**:

```python
split(Decimal(100), 3)  # [33.34, 33.33, 33.33]
```

Both tests pass. Next I am checking whether refunds"""
PLAN = """# Move exports to a queue

1. Add an `ExportJob` table with a `state` column.
2. Return **202** from `POST /exports`, and send a mail when the file is ready.

| Risk | Remedy |
|---|---|
| Old clients expect 200 | Keep `?wait=1` for one release |
"""


def todos(done: int) -> Any:
    steps = ["Reproduce the lost cent", "Fix the rounding in split", "Run the tests", "Check refunds too"]
    states = ["completed"] * done + ["in_progress"] + ["pending"] * len(steps)
    return call(
        "todo_write", todos=[{"content": c, "status": s} for c, s in zip(steps, states, strict=False)]
    )


def fixing() -> Iterator[Any]:
    test = call("bash", command="python3 -B -m unittest -q")
    reads = [call("read", file_path="instalments.py"), call("grep", pattern="split\\(")]
    helper = call(
        "subagent", prompt="List the callers of split.", description="Find callers", run_in_background=False
    )
    steps = [
        calls(
            todos(0), *reads, test, reasoning="A cent is lost, so I suspect rounding. First, a failing test."
        ),
        calls(helper),
        say("Only the tests call it."),
        calls(todos(3), text="The shares add up to **99.99**. I will divide whole cents instead."),
        calls(
            call("edit", file_path="instalments.py", **FIX), call("bash", command="python3 -B -m unittest -q")
        ),
    ]
    yield error(429, "Rate limit reached.")
    for number, step in enumerate(steps):
        cached = {"cached_tokens": 5200 + 1400 * number if number else 0}
        usage = {"prompt_tokens": 6600 + 1400 * number, "completion_tokens": 90 + 41 * number}
        report = {"choices": [], "usage": usage | {"prompt_tokens_details": cached}}
        yield type(step)((0.6, *step.parts[:-1], report, step.parts[-1]))
    yield hold(Gate(), ANSWER)


async def stage(agents: AgentClient, model: ScriptedModel, root: Path) -> None:
    async def start(id: str, folder: str, prompt: str, *replies: Any, until: Any = None, **more: Any) -> None:
        async def ready() -> bool:
            status = await agents.status(id)
            return until() if until else bool(status.questions) or not status.busy

        (root / folder).mkdir(exist_ok=True)
        model.add(*replies)
        where = {"model": "scripted", "base_url": model.base_url, "context_window": 128_000}
        await agents.start(prompt, id=id, options=Options(cwd=str(root / folder), **where, **more))
        await eventually(ready, id)

    choices = [{"label": "Keep them", "description": "Old links go on working."}, {"label": "Redirect them"}]
    asking = call(
        "ask_user_question", questions=[{"id": "a", "question": "What of the old URLs?", "options": choices}]
    )
    install = call(
        "bash",
        command="npm install",
        sandbox_permissions="workspace-write",
        justification="To update the lock file.",
    )
    await start("done", "storefront", "Explain the checkout flow", "It has three steps.")
    standing = [
        call("create_goal", objective="Every product page has a readable URL."),
        call("bash", command="sleep 600", run_in_background=True),
        call("schedule_create", prompt="Check for broken links.", after_seconds=3600),
    ]
    await start("question", "storefront", "Rename the product pages", calls(*standing, asking))
    await start("approval", "storefront", "Upgrade the router", install, permission="read-only")
    await start("plan", "billing", "How are exports made?", "In the request, which is why they time out.")
    model.add(call("exit_plan_mode", plan=PLAN))
    await agents.command("plan", "plan", "Plan a better way.")
    await eventually(lambda: len(model.requests) == 5)
    (root / "billing" / "instalments.py").write_text(SOURCE)
    (root / "billing" / "test_instalments.py").write_text(TESTS)
    prompt = "Fix the lost cent in instalments"
    await start("fix", "billing", prompt, *fixing(), until=lambda: len(model.requests) == 12)
    await agents.followup("fix", "Then add a line to the changelog.")


async def photograph(browser: Browser, web: WebProcess, screen: str, folder: Path) -> None:
    width, height, scheme = SCREENS[screen]
    page = await browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
    views = [
        ("trajectory", "fix", "trajectory", ".turn"),
        ("request", None, "button.span.request >> nth=-2", "dialog .fold"),
        ("new", None, "", ".pickers"),
        *((id, id, "", ".question") for id in ("approval", "question", "plan")),
        ("changes", "fix", "changes", ".diff"),
        ("chat", "fix", "", ".live .code"),
        ("drawer", None, ".menu", ".open")
        if width < 760
        else ("settings", None, ".composer .quiet", "dialog"),
    ]
    for name, id, way, sign in views:
        await (page.click(way) if way and not id else page.goto(web.url(id, way)))
        await page.wait_for_selector(sign, timeout=120_000)
        await page.wait_for_timeout(300)
        if folder != IMAGES:
            await page.screenshot(path=folder / f"{name}-{screen}.png")
        elif file := {("chat", "light"): "web", ("trajectory", "dark"): "web-trajectory"}.get((name, screen)):
            await page.screenshot(path=folder / f"{file}.png")
    await page.close()


async def main(folder: Path, root: Path) -> None:
    server = Server(await binaries.find("temporal"), root, durable=False)
    own = {"PERDURE_HOME": str(root / "home"), "TEMPORAL_ADDRESS": server.address}
    os.environ.update(own, PERDURE_UI_URL="http://127.0.0.1:8233")
    worker = WorkerProcess(os.environ, root / "worker.log")
    try:
        await server.start()
        worker.start()
        with ScriptedModel() as model:
            async with await AgentClient.connect() as agents, WebProcess(os.environ, root / "web.log") as web:
                await stage(agents, model, root)
                async with chromium() as browser:
                    for screen in SCREENS:
                        await photograph(browser, web, screen, folder)
                await agents.delete("question")  # Its job would outlive the worker.
    finally:
        worker.kill()
        server.kill()


if __name__ == "__main__":
    into = Path(sys.argv[1]) if sys.argv[1:] else IMAGES
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="demo-") as temporary:
        asyncio.run(main(into, Path(temporary)))
