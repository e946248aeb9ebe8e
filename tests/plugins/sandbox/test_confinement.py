"""What commands and file tools can and cannot do, with each Linux backend."""

import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from perdure.activities.workspace.cleanup import discard_all
from perdure.plugins.sandbox.activities.pinning import pinned
from support.plugins import needs
from support.waiting import eventually

PYTHON = shlex.quote(sys.executable)


def python(code):
    return f"{PYTHON} -S -c {shlex.quote(code)}"


async def test_a_project_is_built_tested_and_committed(box):
    box.git("init", "-q")
    box.put("test_sum.py", "import multiprocessing, tempfile\nmultiprocessing.Lock()\ntempfile.mkdtemp()\n")
    await box("write", file_path="src/sum.py", content="print(1 + 2)\n")
    shown = await box.succeeds(
        f"{PYTHON} -m venv --without-pip .venv && .venv/bin/python -m compileall -q src && "
        ".venv/bin/python test_sum.py && .venv/bin/python src/sum.py && yes | head -1 && "
        "git add src/sum.py && git commit -qm Sum && git checkout -qb topic && git gc -q"
    )
    assert shown == "3\ny\n"
    assert box.git("log", "--format=%s", "topic") == "Sum\n"
    assert "src/sum.py" in (await box("grep", pattern="1 \\+ 2")).text


async def test_nothing_is_written_outside_by_any_path(box, tmp_path):
    (tmp_path / "outside").mkdir()
    kept = box.put("../outside/kept", "mine")
    (box.cwd / "link").symlink_to(tmp_path / "outside")
    (box.cwd / "file-link").symlink_to(kept)
    for command in ("echo x >../outside/new", "echo x >link/new", "echo x >file-link", "rm link/kept"):
        await box.fails(command)
    await box.fails("ln link/kept hard && echo x >hard")
    await box.fails("mv link/kept .")
    assert "mine" in (await box("read", file_path="file-link")).text
    for path in ("../outside/new", "link/new", "link/deep/new", "file-link", "missing/../../outside/new"):
        assert "outside the working folder" in (await box("write", file_path=path, content="x")).text
    assert (await box("edit", file_path=str(kept), old_string="mine", new_string="x")).error
    assert [path.name for path in kept.parent.iterdir()] == ["kept"]
    assert kept.read_text() == "mine"

    await box.under(add_dirs=(str(kept.parent),))
    await box.succeeds("echo x >link/new")
    assert not (await box("write", file_path="link/other", content="x")).error


async def test_the_home_the_config_and_keys_cannot_be_read(box, tmp_path, monkeypatch):
    secrets = [box.put(name, "s3cret") for name in ("../home/store.db", "../user/.ssh/id", "../user/.netrc")]
    secrets.append(box.put("../elsewhere/mcp.json", "s3cret"))
    secrets.append(box.put("../elsewhere/config.toml", "# s3cret"))
    monkeypatch.setenv("PERDURE_CONFIG", str(secrets[-1]))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"DEEPSEEK_API_KEY": "s3cret"}) as worker:
        (box.cwd / "link").symlink_to(secrets[0])
        paths = [
            *map(str, secrets),
            "link",
            f"/proc/{worker.pid}/environ",
            f"/proc/{worker.pid}/root{secrets[0]}",
        ]
        assert "s3cret" not in await box.fails(f"cat {shlex.join(paths)}")
        for path in paths:
            assert (await box("read", file_path=path)).error.code == "SANDBOX_DENIED"
    box.put("../elsewhere/open", "s3cret too")
    found = (await box("grep", pattern="s3cret", path=str(tmp_path))).text
    assert found == f"{tmp_path}/elsewhere/open\n1: s3cret too"
    assert not (await box("read", file_path="~/.gitconfig")).error

    monkeypatch.delenv("PERDURE_CONFIG")
    script = box.put("../home/skills/tidy/run.sh", "echo tidied")
    assert await box.succeeds(f"sh {script}") == "tidied\n"
    await box.fails(f"echo >{script} || cat {secrets[0]}")

    box.ceiling["reveal"] = ["~/.netrc"]
    assert await box.succeeds("cat ~/.netrc") == "s3cret"


