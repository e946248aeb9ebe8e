"""Asking for one folder, one host or one port."""

import socket
import subprocess
from functools import partial

import pytest

from perdure.core.composition import Entry
from perdure.core.fold import Fold
from perdure.core.options import Options
from perdure.plugins.sandbox.records import access_of, grant_of, inherited
from perdure.testing import call
from support import toolbox


def bash(command, grant=None):
    return call("bash", command=command, **({"sandbox_permissions": grant} if grant else {}))


def test_a_grant_has_one_name_and_gives_no_more_than_it_names():
    named = ["Host: Mirror.Corp.", "host:localhost:05432", "port:5432", "host:*", "folder:/a b"]
    assert [*map(grant_of, named)] == ["host:mirror.corp", "port:5432", "port:5432", "network", "folder:/a b"]
    for wrong in ("host:http://a/b", "port:0", "port:65536", "port:", "folder:", "all"):
        with pytest.raises(ValueError, match=r"not a host|one of"):
            grant_of(wrong)
    grants = ["host:mirror.corp", "port:5432", "folder:/srv/a"]
    access = access_of(Options(), planning=False, grants=grants)
    assert (access.ports, access.folders) == ((5432,), ("/srv/a",))
    assert all(map(access.includes, [*grants, "folder:/srv/a/b"]))
    assert not any(map(access.includes, ["network", "port:80", "host:corp", "folder:/srv/ab"]))
    plain = access_of(Options(), planning=False)
    assert (access.covers(access), access.covers(plain), plain.covers(access)) == (True, True, False)
    assert access.under("workspace-write", ["mirror.corp"]).hosts == ("mirror.corp",)
    assert not access.under("read-only", None).folders
    assert not access_of(Options(permission="read-only"), planning=False, grants=grants).folders
    assert access_of(Options(), planning=True, grants=grants).hosts == ()


async def test_a_granted_bare_repository_takes_a_push_and_keeps_its_hooks_and_config(box):
    served = box.cwd.parent / "user/served"
    bare = served / "team/a.git"
    box.git("init", "-q", "--bare", bare)
    box.git("init", "-q", "-b", "main")
    box.git("commit", "-q", "--allow-empty", "-m", "First")
    config = (bare / "config").read_text()
    await box.fails(f"git push {bare} main")
    await box.succeeds(f"git push {bare} main", f"folder:{bare}")
    assert "First" in box.git("log", "main", cwd=bare)
    for granted in (bare, served, bare / "hooks"):
        await box.sh(f"echo x >{bare}/hooks/update; git -C {bare} config core.pager x", f"folder:{granted}")
        assert not (bare / "hooks/update").exists()
        assert (bare / "config").read_text() == config
    await box.fails(f"touch {served}/beside", f"folder:{bare}")


async def test_the_user_is_asked_for_the_real_folder_and_never_for_a_guarded_one(world, model, tmp_path):
    (other := tmp_path.resolve() / "other").mkdir()
    (world.cwd / "link").symlink_to(other)
    model.add(
        bash("true", "folder:/"),
        bash("true", f"folder:{world.env['PERDURE_HOME']}"),
        bash("true", "folder:../missing"),
        bash("echo >link/once", "folder:link"),
        bash("echo >link/unasked"),
        bash("echo >link/session", f"folder:{other}"),
        bash("echo >link/later"),
        bash("true", "port:5432"),
        "Done.",
    )
    session = await world.start("Go.", using=["local", "sandbox", "approvals", "shell"])
    titles = []
    for number, choice in enumerate(("once", "session", "session"), 1):
        titles.append((await session.until("person/asked", number)).body.title)
        await session.signal("answer", choice)
    await session.rest()
    assert titles == [
        *[f"bash asks to write in {other}"] * 2,
        "bash asks to connect to port 5432 of this machine",
    ]
    wide, ours, missing, *_ = [result.message.text for result in await session.results()]
    assert "too wide" in wide
    assert "Perdure's own state" in ours
    assert "is not a folder" in missing
    assert sorted(path.name for path in other.iterdir()) == ["later", "once", "session"]

    fold = Fold(world.services.registry)
    for event in await session.events():
        fold.apply(event)
    assert (inherited(fold).add_dirs, inherited(fold).allow_hosts) == ((str(other),), ("localhost:5432",))


