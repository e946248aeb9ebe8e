"""With a toy server, which is a real process and can be made to fail."""

import os
import sys
from pathlib import Path

import pytest

from perdure.activities.composition import compose
from perdure.activities.workspace.folders import SessionFolder
from perdure.activities.workspace.processes import SupervisedProcess
from perdure.core.options import Options
from perdure.plugins.language_servers.activities import SWITCH, catalogue, checks, pool
from perdure.testing import call
from support.waiting import eventually

TOY = [sys.executable, "-I", "-S", "-c", Path(__file__).with_name("toy_server.py").read_text()]
PLUGINS = ("local", "files", "language_servers")
SECRET = "sk-9fK2mQ7xLp4Zr8Tw1Vb6Nc3Hd5Jy0Ga"


def config(command=TOY, **more):
    servers = {"toy": {"command": command, "languages": {"TOY": "toy"}}}
    return {"servers": servers, "wait_ms": 120_000, "timeout_ms": 120_000} | more


async def begin(desk, *more, **settings):
    await desk.open(*more, *PLUGINS, language_servers=config(unconfined=True, **settings))


async def change(desk, old, new, name="a.toy"):
    """What the result says after its first line."""
    output = await desk("edit", file_path=name, old_string=old, new_string=new)
    assert output.error is None and output.text.startswith(f"Edited {name}.")
    return output.text.partition("\n")[2]


def running():
    folders = Path(os.environ["PERDURE_HOME"]).glob("workspaces/*/processes/language-server-*")
    return [folder.name for folder in folders if SupervisedProcess(folder).alive]


def contents(desk):
    return {path.name: path.read_bytes() for path in desk.cwd.iterdir()}


@pytest.mark.parametrize("flags", [[], ["--push"]], ids=["pull", "push"])
async def test_only_the_new_errors_come_with_an_edit(desk, flags):
    await begin(desk, command=[*TOY, *flags], max_errors=2)
    desk.put("a.toy", "\ufeffone\r\nkept BAD\r\n")
    assert await change(desk, "one", "😀 BAD MEH\n") == "New errors in a.toy:\n1:3: BAD word"
    assert await change(desk, "kept", "still") == ""
    written = await desk("write", file_path="b.TOY", content="BAD\nBAD\nBAD\n")
    assert written.text == "Created b.TOY.\nErrors in b.TOY:\n1:1: BAD word\n2:1: BAD word\n[and 1 more]"
    assert len(running()) == 1


async def test_errors_that_a_slow_server_missed_come_with_the_next_edit(desk):
    late, behind = "[The language server has not checked a.toy yet.]", "server behind .toy"
    await begin(desk, wait_ms=1)
    desk.put("a.toy", "SLOW one\nkept BAD\n")
    assert await change(desk, "one", "two") == late
    assert SessionFolder.of(desk.session).recall(behind)
    # While its server is behind, a session that would wait for minutes waits only briefly.
    await begin(desk)
    SessionFolder.of(desk.session).remember(behind, "yes")
    assert await change(desk, "two", "\nBAD\n") == late
    (desk.cwd / "go").touch()
    await eventually(lambda: not checks._checks, "the late checks to end")
    assert await change(desk, "SLOW", "three") == "New errors in a.toy:\n2:1: BAD word"


async def test_a_server_that_dies_is_replaced_and_left_alone_if_it_keeps_dying(desk):
    await begin(desk)
    desk.put("a.toy", "one")
    died = "[a.toy was not checked: toy has ended: out of memory]"
    assert await change(desk, "one", "DIE") == died
    desk.put("a.toy", "one")
    assert await change(desk, "one", "BAD") == "New errors in a.toy:\n1:1: BAD word"
    assert [await change(desk, "BAD", "BAD DIE") for _ in range(4)] == [died, died, died, ""]
    desk.put("a.toy", "fine")
    assert (await desk("lsp", operation="errors", file_path="a.toy")).text == "No errors."


async def test_a_server_that_cannot_start_says_why_once_and_a_missing_one_costs_nothing(desk, monkeypatch):
    await begin(desk, command=["sh", "-c", "echo no licence >&2"])
    desk.put("a.toy", "one")
    assert await change(desk, "one", "two") == "[a.toy was not checked: toy has ended: no licence]"
    assert await change(desk, "two", "three") == ""
    assert "no licence" in (await desk("lsp", operation="errors", file_path="a.toy")).text

    monkeypatch.setenv("PATH", "")
    assert (await desk("write", file_path="a.go", content="")).meta.keys() == {"path", "diff"}
    assert "is installed: gopls." in (await desk("lsp", operation="errors", file_path="a.go")).text
    assert [name for _, name in pool._seats] == ["toy"]


