"""The examples in today's manual work, and so do those in the manual of each release."""

import ast
import asyncio
import importlib
import inspect
import json
import re
import shlex
import sys
import tarfile
import textwrap
from itertools import pairwise
from pathlib import Path

import pytest
import typer
from pydantic import TypeAdapter, create_model

import perdure
from perdure import plugin
from perdure.__main__ import app
from perdure.activities.composition import compose
from perdure.core.config import load_settings
from perdure.core.registry import PluginDefinition, Registry
from perdure.host.discovery import load_plugins
from perdure.plugins.mcp.activities.servers import configured
from perdure.plugins.ship.queue import QueueInput
from perdure.plugins.ship.records import ShipInput
from perdure.testing import call, calls
from perdure.workflows.verbs import VERBS
from support.plugins import needs
from support.waiting import eventually
from support.world import unique

ROOT = Path(__file__).parents[2]
RELEASED, SURFACES = [], []
for manual in sorted((ROOT / "tests" / "upgrades" / "manuals").glob("*.tar.xz")):
    with tarfile.open(manual) as archive:
        pages = {each.name: archive.extractfile(each).read().decode() for each in archive if each.isfile()}
    SURFACES.append(json.loads(pages.pop("surface.json")))
    RELEASED += pages.values()
TODAY = [path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]]
MANUALS = "\n".join([*TODAY, *RELEASED])
COMMANDS = typer.main.get_command(app).commands


def blocks(language):
    return sorted(set(re.findall(rf"^```(?:{language})\n(.*?)^```", MANUALS, re.DOTALL | re.MULTILINE)))


def command_lines(program):
    """The arguments of each use of a program in a shell example."""
    for block in blocks("sh|console"):
        before = r"\$ |\w+=\S+ |docker compose exec \w+ |\.venv/bin/"
        for line in re.findall(rf"^(?:{before})?{program} (.*)", block.replace("\\\n", " "), re.MULTILINE):
            yield shlex.split(re.split(r" [|<] ", line)[0], comments=True)


MCP_FILES = [block for block in blocks("json") if "mcpServers" in block]
UNCLAIMED = set(blocks("python"))


def python_examples(mark):
    """Run a test on each Python example that contains `mark`."""
    found = [block for block in blocks("python") if mark in block]
    UNCLAIMED.difference_update(found)
    return pytest.mark.parametrize("example", found, ids=range(len(found)))


