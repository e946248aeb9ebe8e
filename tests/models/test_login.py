"""Trying a provider, and remembering it and its key."""

import codecs
import os
import stat
import tomllib

import keyring
import pytest
from keyring.backend import KeyringBackend
from typer.testing import CliRunner

from perdure.activities.model.trial import try_model
from perdure.client.cli.models import app
from perdure.client.login import Login, lacks_model, log_in, log_out
from perdure.core import keys
from perdure.core.config import config_path, load_settings
from perdure.core.config_edits import edit_config
from perdure.core.endpoints import choose, endpoint_of
from perdure.core.errors import SetupError
from perdure.core.options import Options
from perdure.testing import ScriptedModel, error

KEY = "sk-the-right-key-1234"


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "home"))


@pytest.fixture
def trial(services):
    return lambda settings, config, key: try_model(settings, services.registry, config, key)


@pytest.fixture
def deepseek(model, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_BASE_URL", model.base_url)
    model.otherwise = lambda request: (
        "OK" if request.headers["authorization"] == f"Bearer {KEY}" else error(401, "Authentication Fails")
    )


class Vault(KeyringBackend):
    priority = 0

    def __init__(self):
        self.entries, self.locked = {}, False

    def get_password(self, service, username):
        if self.locked:
            raise keyring.errors.KeyringLocked("it is locked")
        return self.entries.get(username)

    def set_password(self, service, username, password):
        self.entries[username] = password

    def delete_password(self, service, username):
        del self.entries[username]


@pytest.fixture
def vault():
    before = keyring.get_keyring()
    keyring.set_keyring(vault := Vault())
    yield vault
    keyring.set_keyring(before)


def endpoint():
    settings = load_settings()
    return endpoint_of(settings, choose(settings, Options()))


async def test_a_key_that_works_is_kept_in_a_private_file_until_logout(deepseek, trial):
    assert lacks_model(Options())
    done = await log_in(Login(provider="DeepSeek", key=f" {KEY}\r\n"), trial)
    assert done.model == load_settings().model == "deepseek/deepseek-flash"
    assert (endpoint().key, endpoint().key_source) == (KEY, str(keys.path()))
    assert stat.S_IMODE(keys.path().stat().st_mode) == 0o600
    assert KEY not in config_path().read_text() + repr(done) + repr(endpoint())
    await log_out(None)
    assert KEY not in keys.path().read_text() and lacks_model(Options())


async def test_a_key_goes_into_the_keyring_where_there_is_one(deepseek, trial, vault):
    for _ in range(2):
        await log_in(Login(provider="deepseek", key=KEY), trial)
    assert list(vault.entries.values()) == [KEY] and KEY not in keys.path().read_text()
    assert (endpoint().key, endpoint().key_source) == (KEY, "the system keyring")
    keys._from_keyring.cache_clear()
    vault.locked = True
    with pytest.raises(SetupError, match=r"it is locked.*login deepseek --file"):
        endpoint()
    vault.locked = False
    await log_out("deepseek")
    assert vault.entries == {}


async def test_a_wrong_key_is_named_by_its_source_and_nothing_is_stored(deepseek, trial, monkeypatch):
    with pytest.raises(SetupError, match="this login") as refused:
        await log_in(Login(provider="deepseek", key="sk-a-wrong-key-of-some-length"), trial)
    assert refused.value.code == "AUTH" and "a-wrong-key" not in str(refused.value)
    assert not config_path().exists() and not keys.stored()
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-a-wrong-key-of-some-length")
    done = await log_in(Login(provider="deepseek", key=KEY), trial)
    assert any("DEEPSEEK_API_KEY, which comes first" in note for note in done.notes)
    with pytest.raises(SetupError, match="DEEPSEEK_API_KEY in the environment"):
        await trial(load_settings(), choose(load_settings(), Options()), None)


async def test_a_stored_key_stays_with_the_origin_that_it_was_stored_for(deepseek, trial, monkeypatch):
    await log_in(Login(provider="deepseek", key=KEY), trial)
    monkeypatch.setenv("DEEPSEEK_BASE_URL", "http://127.0.0.2:1/v1")
    with pytest.raises(SetupError, match="another base URL"):
        endpoint()


async def test_a_default_model_without_its_provider_is_kept_by_login_and_ended_by_logout(deepseek, trial):
    edit_config({("model",): "deepseek-v4-pro"})
    assert (await log_in(Login(provider="deepseek", key=KEY), trial)).model == "deepseek/deepseek-v4-pro"
    edit_config({("model",): "deepseek-v4-pro"})
    await log_out(None)
    assert not keys.stored() and load_settings().model is None


def test_login_takes_a_models_full_name(deepseek, trial):
    done = CliRunner().invoke(app, ["login", "deepseek/deepseek-v4-pro"], input=KEY, obj=trial)
    assert (done.exception, load_settings().model) == (None, "deepseek/deepseek-v4-pro")


@pytest.mark.parametrize(("written", "used"), [(b"", "from-the-shell"), (b"\r\npiped\r\n", "piped")])
def test_a_scripted_login_does_not_wait_for_a_pipe_to_close(written, used, monkeypatch):
    async def trial(settings, config, key):
        tried.append(key.value)

    tried, (ours, theirs) = [], os.pipe()
    monkeypatch.setenv("DEEPSEEK_API_KEY", "from-the-shell")
    monkeypatch.setattr("perdure.client.cli.models.KEY_SECONDS", 0.01)
    with os.fdopen(ours) as stdin, os.fdopen(theirs, "wb", buffering=0) as left_open:
        left_open.write(written)
        monkeypatch.setattr("sys.stdin", stdin)
        app(["login", "deepseek", "--file"], obj=trial, standalone_mode=False)
    assert tried == [used]


async def test_each_server_gets_a_route_of_its_own(trial):
    def serving(*names):
        return ScriptedModel(otherwise="OK", pages={"/v1/models": {"data": [{"id": name} for name in names]}})

    with serving("org/only") as first, serving("a", "b") as second:
        typed = first.base_url.removeprefix("http://").removesuffix("/v1")
        for _ in range(2):
            assert (await log_in(Login(base_url=typed), trial)).model == "server/org/only"
        with pytest.raises(SetupError, match="--model: a, b"):
            await log_in(Login(base_url=second.base_url), trial)
        await log_in(Login(base_url=second.base_url, model="b", key=KEY), trial, default=False)
    settings = load_settings()
    assert {name: route.base_url for name, route in settings.providers.items()} == {
        "server": first.base_url,
        "server2": second.base_url,
    }
    assert settings.model == "server/org/only" and list(keys.stored()) == ["server2"]
    assert second.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        '# Café\nmodel = "a/b"  # mine\n\n\n[providers.gw]\nbase_url   = "http://gw/v1"\n',
        "# only tables\n[worker.sandbox]\nhide = [ '~/x' ]",
        'providers = { gw = { base_url = "http://gw/v1" } }\n',
        'providers.gw.base_url = "http://gw/v1"\npreset = "code"\n',
    ],
)
def test_an_edit_of_the_config_keeps_its_other_bytes(tmp_path, text, newline, mark):
    real = tmp_path / "dotfiles.toml"
    real.write_bytes(mark + text.replace("\n", newline).encode())
    real.chmod(0o640)
    config_path().parent.mkdir()
    config_path().symlink_to(real)
    edit_config({("model",): "box/m", ("providers", "box", "base_url"): "http://box/v1"})
    expected = tomllib.loads(text) | {"model": "box/m"}
    expected.setdefault("providers", {})["box"] = {"base_url": "http://box/v1"}
    new = real.read_bytes()
    assert tomllib.loads(new.decode("utf-8-sig")) == expected
    assert new.startswith(mark) and stat.S_IMODE(real.stat().st_mode) == 0o640
    kept = [line for line in text.replace("a/b", "box/m").split("\n") if not line.startswith("providers =")]
    assert set(kept) - {""} <= set(new.decode("utf-8-sig").split(newline))
