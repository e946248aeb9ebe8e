"""Settings, presets, profiles, bundles and patches, from real files."""

import codecs
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from perdure.activities.composition import compose
from perdure.core.config import config_folder, load_settings, save_patch
from perdure.core.errors import SetupError
from perdure.core.options import Options
from perdure.core.registry import PluginDefinition, Registry
from perdure.core.stacking import SHIPPED, with_defaults
from perdure.host.discovery import load_plugins
from perdure.plugin import Typed, on_compose, tool


class Sizes(BaseModel):
    width: int = 1
    height: int = 1
    label: str = ""


class Keys(Typed):
    api_key: str = ""


@tool
def draw(): ...


@tool
def erase(): ...


@on_compose
def no_erasing_in_children(draft):
    if draft.depth:
        draft.hide("erase")


REGISTRY = Registry(
    {
        "canvas": PluginDefinition(
            "canvas",
            config=Sizes,
            functions=(draw, erase, no_erasing_in_children),
            prompts={"section": "Draw."},
            worker_config=Keys,
        ),
        "pencil": PluginDefinition("pencil", functions=(draw,)),
        **{name: PluginDefinition(name, config=Sizes) for name in ("frame", "glass", "hook")},
    },
    broken={"cracked": "ImportError: no module named glue"},
)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path))

    def write(name, content):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    write(
        "presets/art.toml", 'plugins = [{ plugin = "canvas", config = { width = 2, height = 2 } }, "frame"]'
    )
    return write


def composed(depth=0, **options):
    return compose(load_settings(), REGISTRY, Options(**{"preset": "art"} | options), depth=depth)


def ids(composition):
    return [entry.id for entry in composition.entries]


def names(composition):
    return [spec.name for spec in composition.tools]


def test_an_entry_is_complete_with_defaults_prompts_and_tools(write):
    composition = composed()
    assert composition.entry("canvas").config == {"width": 2, "height": 2, "label": ""}
    assert composition.entry("canvas").prompts == {"section": "Draw."}
    assert names(composition) == ["draw", "erase"]
    assert names(composed(depth=1)) == ["draw"]


def test_each_layer_replaces_the_whole_config_of_the_one_before(write):
    def patch(width, table="patch"):
        return f'[[{table}]]\nid = "canvas"\nconfig = {{ width = {width} }}\n'

    def size(**options):
        config = composed(profile="big", **options).entry("canvas").config
        return config["width"], config["height"]

    write("bundles/wide.toml", patch(3))
    write("config.toml", profile := '[profiles.big]\nbundles = ["wide"]\n')
    assert size() == (3, 1)
    write("config.toml", profile := profile + patch(4, "profiles.big.patch"))
    assert size() == (4, 1)
    write("config.toml", profile + patch(5))
    assert size() == (5, 1)
    assert size(patches=[save_patch(write(f"{n}.toml", patch(n))) for n in (6, 7)]) == (7, 1)


def test_patches_insert_move_disable_narrow_and_swap_entries(write):
    write(
        "presets/gallery.toml",
        """extends = "art"
        plugins = [{ plugin = "glass", before = "frame" }, { plugin = "glass", id = "spare" }]
        patch = [
            { id = "canvas", after = "spare", tools = ["erase"], prompts = { section = "Paint." } },
            { id = "frame", disabled = true },
            { id = "spare", plugin = "pencil" },
        ]""",
    )
    gallery = composed(preset="gallery")
    assert ids(gallery) == ["glass", "spare", "canvas"]
    assert [(spec.plugin, spec.name) for spec in gallery.tools] == [("spare", "draw"), ("canvas", "erase")]
    assert gallery.entry("canvas").prompts == {"section": "Paint."}
    write("config.toml", 'patch = [{ id = "frame", disabled = false }]')
    assert ids(composed(preset="gallery")) == ["glass", "frame", "spare", "canvas"]


