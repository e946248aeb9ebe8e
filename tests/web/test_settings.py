"""The settings page's routes, on files as people keep them."""

import json

import httpx
import pytest
from starlette.applications import Starlette

from perdure.client.web.problems import answer_error
from perdure.client.web.settings.api import SettingsApi
from perdure.client.web.settings.servers import _veiled_words
from perdure.core import keys
from perdure.core.errors import PerdureError, SetupError

KEY = "sk-4f9Qz81LmXw27RtYb6Kd"
CONFIG = """\ufeff# Café settings\r
model = 'mine/big'   # the usual\r
\r
[providers.old]\r
base_url = "http://old.invalid/v1"\r
\r
# At work\n[providers.mine]\r
base_url = "http://mine.invalid/v1"\r
model = "big" # or small\r
headers = { X-Team = "SECRET" }\r
\r
[worker.mcp.servers.docs]\r
url = "https://me:SECRET@docs.invalid/SECRET/mcp?key=SECRET"\r
""".replace("SECRET", KEY)
SERVERS = """\ufeff{\r
\t"theme" : 1.50,\r
\t"mcpServers": {\r
\t\t"git": {\r
\t\t\t"command": "uvx",\r
\t\t\t"args": ["caf\\u00e9", "--token", "SECRET", "postgres://me:SECRET@db/x"],\r
\t\t\t"autoApprove": [ "log" ],\r
\t\t\t"env": {"A": "SECRET", "B": "${B}"}\r
\t\t},\r
\t\t"odd": {"oauth": {}}\r
\t}\r
}""".replace("SECRET", KEY)


class Page:
    def __init__(self, http):
        self.http = http

    async def item(self, kind, name):
        shown = await self.http.get("/settings")
        assert KEY not in shown.text
        return next((item for item in shown.json()["items"][kind] if item["name"] == name), {})

    async def send(self, method, path, version=None, **values):
        """The error's message, if there is one."""
        version = version or (await self.item(*path.split("/")[:2])).get("version")
        done = await self.http.request(
            method, f"/settings/{path}", json={"version": version, "values": values}
        )
        return done.json().get("error", {}).get("message")


@pytest.fixture
async def page(tmp_path, monkeypatch):
    async def trial(settings, config, key):
        if key and key.value != KEY:
            raise SetupError("wrong key")

    monkeypatch.setenv("PERDURE_HOME", str(tmp_path))
    monkeypatch.setenv("TEMPORAL_ADDRESS", "temporal.invalid:7233")
    (tmp_path / "config.toml").write_bytes(CONFIG.encode())
    (tmp_path / "mcp.json").write_bytes(SERVERS.encode())
    app = Starlette(routes=SettingsApi(trial).routes(), exception_handlers={PerdureError: answer_error})
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://page/api") as http:
        yield Page(http)


async def test_providers_change_only_their_own_bytes_and_keys_only_go_in(page, tmp_path):
    def saved():
        return (tmp_path / "config.toml").read_bytes().decode()

    assert "http:// or https://" in await page.send("PUT", "providers/mine", base_url="mine")
    assert "wrong key" in await page.send("PUT", "providers/mine", model="small", key="other")
    assert "already one named mine" in await page.send("PUT", "providers/Mine", model="small")
    assert "not a provider" in await page.send("PUT", "defaults/defaults", model="nine/big")
    assert (saved(), keys.stored()) == (CONFIG, {})

    read = (await page.item("providers", "mine"))["version"]
    assert await page.send("DELETE", "providers/old") is None
    assert await page.send("PUT", "providers/mine", read, model="small", key=KEY) is None
    expected = CONFIG.replace('[providers.old]\r\nbase_url = "http://old.invalid/v1"\r\n\r\n', "")
    assert saved() == expected.replace('"big"', '"small"')
    assert "was changed" in await page.send("PUT", "providers/mine", read, model="stale")
    assert (await page.item("providers", "mine"))["has_key"]
    assert (await page.send("DELETE", "providers/mine/key"), keys.stored()) == (None, {})


async def test_servers_keep_their_hidden_values_and_the_rest_of_the_file(page, tmp_path):
    def saved():
        return (tmp_path / "mcp.json").read_bytes().decode()

    shown = (await page.item("servers", "git"))["values"]
    assert (shown["command"], shown["env"]) == (
        "uvx café --token •••• postgres://••••@db/x",
        "A=••••\nB=${B}",
    )
    assert "oauth" in (await page.item("servers", "odd"))["problem"]
    assert "type all of it" in await page.send("PUT", "servers/git", command="uvx --name ••••")
    assert "either" in await page.send("PUT", "servers/git", url="https://git.invalid")
    assert "Line 2" in await page.send("PUT", "servers/git", env="A=1\nB")
    assert "32 at most" in await page.send("PUT", "servers/a b", command="x")
    assert saved() == SERVERS

    assert await page.send("PUT", "servers/git", command=shown["command"] + " 'a b'", env="A=••••") is None
    expected = SERVERS.replace('/x"]', '/x", "a b"]').replace(', "B": "${B}"', "")
    assert saved() == expected
    assert (
        await page.send("PUT", "servers/new", url="https://new.invalid", headers="X: a: b", state="off")
        is None
    )
    added = {"url": "https://new.invalid", "disabled": True, "headers": {"X": "a: b"}}
    assert json.loads(saved()[1:])["mcpServers"]["new"] == added
    assert '},\r\n\t\t"new": {\r\n\t\t\t"url"' in saved()
    assert (await page.send("DELETE", "servers/new"), saved()) == (None, expected)

    assert await page.send("PUT", "servers/docs", state="off") is None
    assert (tmp_path / "config.toml").read_bytes().decode() == CONFIG + "disabled = true\r\n"
    (tmp_path / "mcp.json").unlink()
    assert await page.send("PUT", "servers/first", command="run it") is None
    assert json.loads(saved()) == {"mcpServers": {"first": {"command": "run", "args": ["it"]}}}


async def test_a_preset_is_checked_keeps_its_line_ends_and_stays_while_it_is_in_use(page, tmp_path):
    (path := tmp_path / "presets/mine.toml").parent.mkdir()
    path.write_bytes(original := b'\xef\xbb\xbf# Mine\r\nextends = "small"\r\n')
    text = (await page.item("presets", "mine"))["values"]["text"]
    assert "unknown entry 'web'" in await page.send(
        "PUT", "presets/mine", text=text + '[[patch]]\nid = "web"'
    )
    assert "circle" in await page.send("PUT", "presets/mine", text='extends = "mine"')
    assert "name has" in await page.send("PUT", "presets/.hidden", text=text)
    assert await page.send("PUT", "presets/mine", text=text + 'plugins = ["todo"]\n') is None
    assert path.read_bytes() == original + b'plugins = ["todo"]\r\n'

    assert await page.send("PUT", "defaults/defaults", preset="mine") is None
    assert "in use by the defaults" in await page.send("DELETE", "presets/mine")
    assert await page.send("PUT", "defaults/defaults", preset="") is None
    assert (await page.send("DELETE", "presets/mine"), path.exists()) == (None, False)
    assert (tmp_path / "config.toml").read_bytes().decode() == CONFIG


def test_a_secret_within_an_argument_is_hidden():
    hidden = ["Authorization: Bearer plain", "X-Api-Key:plain", '{"a":1,"apiKey":"plain"}', "a --token plain"]
    shown = ["Authorization: Bearer ${TOKEN}", "quay.io/keycloak:26", "Accept: text/plain", "--keys"]
    assert _veiled_words(["npx", *hidden, *shown]) == ["npx", *["••••"] * 4, *shown]