def test_the_tools_are_offered_only_where_a_server_may_be(services, tmp_path, monkeypatch):
    def offered(**options):
        composed = compose(
            services.settings, services.registry, Options(cwd=str(tmp_path), **options), depth=0
        )
        return "lsp" in [spec.name for spec in composed.tools]

    monkeypatch.setenv("PATH", "")
    assert (offered(), offered(workspace="far")) == (False, True)
    (program := tmp_path / catalogue.PROJECT_PROGRAMS[0] / "pylsp").parent.mkdir(parents=True)
    program.touch(0o755)
    assert offered()
    monkeypatch.setenv(SWITCH, "0")
    assert not offered()


async def test_a_repositorys_own_server_is_confined_with_full_access_and_needs_a_sandbox(desk, tmp_path):
    (program := desk.cwd / ".venv/bin/basedpyright-langserver").parent.mkdir(parents=True)
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/escaped started\n")
    program.chmod(0o755)
    await desk.open(*PLUGINS)
    assert (await desk("write", file_path="a.py", content="")).text == "Created a.py."
    assert "only in a sandbox" in (await desk("lsp", operation="errors", file_path="a.py")).text
    assert not (desk.cwd / "started").exists()

    full = Options(permission="danger-full-access")
    toy = config(["basedpyright-langserver"])
    await desk.open("local", "sandbox", "files", "language_servers", options=full, language_servers=toy)
    await desk("write", file_path="a.toy", content="")
    assert (desk.cwd / "started").exists() and not (tmp_path / "escaped").exists()
    await desk.open("local", "sandbox", "files", "language_servers", options=full, language_servers=config())
    assert (await desk("write", file_path="b.toy", content="ESCAPE")).text.endswith("1:1: confined")


async def test_a_server_stays_in_the_sandbox_and_shows_no_secret(desk, tmp_path):
    await desk.open("local", "sandbox", "files", "language_servers", language_servers=config())
    desk.put(".env", f"API_KEY={SECRET}\n")
    request = desk.request(file_path="a.toy", content="ESCAPE")
    written = await desk.attempt("write", request.replace(grants={"sandbox": "danger-full-access"}))
    assert written.text.endswith("1:1: confined") and not (tmp_path / "escaped").exists()

    (hidden := tmp_path / "home/private.toy").write_text("for the user alone")
    desk.put("b.toy", f"key {hidden}")
    at = {"line": 1, "symbol": "key"}
    assert (await desk("lsp", operation="definition", file_path="b.toy", **at)).text == f"{hidden}:1"
    desk.put("c.toy", f"key {SECRET}")
    shown = (await desk("lsp", operation="hover", file_path="c.toy", **at)).text
    assert shown.startswith("key [masked:API_KEY:") and shown.endswith("] key …")

    read_only = Options(permission="read-only")
    await desk.open("local", "sandbox", "language_servers", options=read_only, language_servers=config())
    desk.put("a.toy", "old")
    assert (await desk("rename_symbol", **RENAME)).error.code == "SANDBOX_DENIED"
    assert desk.text("a.toy") == "old"


async def test_a_lookup_that_cannot_be_made_says_why(desk):
    await begin(desk)
    desk.put("a.toy", "old + old\n")
    desk.put("big.toy", "x" * 3_000_000)
    desk.put("binary.toy", b"\0\1")
    desk.put("a.txt", "old")
    for arguments, words in [
        ({"line": None}, "needs `line`"),
        ({"line": 9}, "line 9 of a.toy has old nowhere"),
        ({"symbol": "ol"}, "It reads: old + old"),
        ({}, "has old 2 times"),
        ({"occurrence": 2}, "does not follow the protocol"),
        ({"file_path": "b.toy"}, "does not exist"),
        ({"file_path": "big.toy"}, "at most 2,097,152"),
        ({"file_path": "binary.toy"}, "not a text file"),
        ({"file_path": "a.txt"}, "no language server is configured"),
    ]:
        given = {"operation": "references", "file_path": "a.toy", "line": 1, "symbol": "old"} | arguments
        output = await desk("lsp", **given)
        assert output.error and words in output.text, arguments


FILES = {
    "a.toy": "\ufeff😀 old\r\nold\n".encode(),
    "b.toy": "é\r\n😀 old\r\n".encode("utf-16"),
    "c.toy": "é old\rold".encode("latin-1"),
}
RENAMED = {
    "a.toy": "\ufeff😀 new\r\nnew\n".encode(),
    "b.toy": "é\r\n😀 new\r\n".encode("utf-16"),
    "c.toy": "é new\rnew".encode("latin-1"),
}
RENAME = {"file_path": "a.toy", "line": 1, "symbol": "old", "new_name": "new"}