def test_one_config_file_serves_presets_with_different_entries(write):
    write("presets/bare.toml", 'plugins = ["glass"]')
    write("presets/finer.toml", 'extends = "art"')
    write("presets/unfinished.toml", "plugins = [")
    write(
        "config.toml",
        'plugins = ["glass", { plugin = "hook", presets = ["art"] }]\n'
        'patch = [{ id = "frame", disabled = true }]',
    )
    assert ids(composed(preset="bare")) == ["glass"]
    assert ids(composed(preset="finer")) == ["canvas", "glass", "hook"]


def test_a_profile_gives_defaults_that_a_session_overrides(write, monkeypatch):
    write(
        "config.toml",
        'model = "a"\nprofile = "local"\n[profiles.local]\npreset = "art"\nmodel = "small"\n'
        'base_url = "http://models.invalid"\nmax_steps = 5',
    )
    monkeypatch.setenv("PERDURE_MODEL", "b")
    settings = load_settings()
    assert settings.model == "b"
    same = {"profile": "local", "preset": "art"}
    assert with_defaults(settings, Options(max_steps=9)) == Options(
        model="small", base_url="http://models.invalid", max_steps=9, **same
    )
    assert with_defaults(settings, Options(model="large")) == Options(model="large", max_steps=5, **same)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Modle = "x"', "unknown key 'Modle'. Did you mean 'model'?"),
        ('[providers.x]\nbase_ur = "x"', "'base_ur' in providers.x. Did you mean 'base_url'?"),
        ('patch = [{ id = "frame", disable = true }]', "in patch[0]. Did you mean 'disabled'?"),
        ('patch = [{ id = "farme", disabled = true }]', "unknown entry 'farme'. Did you mean 'frame'?"),
        ('patch = [{ id = "frame", config = { widht = 1 } }]', "in frame.config. Did you mean 'width'?"),
        ('patch = [{ id = "frame", config = { width = "hunter2" } }]', "frame.config.width: Input should"),
        (
            'patch = [{ id = "canvas", tools = ["drew"] }]',
            "unknown tool 'drew' in canvas. Did you mean 'draw'?",
        ),
        ('patch = [{ id = "canvas", prompts = { sections = "" } }]', "Did you mean 'section'?"),
        ('plugins = ["glas"]', "unknown plugin 'glas'. Did you mean 'glass'?"),
        ('plugins = ["cracked"]', "'cracked' could not be loaded: ImportError: no module named glue"),
        ('plugins = ["pencil"]', "two entries offer the tool 'draw': 'canvas'"),
        ('plugins = [{ plugin = "frame", config = {} }]', "already has an entry 'frame'"),
        ('plugins = [{ plugin = "hook", presets = ["arts"] }]', "Did you mean 'art'?"),
        ('bundles = ["none"]', "unknown bundle 'none'"),
        ('profile = "none"', "unknown profile 'none'"),
        ("[worker.canvass]", "'canvass' in worker. Did you mean 'canvas'?"),
        ('[worker.canvas]\napi_kye = "hunter2"', "in worker.canvas. Did you mean 'api_key'?"),
        ('workspace_roots = ["src"]', "must be an absolute path"),
        ('model = "hunter2', "is not valid TOML"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * (2**20 + 1), "larger than 1 MiB", id="large"),
        ('model = "é"'.encode("utf-16"), "is not UTF-8"),
        ('model = "é"'.encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_mistake_names_the_file_and_the_remedy_and_quotes_no_value(write, text, message):
    path = write("config.toml", text)
    with pytest.raises(SetupError, match=re.escape(message)) as raised:
        composed()
    assert str(path) in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_presets_in_a_circle_are_refused_and_the_users_own_replaces_a_shipped_one(write):
    write("presets/a.toml", 'extends = "b"')
    write("presets/b.toml", 'extends = "a"')
    with pytest.raises(SetupError, match="in a circle: a, b"):
        composed(preset="a")
    write("presets/small.toml", 'plugins = ["pencil"]')
    assert [entry.id for entry in composed(preset="small").entries] == ["pencil"]


@pytest.mark.parametrize("name", ["config.toml", "patch.toml"])
def test_a_file_with_a_bom_crlf_and_accents_reads_like_a_clean_one(write, name):
    text = '# Réglages\n\n[[patch]]\nid = "frame"  \nconfig.label = """crème\nbrûlée"""'
    path = write(name, codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    patches = [save_patch(path)] if name == "patch.toml" else None
    assert composed(patches=patches).entry("frame").config["label"] == "crème\nbrûlée"


def test_a_session_can_name_only_what_is_in_the_workers_home(write, tmp_path, monkeypatch):
    path = write("loose.toml", 'plugins = ["nothing"]')
    with pytest.raises(SetupError, match="unknown preset"):
        composed(preset="../loose")
    with pytest.raises(SetupError, match="not paths or text"):
        composed(patches=[str(path)])
    digest = save_patch(path)
    with pytest.raises(SetupError, match=re.escape(f"{path}: unknown plugin")):
        composed(patches=[digest])
    with pytest.raises(SetupError, match="unknown key 'worker'"):
        save_patch(write("ceiling.toml", "[worker.canvas]"))
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "another machine"))
    with pytest.raises(SetupError, match="shares your PERDURE_HOME"):
        composed(patches=[digest])