async def test_a_home_inside_the_workspace_stays_closed(box, backend, monkeypatch):
    secret = box.put("state/home/store.db", "s3cret")
    monkeypatch.setenv("PERDURE_HOME", str(secret.parent))
    if backend == "landlock":
        assert "Landlock cannot protect" in (await box.sh("cat state/home/store.db")).text
        return
    for command in (
        "cat state/home/store.db",
        "mv state moved",
        "mv state/home state/h",
        "echo >state/home/x",
    ):
        assert "s3cret" not in await box.fails(command)
    assert (await box("read", file_path="state/home/store.db")).error.code == "SANDBOX_DENIED"
    assert (await box("grep", pattern="s3cret")).text == "No matches."
    await box.succeeds("echo fine >state/other")


async def test_no_server_of_the_machine_is_reached(box, sites, tmp_path):
    site = sites()
    with ExitStack() as stack:
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        addresses, servers = [str(tmp_path / "s"), f"\0perdure-test-{os.getpid()}"], []
        for address in addresses:
            servers.append(stack.enter_context(socket.socket(socket.AF_UNIX)))
            servers[-1].bind(address)
            servers[-1].listen()
        attempts = [
            f"s.socket().connect({site.server_address})",
            f"s.socket().sendto(b'x', s.MSG_FASTOPEN, {site.server_address})",
            f"s.socket(proto=262).connect({site.server_address})",
            f"u = s.socket(type=s.SOCK_DGRAM); u.connect({udp.getsockname()}); u.send(b'x'); u.send(b'x')",
            *(f"s.socket(s.AF_UNIX).connect({address!r})" for address in addresses),
        ]
        script = (
            f"import socket as s\nfor line in {attempts}:\n try: exec(line)\n except OSError: print('no')"
        )
        for grant in (None, "network"):
            assert await box.succeeds(python(script), grant) == "no\n" * len(attempts)
        assert site.connections == 0
        udp.setblocking(False)
        with pytest.raises(BlockingIOError):
            udp.recv(1)
    assert "hello" in await box.succeeds(f"curl -s {site.url}", "danger-full-access")


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_a_suite_talks_to_servers_that_it_started(box):
    await box.succeeds(
        python(
            "import socket as s\n"
            "for family, address in (s.AF_INET, ('127.0.0.1', 0)), (s.AF_UNIX, '/tmp/own'):\n"
            " server = s.socket(family); server.bind(address); server.listen()\n"
            " s.socket(family).connect(server.getsockname())"
        )
    )


async def test_temporary_files_and_caches_are_writable_and_private(box, backend):
    folder = (
        await box.succeeds('mkdir -p "$PIP_CACHE_DIR" && echo one >"$TMPDIR/note" && echo $TMPDIR')
    ).strip()
    assert "one" in (await box("read", file_path=f"{folder}/note")).text
    name = f"/tmp/{box.session}"
    if backend == "bubblewrap":
        assert await box.succeeds(f"printf two >{name} && cat /tmp/note {name}") == "one\ntwo"
        assert "two" in (await box("read", file_path=name)).text
        assert f"is really {folder}/{box.session}" in (await box("write", file_path=name, content="x")).text
        assert (await box.sh("pwd; cat note", workdir="/tmp")).text == "/tmp\none\n"
    await box("write", file_path=f"{folder}/other", content="three")
    assert await box.succeeds('cat "$TMPDIR/other"') == "three"
    assert not os.path.lexists(name)
    await box.fails(f"mv {folder} {folder}.old")
    saved = (await box.sh("seq 30000")).meta["spill"]
    assert await box.succeeds(f"tail -1 {saved}") == "30000\n"

    await box.under()
    await box.fails(f"cat {folder}/note")
    assert (await box("read", file_path=saved)).error.code == "SANDBOX_DENIED"


@needs("editor")
async def test_a_file_tool_refuses_a_path_that_the_user_would_not_find(box):
    await box.under(("local", "sandbox", "files", "editor", "shell"))
    name = f"{box.session}.txt"
    for refused in (
        await box("write", file_path=f"/tmp/{name}", content="x"),
        await box("write", file_path=f"/tmp/{box.session}/{name}", content="x"),
        await box("str_replace_editor", command="create", path=f"/tmp/{name}", file_text="x"),
    ):
        assert refused.error and str(box.cwd) in refused.text
        assert refused.text.endswith(f'the relative path "{name}".')
    assert str(box.cwd) in (await box("write", file_path=f"$TMPDIR/{name}", content="x")).text
    assert await box.succeeds('find . "$TMPDIR" -type f') == "(no output)"


