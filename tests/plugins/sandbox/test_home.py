"""What is left of a made-up home and shell, with each Linux backend."""

import json
import os

import pytest

from perdure.core import paths
from perdure.core.environment import save_environment, scrub


def program(box, name, script):
    path = box.put(f"../user/{name}", f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


async def test_the_home_is_hidden_but_for_toolchains(box, tmp_path, monkeypatch):
    user = tmp_path / "user"
    private = [".config/new-tool/login", "Documents/tax", ".cargo/credentials.toml", "kit/.env", "shop/notes"]
    private += [".local/share/uv/credentials/credentials.toml", ".local/share/keyrings/login.keyring"]
    for name in private:
        box.put(f"../user/{name}", "s3cret")
    box.put("../user/kit/lib/words", "kit\n")
    box.put("../user/apps/lint/lib/words", "lint\n")
    program(box, "kit/bin/kit", "cat ~/kit/lib/words")
    program(box, ".cargo/bin/carg", "echo cargo")
    program(box, ".sdkman/candidates/java/21/bin/jav", "echo java")
    (user / ".sdkman/candidates/java/current").symlink_to("21")
    (user / ".local/bin").mkdir()
    (user / ".local/bin/lint").symlink_to(program(box, "apps/lint/bin/lint", "cat ~/apps/lint/lib/words"))
    (user / "linked").symlink_to("kit")
    (box.cwd / "bin").symlink_to(user / "shop")
    folders = [user / name for name in ("linked/bin", ".cargo/bin", ".sdkman/candidates/java/current/bin")]
    folders += [user / ".local/bin", user, box.cwd / "bin"]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))

    assert await box.succeeds("kit && carg && jav && lint") == "kit\ncargo\njava\nlint\n"
    failure = await box.fails(f"cat {' '.join(f'~/{name}' for name in private)}")
    assert "s3cret" not in failure and "reveal under [worker.sandbox]" in failure
    assert (await box("read", file_path="~/Documents/tax")).error.code == "NEEDS_APPROVAL"
    assert (await box("read", file_path="~/.cargo/credentials.toml")).error.code == "SANDBOX_DENIED"
    box.ceiling["reveal"] = ["~/Documents", "~/.local/share"]
    assert await box.succeeds("cat ~/Documents/tax") == "s3cret"
    assert "s3cret" not in await box.fails("cat ~/.local/share/keyrings/*")


async def test_a_project_in_the_home_sees_its_repository_and_settings_without_their_logins(box, tmp_path):
    user = tmp_path / "user"
    box.put("../user/.gitconfig", "").unlink()
    (user / ".gitconfig").symlink_to(
        box.put("../user/dotfiles/git", "[include]\npath = .work\n[core]\nexcludesFile = ~/.ignored\n")
    )
    box.put("../user/.ignored", "*.log\n")
    box.put("../user/.work", "\ufeff[user]\r\nname = Åda\r\nemail = ada@example.com\r\n")
    box.put(
        "../user/.config/git/config", harmless := '[credential "https://git.example"]\n\thelper = store\n'
    )
    box.put("../user/.npmrc", "registry=https://me:s3cret@npm.example/\n//npm.example/:_authToken=s3cret\n")
    box.cwd = box.put("../user/shop/app/a.log", "").parent.resolve()
    box.put("../README", "top\n")
    box.git("init", "-q", cwd=user / "shop")
    await box.under()
    commit = "date >>b; git add .; git commit -qm B; git log -1 --format=%an; git ls-files; cat ../README"
    assert await box.succeeds(commit) == "Åda\nb\ntop\n"
    assert await box.succeeds("cat ~/.config/git/config") == harmless
    assert await box.succeeds("cat $npm_config_userconfig") == "registry=https://npm.example/\n"

    with (user / ".work").open("a") as file:
        file.write('[url "https://s3cret@git.example/"]\ninsteadOf = g:\n[http]\nextraHeader = A: s3cret\n')
    assert await box.succeeds(commit) == "Åda\nb\ntop\n"
    assert "s3cret" not in await box.fails("git config --list; cat ~/.work ~/.npmrc")


