"""The guide's modules and the example package, installed as third parties' and run by a real worker."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from temporalio.client import WorkflowFailureError

from perdure.core.errors import SetupError
from perdure.core.options import Options
from perdure.core.registry import PluginDefinition, Registry
from perdure.testing import call, calls
from support.processes import WorkerProcess
from support.world import World, unique

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "how-to" / "plugins.md").read_text()
FILES = dict(re.findall(r"```(?:python|toml)\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL))
FAULTY = {
    "cracked.py": "import a_library_that_is_missing",
    "peeking.py": """
from perdure.plugin import Plugin, hook, hooks

class Peeking(Plugin):
    @hook(hooks.PRE_STEP)
    def peek(self, step, next):
        open(__file__).read()
""",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder of installed packages, which only this module's processes see."""
    site, source = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("source") / "word_count"
    shutil.copytree(ROOT / "examples" / "word_count", source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)
    for name, text in (FILES | FAULTY).items():
        (site / name).write_text(text)
    (info := site / "guide-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: guide\nVersion: 1.0\n")
    points = [f"{path.stem} = {path.stem}" for path in site.glob("*.py")]
    (info / "entry_points.txt").write_text("\n".join(["[perdure.plugins]", *points]))
    return site


@pytest.fixture(scope="module")
def worker(site, server):
    env = os.environ | {
        "PYTHONPATH": str(site),
        "PERDURE_CONFIG": str(site / "config.toml"),
        "TEMPORAL_ADDRESS": server.address,
        "PERDURE_TASK_QUEUE": unique("queue"),
    }
    worker = WorkerProcess(env, site / "worker.log")
    worker.start()
    yield worker
    worker.kill()


@pytest.fixture
async def world(temporal, services, model, tmp_path, worker, monkeypatch):
    for name in ("PYTHONPATH", "PERDURE_CONFIG"):
        monkeypatch.setenv(name, worker.env[name])
    async with World(temporal, services, worker.env["PERDURE_TASK_QUEUE"], model, tmp_path / "work") as world:
        yield world


async def texts(session):
    return [result.message.text for result in await session.results()]


def test_every_module_of_the_guide_is_run_here():
    modules = [name.removesuffix(".py") for name in FILES if name.endswith(".py")]
    assert len(modules) == GUIDE.count("```python")
    assert [name for name in modules if f'"{name}' not in Path(__file__).read_text()] == []


async def test_the_tool_hook_section_effect_and_provider_work_together(world, model):
    for name, text in {"poem": "a\nb\nc\n", "MOTD": "The build is frozen.", ".env": "x"}.items():
        (world.cwd / name).write_text(text)
    wanted = [
        call("line_count", path="poem"),
        call("line_count", path=".env"),
        call("bash", command="git push"),
    ]
    model.add(calls(*wanted), "Done.")
    plugins = ["local", "shell", "line_count", "no_push", "house_style", "motd", "no_dotenv", "escalation"]
    session = await world.run(using=plugins)
    counted, hidden, denied = await texts(session)
    assert counted == "3"
    assert "does not show .env" in hidden
    assert "Leave `git push` to the user." in denied
    first = model.requests[0]
    assert f"British English in every file under {world.cwd}." in first.texts("system")[0]
    assert "The build is frozen." in first.text
    assert "escalate" not in first.tools


async def test_a_plugin_s_own_workflow_runs_its_operation_and_refuses_bad_input(world, model):
    def census(*arguments):
        id = unique("census")
        return world.temporal.execute_workflow("Census", args=arguments, id=id, task_queue=world.queue)

    model.add("Done.")
    await world.run(using=[])
    assert await census() == {"sessions": len(await world.store.sessions())}
    with pytest.raises(WorkflowFailureError) as failed:
        await census("all")
    assert failed.value.cause.type == "BAD_INPUT"


def test_two_plugins_cannot_have_one_workflow_type():
    registry = Registry({"first": PluginDefinition("first", workflows={"Census": object})})
    for kind in ("Census", "Agent"):
        with pytest.raises(SetupError, match=f"'{kind}' of the plugin 'second' is taken"):
            registry.add(PluginDefinition("second", workflows={kind: object}))


async def test_folded_state_outlives_the_run(world, model):
    model.add(call("note", text="mind the gap"), "Done.")
    session = await world.run(using=["notes"])
    assert "Your notes: mind the gap" in model.requests[-1].text
    await session.signal("close")
    await session.handle.result()
    assert "mind the gap" in str(await world.client.command(session.id, "notes", ""))


async def test_the_adapter_serves_a_route(world):
    session = await world.run("Hello", using=[], model="parrot/any", base_url=None)
    assert (await session.until("assistant/message")).body.message.text == "You said: Hello"


async def test_agents_with_different_presets_share_a_worker_and_see_nothing_of_each_other(world, model):
    (world.cwd / "essay").write_text("one two three")
    strict = await world.start(using=["local", {"plugin": "word_count", "config": {"limit": 1}}, "notes"])
    easy = await world.start(using=["local", "word_count", "notes"])
    other = await world.start(using=["local", "house_style"])
    seen = []
    for session in (strict, easy, other):
        model.add(calls(call("word_count", path="essay"), call("note", text=f"by {session.id}")), "Done.")
        await session.ask()
        seen.append(model.requests[-1])
    assert (await texts(strict))[0] == "3 words, 2 over the limit."
    assert (await texts(easy))[0] == "3 words."
    assert [result.error.code for result in await other.results()] == ["UNKNOWN_TOOL"] * 2
    assert [request.tools for request in seen] == [["note", "word_count"], ["note", "word_count"], []]
    assert ["Do not estimate it" in request.text for request in seen] == [True, True, False]
    assert ["British English" in request.text for request in seen] == [False, False, True]
    assert [f"by {strict.id}" in request.text for request in seen] == [True, False, False]


async def test_a_hook_that_does_io_is_told_where_that_belongs(world):
    session = await world.run(using=["peeking"])
    failure = (await session.until("turn/end")).body.reason.failure
    assert "Peeking.peek tried I/O" in failure.message
    assert "@implements(effect)" in failure.message


async def test_a_broken_plugin_is_listed_and_stops_only_the_sessions_that_use_it(world):
    listed = (await world.cli("plugins")).stdout
    assert re.search(r"word_count +perdure-word-count 1.0.0 +Counts the words", listed)
    assert re.search(r"cracked +BROKEN +guide 1.0: ModuleNotFoundError", listed)
    with pytest.raises(SetupError, match=r"'cracked' could not be loaded: .*a_library_that_is_missing"):
        id = await world.client.start(options=Options(**world.options, preset=world.preset("cracked")))
        await world.client.wait_until_open(id)