async def execute(example, **names):
    """Run an example, which may await, and return its variables."""
    running = eval(compile(example, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.isawaitable(running):
        await running
    return names


@pytest.mark.parametrize("surface", SURFACES, ids=range(len(SURFACES)))
def test_every_command_flag_and_export_of_a_release_is_still_there(surface):
    for name, flags in surface["commands"].items():
        known = {flag for each in COMMANDS[name].params for flag in each.opts + each.secondary_opts}
        assert set(flags) <= known, name
    for module, names in surface["exports"].items():
        assert [name for name in names if not hasattr(importlib.import_module(module), name)] == []


def test_the_command_lines_parse():
    lines = list(command_lines("perdure"))
    assert len(lines) > 50
    for words in lines:
        name, *arguments = words if words and not words[0].startswith("-") else ["chat", *words]
        COMMANDS[name].make_context(name, arguments)


def test_the_make_targets_and_scripts_exist_or_have_an_upgrade_step():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"run", "test"} <= {words[0] for words in command_lines("make")} <= set(targets)
    scripts = {words[0] for words in command_lines("python") if words[0].endswith(".py")}
    assert {"worker.py", "scripts/local_model.py"} <= scripts
    changes = (ROOT / "CHANGELOG.md").read_text()
    assert [name for name in scripts if not (ROOT / name).exists() and f"| Run `{name}`" not in changes] == []


def test_what_the_temporal_command_lines_send_is_valid():
    sent = [dict(pairwise(words)) for words in command_lines("temporal workflow")]
    sent = [flags for flags in sent if "--input" in flags]
    assert len(sent) > 5
    inputs = {"Agent": perdure.AgentInput, "AgentShip": ShipInput, "AgentShipQueue": QueueInput}
    for flags in sent:
        kind = VERBS[flags["--name"]][0] if "--name" in flags else inputs[flags["--type"]]
        TypeAdapter(kind).validate_json(flags["--input"])


def test_the_config_files_compose(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_CONFIG", str(config := tmp_path / "config.toml"))
    registry = load_plugins(Registry())
    for name in ("word_count", "line_count", "audit"):
        registry.add(PluginDefinition(name, config=create_model("Config", level=(int, 1))))
    (tmp_path / "mcp.json").write_text(MCP_FILES[0])
    for example in blocks("toml"):
        if named := re.match(r"# ((?:presets|bundles)/\w+\.toml)", example):
            (tmp_path / named[1]).parent.mkdir(exist_ok=True)
            (tmp_path / named[1]).write_text(example)
    (tmp_path / "presets" / "reviewer.toml").write_text('extends = "reader"')
    for example in blocks("toml"):
        if not example.startswith(("# presets/", "[project")):
            config.write_text(example)
            settings = load_settings()
            for name in settings.worker:
                settings.section(name, registry.plugins[name].worker_config)
            for options in [{"preset": "code"}, *({"profile": name} for name in settings.profiles)]:
                assert compose(settings, registry, perdure.Options(**options), depth=0).tools


@pytest.mark.parametrize("example", MCP_FILES, ids=len)
def test_the_mcp_file_is_read(example, tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_CONFIG", str(tmp_path / "config.toml"))
    (tmp_path / "mcp.json").write_text(example)
    servers = configured(load_settings())
    assert (servers["git"].command, servers["tracker"].url) == ("uvx", "https://tracker.example/mcp")


@python_examples("from perdure.plugin import")
def test_a_plugin_stands_in_the_guide_whose_modules_a_real_worker_runs(example):
    assert example in (ROOT / "docs" / "how-to" / "plugins.md").read_text()


@python_examples("AgentClient.connect()")
async def test_the_client_asks(example, world, model, monkeypatch, capsys):
    for name in ("TEMPORAL_ADDRESS", "PERDURE_TASK_QUEUE"):
        monkeypatch.setenv(name, world.env[name])
    monkeypatch.chdir(world.cwd)
    model.add("It greets.")
    with world.provider() as input:
        monkeypatch.setitem(vars(world.services.settings), "model", input["model"])
        await execute(example.replace("asyncio.run(main())", "await main()"))
    assert capsys.readouterr().out.startswith("It greets.")


@python_examples("AgentClient(temporal_client")
async def test_the_client_takes_a_temporal_client_and_a_store(example, world, tmp_path):
    example = example.replace("postgresql://...", str(tmp_path / "store.db"))
    given = {"AgentClient": perdure.AgentClient, "open_store": perdure.open_store}
    async with (await execute(example, temporal_client=world.temporal, **given))["agents"] as agents:
        assert await agents.sessions() == []


@python_examples("agents.follow(")
async def test_following_gives_replies_and_frames(example, world, model):
    model.add("Followed.")
    session, seen = await world.run(using=[]), []
    example = example.replace("...", "seen.append(message.text)", 1)
    following = asyncio.create_task(execute(example, agents=world.client, id=session.id, seen=seen))
    await eventually(lambda: seen or (following.done() and following.result()), "the reply")
    following.cancel()
    assert seen == ["Followed."]


@python_examples("client.execute_workflow(")
async def test_the_workflow_returns_its_answer(example, world, model, monkeypatch, capsys):
    model.add("None fails.")
    for theirs, ours in {"/srv/shop": world.cwd, "perdure": world.queue, "triage": unique("triage")}.items():
        example = example.replace(f'"{theirs}"', f'"{ours}"')
    with world.provider() as input:
        monkeypatch.setitem(vars(world.services.settings), "model", input["model"])
        await execute(example, client=world.temporal)
    assert capsys.readouterr().out.startswith("None fails.")


@python_examples("PerdurePlugin(")
async def test_the_sdk_plugin_serves_its_tools(example, world, model):
    """In a process of its own, since a process has one registry of plugins."""
    script = f"""
import asyncio, sys
from temporalio.client import Client
from temporalio.worker import Worker
from support.shop import Ship, refund

async def main():
    client, inventory = await Client.connect({world.env["TEMPORAL_ADDRESS"]!r}), ["nail", "nail"]
{textwrap.indent(example, "    ")}
    async with worker:
        input = {world.options | {"prompt": "Go.", "once": True, "preset": world.preset()}!r}
        await client.execute_workflow("Agent", input, id={unique("shop")!r}, task_queue="shop")

asyncio.run(main())
"""
    model.add(calls(call("stock", item="nail"), call("ship", order="A1")), "Done.")
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script, cwd=ROOT / "tests")
    assert await process.wait() == 0
    assert model.requests[-1].texts("tool") == ["2", "shipped A1"]


@python_examples("ScriptedModel(")
async def test_the_scripted_model_drives_an_agent(example, world):
    (world.cwd / "a.txt").write_text("the text of a")
    example = example.replace("...", "await world.run(base_url=model.base_url, using=['local', 'files'])", 1)
    assert "the text of a" in (await execute(example, world=world))["model"].requests[1].text


@python_examples("copy_sessions(")
async def test_sessions_are_copied(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = await execute(re.sub(r'postgresql://[^"]+', "target.db", example))
    for store in ("source", "target"):
        await names[store].close()
    assert not names["result"].conflicting


@python_examples("self.agent.plugin(Subagents)")
async def test_a_plugin_runs_a_subagent(example, world, model):
    names = {name: getattr(plugin, name) for name in plugin.__all__} | {"__name__": "example"}
    rating = (await execute("class Rating(Plugin):\n" + textwrap.indent(example, "    "), **names))["Rating"]
    model.add(call("rate", file="a.py"), "4", "Done.")
    session = await world.run(using=["local", "subagents", "output_schema", rating])
    assert [result.message.text for result in await session.results()] == ["4"]


@python_examples("await grep(")
async def test_the_program_renames(example, world, model):
    (world.cwd / "a.py").write_text("legacy_fetch()\n")
    model.add(call("run_code", code=example), "Done.")
    await world.run(using=["local", "files", "search", "code"])
    assert (world.cwd / "a.py").read_text() == "fetch()\n"


@python_examples("await pipeline(")
@needs("orchestration")
async def test_the_script_reviews(example, world, model):
    model.add(call("workflow", script=example, args={"paths": ["a.py"]}), '{"fault": "x"}', "Real.", "Done.")
    session = await world.run(using=["local", "subagents", "output_schema", "orchestration"])
    assert "Real." in (await session.results())[0].message.text


def test_every_python_example_is_run_here():
    assert set() == UNCLAIMED
