"""One fold gives the items, and five front ends draw them."""

import asyncio
import runpy
import subprocess
import sys
from pathlib import Path

from playwright.async_api import expect

from perdure.client.display import Display
from perdure.core import events as ev
from perdure.core.registry import Registry
from perdure.host.discovery import load_plugins
from perdure.testing import call, calls, error
from support.stored_log import StoredLog
from support.terminal import Terminal
from support.world import unique

PROGRAM = """
await todo_write(todos=[{"content": "Mend the roof", "status": "in_progress"}])
await write(file_path="roof.txt", content="tiles")
await bash("exit 7")
try:
    await subagent(prompt="Look.", description="Lookout", run_in_background=False)
except Exception:
    pass
"""
STRANGER = """
from perdure.plugin import Body, Description

class Deployed(Body, type="deploy/done"):
    site: str

    def describe(self):
        return Description(text=f"Deployed to {self.site.upper()}.") if self.site else 1 / 0
"""


def phrases(item):
    """What a reader must find of an item, however it is drawn."""
    match item:
        case {"kind": "notice", "minor": False, "text": text}:
            return [text, *item.get("detail", "").splitlines()]
        case {"kind": "reply", "content": content}:
            return [block["text"] for block in content]
        case {"kind": "call", "ended": _}:
            return [item["name"], *item["inner"] * [item.get("subject")], item.get("failure")]
        case _:
            return []


async def test_all_five_front_ends_show_the_same_items_of_a_rich_session(world, model, api, tab):
    model.add(error(503), calls(call("run_code", code=PROGRAM), text="First the roof."))
    model.add(error(400), "All is said.")
    id, flags = unique("rich"), ["--model", "scripted", "--base-url", model.base_url, "--preset", "code"]
    run = await world.cli("run", "--id", id, *flags, "--context-window", "100000", "Mend it.")
    assert run.returncode == 0, run.stderr
    items = [item for entry in (await api.get(f"/sessions/{id}/items")).json() for item in entry["items"]]
    expected = [phrase for item in items for phrase in phrases(item) if phrase]
    starts = [
        "Retry 1 in",
        "First the roof.",
        "Todos",
        "▸ Mend the roof",
        "roof.txt",
        "exit 7",
    ]
    for start in (*starts, "Lookout", "subagent failed", "All is said."):
        assert any(phrase.startswith(start) for phrase in expected), (start, expected)
    assert not [phrase for phrase in expected if phrase.startswith("The subagent ")]  # Its call says so.

    chat, page = Terminal(world, ["chat", id], columns=400), await tab(id)
    try:
        await chat.rests("All is said.")
    finally:
        chat.close()
    await expect(page.locator(".assistant .markdown").last).to_have_text("All is said.")
    screens = {
        "run": run.stderr + run.stdout,
        "log": (await world.cli("log", id)).stdout,
        "export": (await api.get(f"/sessions/{id}/export")).text,
        "chat": chat.text,
        "page": await page.get_by_label("Conversation", exact=True).inner_text(),
    }
    prose = [phrases(item)[0] for item in items if item["kind"] != "call" and phrases(item)]
    for name, screen in screens.items():
        assert [phrase for phrase in expected if phrase not in screen] == [], (name, screen)
        assert sorted(prose, key=screen.rindex) == prose, (name, screen)
    await expect(page.locator(".row .badge.failed")).to_have_text(["exit 7", "subagent failed"])
    await expect(page.get_by_label("Subagents", exact=True).get_by_label("Failed")).to_be_visible()


async def test_a_call_that_a_program_made_shows_its_output_while_it_runs(world, model, tab):
    program = "await bash('echo live-$((6*7)); until [ -e go ]; do sleep 0.1; done')"
    model.add(call("run_code", code=program), "Done.")
    page = await tab((await world.start("Go.", preset="code")).id)
    await expect(page.locator(".inner .terminal")).to_have_text("live-42")
    await page.reload()
    await expect(page.locator(".inner .terminal")).to_have_text("live-42")
    (world.cwd / "go").touch()
    await expect(page.locator(".assistant .markdown")).to_have_text("Done.")
    await expect(page.locator(".row .spinner")).to_have_count(0)


async def test_a_call_and_its_result_on_either_side_of_a_page_are_one_row(world, tab):
    log, step = StoredLog(world.store, unique("split")), {"turn": 1, "step": 1}
    called = ev.ToolCalled(**step, call_id="c", name="bash", arguments='{"command": "make all"}')
    result = {"type": "tool-result", "call_id": "c", "content": [{"type": "text", "text": "built"}]}
    answered = ev.ToolAnswered(**step, name="bash", message={"role": "tool", "content": [result]})
    await log.say(called, *[ev.SessionTitled(title="t")] * 400, answered)
    page = await tab(log.id)
    await expect(page.locator(".row .subject")).to_have_text(["make all"])
    await expect(page.locator(".row .terminal")).to_have_text(["built"])
    await world.store.remove(log.id)


async def test_an_installed_plugin_describes_its_events_and_the_rest_are_shown_as_data(world, tmp_path):
    class Deployed(ev.Body):
        event_type, essential = "deploy/done", False
        site: str

    (info := tmp_path / "deploy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: deploy\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[perdure.plugins]\ndeploy = deploy_plugin\nlost = no_such_module\n"
    )
    (tmp_path / "deploy_plugin.py").write_text(STRANGER)
    log = StoredLog(world.store, unique("deploy"))
    await log.say(Deployed(site="prod"), Deployed(site=""))
    command, env = [sys.executable, "-m", "perdure", "log", log.id], world.env | {"PYTHONPATH": str(tmp_path)}
    printed = await asyncio.to_thread(subprocess.check_output, command, env=env, text=True)
    assert printed.splitlines() == ["    0  Deployed to PROD.", '    1  deploy/done: { "site": "" }']
    [unknown] = Display().take(ev.Event(type="deploy/done", seq=0, time=0, data={"site": "prod"}))
    assert (unknown.by, unknown.name) == ("context", "deploy/done")
    await world.store.remove(log.id)


def test_every_built_in_event_is_declared_where_the_client_looks():
    """Otherwise it would be shown as raw data."""
    load_plugins(Registry())
    modules = {body.__module__ for body in ev.event_bodies().values()}
    assert {
        name for name in modules if name.startswith("perdure.plugins.") and ".records" not in name
    } == set()


def test_the_typescript_types_are_those_of_the_records():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "typescript.py"))
    assert script["TARGET"].read_text() == script["render"](), "run `make frontend`"
