"""Asking for one folder, one host or one port."""

import pytest

from perdure.core.fold import Fold
from perdure.core.options import Options
from perdure.plugins.sandbox.records import access_of, grant_of, inherited
from perdure.testing import call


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
        await box.sh(f"echo x >{bare}/hooks/update; echo '#' >>{bare}/config", f"folder:{granted}")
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
