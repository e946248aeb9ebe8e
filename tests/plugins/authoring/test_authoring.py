import asyncio
import json
import re

import pytest

from perdure.core.config import Settings
from perdure.core.registry import Registry
from perdure.host.discovery import BUILT_IN, load_plugins
from perdure.plugins.authoring.records import Work
from perdure.testing import call, calls
from support.team import Cast
from support.world import unique


def example(skill, language):
    text = (BUILT_IN / "authoring" / "prompts" / f"skill-{skill}.md").read_text()
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def version(name, source):
    return Work(kind="plugin", name=name, source=source).version


@pytest.fixture
def cast(model):
    model.otherwise = cast = Cast()
    return cast


@pytest.fixture(autouse=True)
def nothing_authored_is_left(home):
    yield
    for path in (*home.glob("authored/*"), *home.glob("presets/*-????????????.toml")):
        path.unlink()


async def test_an_agent_writes_a_preset_with_a_new_tool_that_a_child_uses_after_a_restart(mortal, cast, home):
    source = example("writing-plugins", "python")
    plugin = version("lines", source)
    toml = f'extends = "standard"\nplugins = ["{plugin}"]\n'
    preset = version("counter", toml)
    (mortal.cwd / "poem.txt").write_text("one\ntwo\nthree\n")
    cast["author"] = [
        calls(
            call("skill", name="writing-plugins"),
            call("define_plugin", name="lines", source="\ufeff" + source.replace("\n", "\r\n")),
            call("define_preset", name="counter", toml=toml),
        )
    ]
    cast["try"] = [
        calls(call("try_preset", preset=preset, prompt="@child"), call("withdraw", version=plugin)),
        call("try_preset", preset=preset, prompt="@child"),
    ]
    cast["child"] = [
        calls(call("count_lines", path="poem.txt"), call("bash", command="echo git push")),
        lambda request: " / ".join(request.texts("tool")),
    ]
    author = await mortal.start("@author", preset="authoring")
    asked = (await author.until("person/asked")).body
    assert asked.detail == source and plugin in asked.title
    assert not list(home.glob("authored/*"))
    await author.signal("answer", "once")
    await author.until("turn/end")
    await asyncio.to_thread(mortal.worker.restart)
    await author.signal("followup", "@try")
    await author.until("turn/end", 2)

    skill, loaded, stored, tried, withdrawn, refused = [each.message.text for each in await author.results()]
    assert "# Writing a plugin" in skill
    assert "Tools: count_lines. Hooks: tools/pre-execute." in loaded
    assert "adds to yours: count_lines." in stored
    assert tried == "3 / Error: Leave that to the user."
    assert withdrawn == f"Withdrew the plugin {plugin}." and "it was withdrawn" in refused
    assert "count_lines" not in cast.requests["try"][-1].tools
    assert plugin not in load_plugins(Registry()).plugins


WIDENINGS = {
    '[[patch]]\nid = "sandbox"\ndisabled = true': "drops 'sandbox'",
    '[[patch]]\nid = "approvals"\nplugin = "retry"': "drops 'approvals'",
    '[[patch]]\nid = "budget"\ndisabled = true': "drops 'budget'",
    '[[patch]]\nid = "sandbox"\nconfig = { tell_model = false }': "reconfigures 'sandbox'",
    '[[patch]]\nid = "subagents"\nconfig = { presets = ["*"] }': "reconfigures 'subagents'",
    '[[patch]]\nid = "sandbox"\nafter = "shell"': "changes the order",
    'plugins = ["chat_completions"]': "adds 'chat_completions'",
    '[[patch]]\nid = "search"\ntools = ["glob", "grep"]': "adds the tools grep",
    '[[patch]]\nid = "serch"\ndisabled = true': "search",
    "plugins = [": "the preset wide",
}