async def test_a_session_whose_preset_was_deleted_goes_on_with_the_plugins_in_its_log(world, model):
    model.otherwise = "Yes."
    preset = world.preset("local", draw, erase)
    session = await world.run(preset=preset)
    (config_folder() / "presets" / f"{preset}.toml").unlink()
    await session.handle.terminate()
    await world.client.ask(session.id, "Again.")
    assert sorted(model.requests[-1].tools) == ["draw", "erase"]

    await session.handle.terminate()
    (opened,) = await session.events("session/opened")
    del world.services.registry.plugins[gone := opened.body.composition.entries[-1].plugin]
    with pytest.raises(SetupError, match="perdure recover"):
        await world.client.ask(session.id, "Again.")
    assert await world.client.recover(session.id) == [f"The session goes on without the plugin {gone!r}."]
    await world.client.ask(session.id, "Again.")
    assert model.requests[-1].tools == ["draw"]


def test_the_shipped_presets_and_the_manuals_examples_compose(write):
    registry = load_plugins(Registry())
    for path in (SHIPPED / "presets").glob("*.toml"):
        assert compose(load_settings(), registry, Options(preset=path.stem), depth=0).tools
    page = (Path(__file__).parents[2] / "docs" / "how-to" / "configure.md").read_text()
    for name, text in re.findall(r"```toml\n# (\S+)\n(.*?)```", page, re.DOTALL):
        write(name, text)
    review = compose(load_settings(), registry, Options(profile="review"), depth=0)
    assert review.preset == "reader"
    assert {"grep", "glob", "bash"} & set(names(review)) == {"grep"}


def test_dump_config_shows_origins_but_no_secret_and_starts_nothing(write, tmp_path):
    config = write(
        "config.toml",
        """patch = [{ id = "search", tools = ["grep"] }]
        providers.mine = { base_url = "http://models.invalid", headers = { X-Key = "hunter2" } }
        worker.mcp.servers.mine = { command = "absent", env = { TOKEN = "hunter2" } }""",
    )
    patch = write("quiet.toml", 'patch = [{ id = "shell", disabled = true }]')
    before = set(tmp_path.rglob("*"))
    command = [sys.executable, "-m", "perdure", "dump-config", "--patch", patch]
    printed = subprocess.run(command, env=os.environ, capture_output=True, text=True, check=True).stdout
    entries = tomllib.loads(printed)["entries"]
    assert entries["search"]["from"].startswith("shipped ")
    assert (entries["search"]["patched_by"], entries["search"]["tools"]) == ([str(config)], ["grep"])
    assert (entries["shell"]["patched_by"], entries["shell"]["left_out"]) == ([str(patch)], "disabled")
    assert entries["mcp"]["config"] == {"servers": ["mine"]}
    assert "hunter2" not in printed
    assert set(tmp_path.rglob("*")) == before
