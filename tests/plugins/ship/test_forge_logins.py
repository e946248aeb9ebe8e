"""Addresses, and the token that belongs to each."""

import asyncio
import os

import pytest
from typer.testing import CliRunner

from perdure.activities.workspace.folders import SessionFolder
from perdure.activities.workspace.masking import current_mask
from perdure.client.cli.models import app
from perdure.core import keys
from perdure.core.config import Settings
from perdure.core.environment import for_commands
from perdure.core.errors import SetupError
from perdure.core.options import Options
from perdure.host.local.fingerprint import Fingerprint
from perdure.plugins.ship.activities.forges import known_sites
from perdure.plugins.ship.activities.forges.tokens import find_login, in_variables
from perdure.plugins.ship.addresses import parse_issue, parse_remote
from perdure.plugins.ship.forge import ForgeError
from support.github import TOKEN

OF_GH = "gho_7h3T0k3n0fTh3Pr0gram4b5c6d7e8f"
GH = f"""#!/bin/sh
[ -n "$GH_ENTERPRISE_TOKEN" ] && echo "$GH_ENTERPRISE_TOKEN" && exit
[ "$*" = "auth token --hostname=git.acme.example" ] && echo {OF_GH}
"""


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(keys, "tokens_in_use", set())
    for name in {*keys.FORGE_TOKENS, *keys.FORGE_TOKENS.values()}:
        monkeypatch.delenv(name, raising=False)


def masked(text):
    return current_mask(Settings(), Options(), None, SessionFolder(keys.path().parent / "session")).text(text)


def test_a_repository_is_the_same_however_its_address_is_written():
    for remote in [
        "https://github.com/acme/app", " HTTPS://user:pw@WWW.GitHub.com:443/acme/app.git/\r\n",
        "git@github.com:acme/app.git", "ssh://git@ssh.github.com:443/acme/app", "http://github.com/acme/app",
    ]:  # fmt: skip
        assert parse_remote(remote).url == "https://github.com/acme/app"
    site = "http://git.example:3000/forge"
    assert parse_remote("ssh://git@git.example:2222/a/b.c.git", [site]).url == f"{site}/a/b.c"
    assert parse_issue(f"{site}/a/b/issues/42/?x=1#issuecomment-7") == (parse_remote(f"{site}/a/b"), 42)
    assert parse_issue("fix https://github.com/acme/app/issues/42") is None


@pytest.mark.parametrize(
    "remote", ["/srv/a/b.git", "../b", "file:///a/b", "https://u:pw@x/a", "https://x/a/..", "https://[x/a/b"]
)
def test_what_is_no_repository_on_a_forge_is_refused_without_its_password(remote):
    with pytest.raises(SetupError, match="is not the address of a repository") as refusal:
        parse_remote(remote)
    assert "pw" not in str(refusal.value)


@pytest.mark.parametrize("path", ["pull/4", "issues", "issues/0", "issues/x"])
def test_a_url_that_is_no_issue_is_not_taken_for_a_task(path):
    with pytest.raises(SetupError, match="is not the address of an issue"):
        parse_issue(f"https://github.com/acme/app/{path}")


def test_a_variable_belongs_to_one_address():
    def sites(**environ):
        return {login.token: login.site for login in in_variables(environ)}

    tokens = {"GH_TOKEN": "a", "GH_ENTERPRISE_TOKEN": "b", "GITEA_TOKEN": "c"}
    assert sites(**tokens) == {"a": "https://github.com"}
    assert sites(**tokens, GH_HOST="acme.ghe.com") == {"a": "https://acme.ghe.com"}
    assert sites(**tokens, GH_HOST="Git.Acme.example", GITEA_URL="http://tea.example:3000/") == {
        "a": "https://github.com", "b": "https://git.acme.example", "c": "http://tea.example:3000",
    }  # fmt: skip


def test_the_variables_reach_the_local_worker_and_no_command():
    environ = {"GH_TOKEN": "a", "GITEA_TOKEN": "c", "GITEA_URL": "http://tea.example"}
    assert environ.keys() <= Fingerprint.of(environ).keys.keys()
    passed = for_commands(environ, Settings(worker={"local": {"pass_env": ["G*"]}}))
    assert environ.keys() & passed.keys() == {"GITEA_URL"}


async def test_the_login_of_gh_is_used_for_its_own_host_and_then_masked(tmp_path, monkeypatch):
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "for whichever host is asked for")
    assert masked(OF_GH) == OF_GH
    assert (await find_login("https://git.acme.example")).token == OF_GH
    assert OF_GH not in masked(OF_GH)
    for site in ("https://other.example", "http://git.acme.example"):
        with pytest.raises(ForgeError, match=f"perdure login {site}"):
            await find_login(site)


async def test_login_finds_the_kind_of_forge_and_stores_only_a_token_that_works(
    gitea_server, github, monkeypatch
):
    monkeypatch.delenv("GH_ENTERPRISE_TOKEN")

    async def command(*arguments, typed=None):
        return await asyncio.to_thread(CliRunner().invoke, app, arguments, input=typed)

    tea, token = gitea_server.site, gitea_server.tokens["shipper"]
    assert "does not accept the token" in str((await command("login", github.site, typed="wrong")).exception)
    assert "found neither" in str((await command("login", github.storage.url, typed="wrong")).exception)
    assert known_sites() == []
    for site, typed in [(tea, f"\ufeff{token}\r\n"), (github.site, TOKEN)]:
        assert (
            "knows you as shipper" in (await command("login", f"{site}/", "--key-stdin", typed=typed)).output
        )
    assert token not in masked(token) and keys.stored() == {}
    assert [((login := await find_login(site)).kind, login.token) for site in known_sites()] == [
        ("gitea", token),
        ("github", TOKEN),
    ]
    await command("logout", tea)
    assert known_sites() == [github.site] and token not in keys.path().read_text()
