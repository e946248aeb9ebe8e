import json
import os
import socket
import sys

import pytest

from perdure.client.connection import connect, connect_configured, is_local
from perdure.core import binaries
from perdure.core.errors import SetupError
from perdure.host.local.fingerprint import Fingerprint
from perdure.host.local.stack import StackDown


async def test_a_profile_of_the_standard_client_config_is_used(server, tmp_path, monkeypatch):
    profiles = tmp_path / "temporal.toml"
    profiles.write_text(f'[profile.work]\naddress = "{server.address}"\n')
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(profiles))
    assert is_local()
    monkeypatch.setenv("TEMPORAL_PROFILE", "work")
    monkeypatch.setenv("PERDURE_UI_URL", "https://ui.example/")
    connection = await connect()
    assert (connection.local, connection.address) == (False, server.address)
    assert connection.ui_url("a/b") == "https://ui.example/namespaces/default/workflows/a%2Fb"

    monkeypatch.setenv("TEMPORAL_NAMESPACE", "nonesuch")
    with pytest.raises(SetupError, match="nonesuch"):
        await connect()
    monkeypatch.setenv("TEMPORAL_PROFILE", "absent")
    with pytest.raises(SetupError, match=r"client config.*absent"):
        await connect()


async def test_an_unreachable_server_is_one_line(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        with pytest.raises(SetupError) as caught:
            await connect()
    assert str(caught.value) == f"cannot reach Temporal at {address}: nothing is listening there"


async def test_a_worker_run_by_hand_gets_a_server_and_no_rival(shell, monkeypatch):
    for name in ("PERDURE_HOME", "PERDURE_PORT", "PERDURE_UI_PORT"):
        monkeypatch.setenv(name, shell.env[name])
    with pytest.raises(StackDown):
        await connect(start=False)
    connection = await connect_configured()
    facts = connection.describe()
    assert facts["server_pid"] and facts["worker_pid"] is None
    assert (await connection.client.count_workflows("PerdureWaiting = true OR PerdurePhase = 'x'")).count == 0


def test_a_new_or_edited_plugin_outdates_the_worker(tmp_path, monkeypatch):
    site, source = tmp_path / "site", tmp_path / "source"
    site.mkdir()
    source.mkdir()
    (source / "mine.py").touch()
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    bare = Fingerprint.of({})
    assert bare.satisfies(Fingerprint.of({"UNRELATED": "1"}))

    (info := site / "mine-1.0.dist-info").mkdir()
    (info / "entry_points.txt").write_text("[perdure.plugins]\nmine = mine\n")
    (info / "direct_url.json").write_text(
        json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    )
    installed = Fingerprint.of({})
    assert not bare.satisfies(installed)
    os.utime(source / "mine.py", (1, 1))
    assert not installed.satisfies(Fingerprint.of({}))


def test_setup_prefers_programs_on_the_path(shell):
    for name in binaries.PACKAGES:
        (shell.cwd / name).write_text("#!/bin/sh\necho Server 1.99.0, ripgrep 99.0.0, bubblewrap 9.0\n")
        (shell.cwd / name).chmod(0o755)
    listed = dict(line.split() for line in shell.run("setup", PATH=str(shell.cwd)).splitlines())
    assert (listed["temporal"], listed["rg"]) == (str(shell.cwd / "temporal"), str(shell.cwd / "rg"))