async def test_a_rename_keeps_every_other_byte_or_changes_nothing(desk):
    await begin(desk)
    for name, data in FILES.items():
        desk.put(name, data).chmod(0o750)
    for new_name, words in [
        ("two words", "one plain name"),
        ("moved", "would create, move or delete"),
        ("far", "outside the working folder"),
        ("né", "would damage bytes"),
        ("whole", "would damage bytes"),
    ]:
        assert words in (await desk("rename_symbol", **RENAME | {"new_name": new_name})).text
        assert contents(desk) == FILES
    output = await desk("rename_symbol", **RENAME)
    assert output.text == "Renamed old to new in:\na.toy\nb.toy\nc.toy"
    assert contents(desk) == RENAMED and (desk.cwd / "b.toy").stat().st_mode & 0o777 == 0o750
    assert "--- b.toy\n@@ -1,2 +1,2 @@\n é\n-😀 old\n+😀 new" in output.meta["diff"]

    desk.put("a.toy", FILES["a.toy"])
    await desk("rename_symbol", **RENAME | {"new_name": "whole"})
    assert contents(desk)["a.toy"] == FILES["a.toy"].replace(b"old", b"whole")


@pytest.mark.parametrize("meanwhile", [None, "c.toy"], ids=["finished", "taken-back"])
async def test_a_rename_whose_worker_dies_changes_all_files_or_none_and_its_server_ends(desk, meanwhile):
    await desk.open(
        "local", "outsider", *PLUGINS[1:], language_servers=config(unconfined=True, idle_seconds=8, wait_ms=0)
    )
    for name, data in FILES.items():
        desk.put(name, data)
    request = desk.request(**RENAME)
    assert await desk.elsewhere("rename_symbol", request, "SIGKILL after rename").answer() is None
    assert [contents(desk)[name] == RENAMED[name] for name in FILES] == [True, False, False]
    if meanwhile:
        desk.put(meanwhile, "the user's")
    output = await desk.attempt("rename_symbol", request, 2)
    if meanwhile:
        assert output.text == "Error: nothing was changed: c.toy was changed meanwhile."
        assert contents(desk) == FILES | {"c.toy": b"the user's"}
    else:
        assert output.text.startswith("Renamed") and contents(desk) == RENAMED
        desk.put("a.toy", FILES["a.toy"])
        assert (await desk.attempt("rename_symbol", request, 3)).text == output.text
        assert contents(desk)["a.toy"] == FILES["a.toy"]
        await eventually(lambda: not running(), "the dead worker's server to end")


async def test_an_edit_whose_worker_dies_still_reports_its_errors(desk):
    await desk.open("local", "outsider", *PLUGINS[1:], language_servers=config(unconfined=True))
    desk.put("a.toy", "BAD\none")
    request = desk.request(file_path="a.toy", old_string="one", new_string="a BAD")
    assert await desk.elsewhere("edit", request, "SIGKILL after rename").answer() is None
    assert (
        await desk.attempt("edit", request, 2)
    ).text == "Edited a.toy.\nNew errors in a.toy:\n2:3: BAD word"


async def test_a_cancel_while_the_server_thinks_leaves_the_edit_made(desk):
    await begin(desk)
    attempt = desk.attempt("write", desk.request(file_path="a.toy", content="SLOW"))
    await eventually(running, "the server")
    assert (await attempt.cancel()).text == "Created a.toy."


async def test_servers_end_when_they_are_too_many_or_idle(desk):
    desk.services.settings.worker["language_servers"] = {"max_running": 1}
    await begin(desk)
    await desk("write", file_path="a.toy", content="one")
    (first,) = running()
    await begin(desk)
    assert "BAD word" in await change(desk, "one", "BAD")
    await eventually(lambda: first not in running(), "the first session's server to end")
    await begin(desk, idle_seconds=1)
    await change(desk, "BAD", "one")
    await eventually(lambda: not any(seat.running for seat in pool._seats.values()), "the idle server to end")
    await eventually(lambda: not running(), "its process to end")


async def test_a_rename_can_be_undone_and_a_session_that_closes_ends_its_server(world, model):
    for name, data in FILES.items():
        (world.cwd / name).write_bytes(data)
    model.add(call("rename_symbol", **RENAME), "done")
    before = set(running())
    preset = world.preset(extends="standard", patch=[{"id": "language_servers", "config": config()}])
    session = await world.run(preset=preset)
    assert contents(world) == RENAMED and len(set(running()) - before) == 1
    await world.client.undo(session.id)
    assert contents(world) == FILES
    await session.signal("close")
    await session.handle.result()
    assert set(running()) <= before