async def test_a_failure_names_the_least_that_would_mend_it(box, services, monkeypatch):
    monkeypatch.setattr(
        toolbox, "Entry", partial(Entry, prompts=services.registry.plugins["sandbox"].prompts)
    )
    await box.under()
    top = box.cwd.parent
    hidden, shown = top / "user/a b.git", top / "served.git"
    box.git("init", "-q", "-b", "main")
    box.git("commit", "-q", "--allow-empty", "-m", "First")
    for bare in (hidden, shown):
        box.git("init", "-q", "--bare", bare)
    (top / "out").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        failures = {
            f"git push '{hidden}' main": f"folder:{hidden}",
            "git push ../served.git main 2>&1 | tail": f"folder:{shown}",
            "mkdir -p ../out/new/deep": f"folder:{top}/out",
            f"echo >{top}/out/file": f"folder:{top}/out",
            "echo >~/.bashrc": "danger-full-access",
            f"curl -sS --connect-timeout 0.3 localhost:{port}": f"port:{port}",
        }
        for command, grant in failures.items():
            assert f'sandbox_permissions="{grant}"' in (await box.sh(command)).text
    for command in ("git push ../typo.git main", "cat ../out/missing", f"touch x; {box.cwd}/x"):
        assert "[Sandbox" not in await box.fails(command)
    assert "[Sandbox" not in await box.succeeds(f"echo 'an old log: {top}/out/file: Permission denied'")
    refused = await box.attempt("write", box.request(file_path="../out/file", content="x"))
    assert f'sandbox_permissions="folder:{top}/out"' in refused.text

    again = await box.sh("git push ../served.git main", sandbox_permissions="workspace-write")
    assert "you already had workspace-write" in again.text
    assert f'sandbox_permissions="folder:{shown}"' in again.text


async def test_a_granted_folder_keeps_its_secrets_and_does_not_follow_a_later_link(box):
    (other := box.cwd.parent / "user/other").mkdir()
    (other / ".env").write_text("API_TOKEN=f81d4fae7dec11d0a765\n")
    (other / "private").mkdir()
    (other / "private/note").write_text("mine")
    if box.ceiling["backend"] == "bubblewrap":
        box.ceiling["hide"] = [str(other / "private")]
        await box.fails(f"cat {other}/private/note", f"folder:{other}")
    assert "API_TOKEN=[masked:" in await box.succeeds(f"cat {other}/.env", f"folder:{other}")
    (link := other.with_name("link")).symlink_to(other)
    await box.fails(f"touch {other}/made", f"folder:{link}")
    box.services.settings.__dict__["workspace_roots"] = (box.cwd,)
    await box.fails(f"touch {other}/made", f"folder:{other}")


async def run_command(session, name, args=""):
    count = len(await session.events("command/done")) + 1
    await session.signal("command", {"name": name, "args": args})
    return (await session.until("command/done", count)).body.text


async def test_a_project_remembers_an_answer_until_it_is_taken_back(world, model, tmp_path):
    plugins = ["local", "sandbox", "approvals", "shell", "plan"]
    other, tree, stranger = (tmp_path.resolve() / name for name in ("other", "tree", "stranger"))
    other.mkdir()
    stranger.mkdir()
    git = "git -c user.name=A -c user.email=a@example.com"
    script = f"git init -q && {git} commit -q --allow-empty -m First && git worktree add -q {tree}"
    subprocess.run(script, shell=True, cwd=world.cwd, check=True)

    def touching(name, grant=None):
        model.add(bash(f"touch {other}/{name}", grant), "Done.")

    touching("asked", f"folder:{other}")
    first = await world.start("Go.", using=plugins)
    await first.until("person/asked")
    assert (await world.cli("approve", first.id, "--project")).returncode == 0
    await first.rest()
    touching("in-a-worktree")
    second = await world.run(using=plugins, cwd=str(tree), approvals="never")
    assert f"the working folder, {other} and" in model.requests[-1].text
    for options in ({"cwd": str(stranger)}, {"permission": "read-only"}):
        touching("refused")
        last = await world.run(using=plugins, **options)
    assert "read-only" in await run_command(last, "add-dir", str(other))

    assert "localhost:8080" in await run_command(first, "allow-host", "https://mirror.corp/simple")
    await run_command(first, "allow-host", "Mirror.Corp 5432")
    await run_command(first, "allow-host", "--project files.corp")
    assert await run_command(first, "grants") == (
        "For this session:\n  host:mirror.corp\n  port:5432\n"
        f"Always in this project:\n  folder:{other}\n  host:files.corp"
    )
    await run_command(first, "grants", f"revoke {other}")
    touching("taken-back")
    await second.ask()
    assert f"/add-dir {other}" in (await second.results())[-1].message.text
    await run_command(second, "add-dir", "'../other'")
    touching("added")
    await second.ask()
    assert sorted(path.name for path in other.iterdir()) == ["added", "asked", "in-a-worktree"]
    await run_command(first, "grants", "revoke all")
    assert await run_command(first, "grants") == "Nothing is granted."


async def test_landlock_is_given_no_folder_that_it_could_not_protect(world, model, tmp_path, monkeypatch):
    (private := tmp_path.resolve() / "other/private").mkdir(parents=True)
    ceiling = {"backend": "landlock", "hide": [str(private)], "allow_hosts": ["mirror.corp"]}
    monkeypatch.setitem(world.services.settings.worker, "sandbox", ceiling)
    session = await world.start(using=["local", "sandbox", "approvals"])
    assert f"cannot protect {private}" in await run_command(session, "add-dir", "../other")
    assert "do not include files.corp" in await run_command(session, "allow-host", "mirror.corp files.corp")
    assert await run_command(session, "grants") == "Nothing is granted."