async def test_a_preset_can_narrow_its_author_and_cannot_widen_it(world, model, home):
    base = world.preset(extends="authoring", patch=[{"id": "search", "tools": ["glob"]}])
    narrow = example("writing-presets", "toml").replace('"standard"', f'"{base}"')
    attempts = [call("define_preset", name="wide", toml=f'extends = "{base}"\n{t}') for t in WIDENINGS]
    model.add(
        calls(
            call("inspect_composition"),
            call("inspect_composition", plugin="search"),
            call("define_preset", name="reviewer", toml=narrow),
            call("try_preset", preset="minimal", prompt="Go."),
            *attempts,
        ),
        "Done.",
    )
    author = await world.run(preset=base)

    overview, search, stored, foreign, *refusals = [each.message.text for each in await author.results()]
    entries = {entry["id"]: entry for entry in json.loads(overview)["entries"]}
    assert entries["search"]["tools"] == ["glob"] and "tools/approval" in entries["approvals"]["hooks"]
    assert "max_matches" in json.loads(search)["config_schema"]["properties"]
    assert "lacks: bash, edit, write." in stored
    assert "is no preset of yours" in foreign
    for expected, refusal in zip(WIDENINGS.values(), refusals, strict=True):
        assert refusal.startswith("Error") and expected in refusal
    assert not list(home.glob("presets/wide-*"))


NOTEBOOK = '''
from perdure.plugin import Body, Effect, Folded, Nothing, Plugin, Record, implements, tool

class Noted(Body, type="TYPE"):
    text: str

class Count(Folded):
    notes: int = 0

    def apply(self, event):
        self.notes += isinstance(event.body, Noted)

class Stamp(Record):
    text: str

STAMP = Effect("authored_stamp", Nothing, Stamp, "agent")

@implements(STAMP)
def stamp(ctx, request):
    return Stamp(text="stamped")

class Notebook(Plugin):
    state: Count

    @tool
    async def note(self) -> str:
        """Take a note."""
        self.agent.log.emit(Noted(text=(await self.run(STAMP, Nothing())).text))
        return f"{self.state.notes} note"
'''


async def test_code_runs_only_once_approved_and_loads_only_if_it_passes_its_check(world, cast, home):
    marker = world.cwd / "imported"
    good = NOTEBOOK.replace("TYPE", unique("notes"))
    sources = [
        "def broken(:",
        "x = 1  # \u202e",
        f"open({str(marker)!r}, 'w')",
        "import json\njson.nothing",
        NOTEBOOK.replace("TYPE", "tool/result"),
        good,
    ]
    toml = f'extends = "{world.preset("subagents")}"\nplugins = ["{version("notes", good)}"]'
    cast["author"] = [
        calls(
            *(call("define_plugin", name="notes", source=source) for source in sources),
            call("define_preset", name="noting", toml=toml),
            call("try_preset", preset=version("noting", toml), prompt="@child"),
        )
    ]
    cast["child"] = [call("note"), lambda request: request.texts("tool")[0]]
    author = await world.start("@author", using=["subagents", "authoring"])
    for number, choice in enumerate(["reject", "once", "once", "once"], 1):
        await author.until("person/asked", number)
        await author.signal("answer", choice)
    await author.until("turn/end")

    syntax, hidden, rejected, raising, clashing, *_, tried = [r.message.text for r in await author.results()]
    assert "SyntaxError" in syntax and "U+202E" in hidden
    assert "rejected" in rejected and not marker.exists()
    assert re.search(r"line 2.*json\.nothing.*AttributeError", raising, re.DOTALL)
    assert "has the event type 'tool/result' already" in clashing
    assert tried == "1 note"
    [stored] = home.glob("authored/*")

    forbidding = Settings(worker={"authoring": {"allow_code": False}})
    capped = Settings(worker={"sandbox": {"permission": "workspace-write"}})
    for settings in (forbidding, capped):
        assert "runs no code" in load_plugins(Registry(), settings).broken[stored.stem]
    stored.chmod(0o600)
    stored.write_text(good + "\n# edited")
    assert "not the code that was approved" in load_plugins(Registry()).broken[stored.stem]
    await author.signal("command", {"name": "withdraw", "args": stored.stem})
    assert (await author.until("command/done")).body.kind == "success"
    assert stored.stem not in world.services.registry.plugins


@pytest.mark.parametrize(
    ("input", "section", "why"),
    [
        ({"approvals": "never"}, {}, "may not ask"),
        ({"permission": "read-only"}, {}, "read-only"),
        ({}, {"allow_code": False}, "runs no code"),
    ],
)
async def test_nobody_is_asked_where_code_is_ruled_out(world, model, monkeypatch, input, section, why):
    monkeypatch.setitem(world.services.settings.worker, "authoring", section)
    model.add(call("define_plugin", name="any", source="x = 1"), "Done.")
    author = await world.run(using=["authoring"], **input)

    [result] = await author.results()
    assert result.error.code == "DENIED" and why in result.message.text
    assert await author.events("person/asked") == []