async def test_read_only_binds_every_tool_and_a_grant_widens_one_call(box):
    box.put("a", "old")
    await box.under(permission="read-only")
    assert await box.succeeds('cat a >"$TMPDIR/copy" && cat a') == "old"
    await box.fails("echo new >a")
    assert (await box("write", file_path="b", content="x")).error.code == "SANDBOX_DENIED"
    await box.succeeds("echo new >a", "workspace-write")
    await box.fails("echo new >../a", "workspace-write")
    await box.fails("rm a")


async def test_the_ceiling_holds_whatever_the_log_and_the_grants_say(box, tmp_path):
    box.ceiling["permission"] = "read-only"
    await box.under(permission="danger-full-access")
    await box.fails("echo >a", "danger-full-access")

    await box.under(("local", "shell"))
    assert "needs the plugin 'sandbox'" in (await box.sh("echo >a")).text

    box.ceiling["permission"] = "workspace-write"
    object.__setattr__(box.services.settings, "workspace_roots", (box.cwd,))
    await box.under(add_dirs=("..",))
    assert "workspace_roots do not include" in (await box.sh("echo >../a")).text
    assert not (box.cwd / "a").exists()
    assert not (tmp_path / "a").exists()


async def test_an_added_folder_cannot_be_redirected_by_a_link(box, tmp_path):
    (tmp_path / "outside").mkdir()
    await box.under(add_dirs=("out",))
    assert "is not a folder" in (await box.sh("true")).text
    (box.cwd / "out").symlink_to(tmp_path / "outside")
    assert "a link that the agent can change" in (await box.sh("echo >out/x")).text


def test_a_checked_path_keeps_its_meaning_when_a_link_takes_its_place(tmp_path):
    for name in ("checked", "secret"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    with pinned(tmp_path / "checked/file") as held:
        (tmp_path / "checked").rename(tmp_path / "moved")
        (tmp_path / "checked").symlink_to("secret")
        assert held.read_text() == "checked"
    with pytest.raises(OSError, match="changed"), pinned(tmp_path / "checked/file"):
        pass


async def test_background_work_lives_on_and_a_cancel_ends_the_tree(box):
    await box.succeeds("(until [ -e go ]; do sleep 0.02; done; echo >done) >/dev/null 2>&1 &")
    box.put("go", "")
    await eventually(lambda: box.text("done"), "the background command")
    os.mkfifo(box.cwd / "held")
    reader = os.open(box.cwd / "held", os.O_RDONLY | os.O_NONBLOCK)
    request = box.request(command="exec 3>held; setsid sleep 600 & echo >done2; wait")
    attempt = box.attempt("bash", request)
    await eventually(lambda: box.text("done2"), "the second command")
    await attempt.cancel()
    assert os.read(reader, 1) == b""
    os.close(reader)


async def test_a_command_can_be_stopped_when_its_session_can_no_longer_be_confined(box, tmp_path):
    (tmp_path / "extra").mkdir()
    await box.under(add_dirs=("../extra",))
    attempt = box.attempt("bash", box.request(command="echo >begun; sleep 600"))
    await eventually(lambda: box.text("begun"), "the command")
    (tmp_path / "extra").rmdir()
    assert (await attempt.cancel()).error.code == "ABORTED"
    assert "is not a folder" in (await box("read", file_path="begun")).text


@needs("persistent_shell", "editor")
async def test_a_persistent_shell_is_replaced_when_the_limits_change(box):
    await box.under(("local", "sandbox", "persistent_shell", "editor"))
    await box.succeeds("kept=yes; echo >a")
    assert await box.succeeds("echo $kept") == "yes\n"
    await box.fails("echo >../b")
    assert (await box("str_replace_editor", command="create", path="../b", file_text="")).error
    box.ceiling["permission"] = "read-only"
    assert "new shell" in await box.fails("echo >c")


@pytest.mark.parametrize("backend", ["landlock"])
async def test_a_read_only_cache_is_removed_with_its_session(box, tmp_path):
    await box.under(permission="read-only")
    kept = box.put("kept/file", "").parent
    kept.chmod(0o500)
    cache = await box.succeeds(
        f"mkdir -p $GOMODCACHE/m && cd $GOMODCACHE && ln -s {kept} m/link && chmod 555 m . && pwd"
    )
    await discard_all(tmp_path / "home")
    assert not os.path.lexists(cache.strip())
    assert kept.stat().st_mode & 0o777 == 0o500