async def test_the_users_own_git_hooks_still_run(box):
    box.put("../user/.config/git/config", "[core]\n\thooksPath = ~/.hooks\n")
    program(box, ".hooks/pre-commit", "echo the scanner objects; exit 1")
    box.git("init", "-q")
    await box.under()
    assert "the scanner objects" in await box.fails("git commit --allow-empty -m A")


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_working_in_the_home_itself_still_hides_other_tools_files(box, tmp_path):
    box.cwd = box.put("../user/notes", "mine").parent.resolve()
    box.put(".new-tool/login", "s3cret")
    await box.under()
    assert await box.succeeds("cat notes; git config user.name") == "mineAda\n"
    assert "s3cret" not in await box.fails("cat .new-tool/login")
    assert (await box("write", file_path=".ssh/authorized_keys", content="x")).error.code == "SANDBOX_DENIED"


async def test_stored_keys_and_the_keyring_are_hidden_wherever_they_are(box, tmp_path, monkeypatch):
    files = [
        box.put(f"../{name}", "# s3cret") for name in ("keys.toml", "data/keyrings/login", "run/keyring/x")
    ]
    monkeypatch.setenv("PERDURE_KEYS", str(files[0]))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "run"))
    assert "s3cret" not in await box.fails(f"cat {' '.join(map(str, files))}")
    for file in files:
        assert (await box("read", file_path=str(file))).error.code == "SANDBOX_DENIED"


def test_only_harmless_and_named_variables_pass():
    harmless = {"LANG": "C", "GIT_AUTHOR_NAME": "Ada", "RUSTFLAGS": "-C opt-level=2", "MY_SDK": "/usr"}
    harmless |= {"GOPRIVATE": "git.example", "NODE_OPTIONS": "--max-old-space-size=4096"}
    harmless |= {"GIT_SSH_COMMAND": "ssh -o StrictHostKeyChecking=no", "CFLAGS": "-DWITH_AUTH=1"}
    secret = "DATABASE_URL GH_PAT DB_PASS NPM_AUTH MYSQL_PWD ANYTHING UV_PUBLISH_TOKEN npm_config__auth"
    logins = {
        "PIP_INDEX_URL": ("https://me:p@ss@pypi.example/simple", "https://pypi.example/simple"),
        "GOPROXY": ("https://token@go.example,direct", "https://go.example,direct"),
        "https_proxy": ("me:pass@proxy.example:3128", "proxy.example:3128"),
        "MAVEN_OPTS": ("-Xmx1g -Dhttp.proxyPassword=x", "-Xmx1g -Dhttp.proxyPassword="),
    }
    shell = harmless | dict.fromkeys(secret.split(), "x") | {name: pair[0] for name, pair in logins.items()}
    assert scrub(shell) == harmless | {name: pair[1] for name, pair in logins.items()}
    asked = scrub(shell | {"TEMPORAL_API_KEY": "x"}, ["PIP_INDEX_URL", "*_*"])
    assert asked["PIP_INDEX_URL"] == shell["PIP_INDEX_URL"] and "DB_PASS" in asked
    assert "TEMPORAL_API_KEY" not in asked


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_an_environment_saved_under_a_wider_rule_gets_todays(box):
    digest = save_environment({})
    old = {"PATH": os.environ["PATH"], "DB_PASS": "s3cret-1", "APP_URL": "redis://:s3cret-2@cache"}
    (paths.home() / "environments" / f"{digest}.json").write_text(json.dumps(old))
    await box.under(environment=digest)
    failure = await box.fails("env; echo DB_PASS is not set; false")
    assert "redis" not in failure and "DB_PASS=" not in failure and "do not get APP_URL, DB_PASS" in failure
    box.services.settings.worker["local"] = {"pass_env": ["APP_*"]}
    assert (await box.succeeds("echo ${#APP_URL} $APP_URL")).startswith("23 redis://:[masked:APP_URL:")
