import json

import pytest

from perdure.activities.heartbeat import heartbeat_seconds
from perdure.core.errors import SetupError
from perdure.store import open_store
from perdure.testing import error


async def test_sessions_are_copied_to_another_store_once(world, model, tmp_path):
    model.add("Done.")
    session = await world.run(using=["retry"])
    done = await world.cli("copy-sessions", "--to", target := tmp_path / "target.db")
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.endswith(" copied, 0 already there\n")
    store = await open_store(str(target))
    copied = [event async for event in store.read((await store.session(session.id)).head)]
    await store.close()
    assert copied == await session.events()
    missing = await world.cli("copy-sessions", tmp_path / "typo.db", "--to", target)
    assert (
        missing.returncode == 3
        and "no SQLite store" in missing.stderr
        and not (tmp_path / "typo.db").exists()
    )


async def test_the_doctor_passes_a_sound_setup_and_says_how_to_mend_a_broken_one(world, model, tmp_path):
    async def examine(*more):
        done = await world.cli("doctor", "--json", "--model", "scripted", "--base-url", model.base_url, *more)
        return done.returncode, {each["check"]: each for each in map(json.loads, done.stdout.splitlines())}

    model.add("OK", error(401))
    code, found = await examine()
    assert {name: each["state"] for name, each in found.items()} == dict.fromkeys(
        ["config", "server", "store", "workers", "sandbox", "project", "provider"], "ok"
    ), found
    assert code == 0

    code, found = await examine("--role", "agents", "--workspace", "nowhere")
    assert code == 3 and found["sandbox"]["state"] == "skipped"
    assert "perdure worker --role workspace --workspace nowhere" in found["workers"]["text"]
    assert "no key was sent: give it one with `perdure login" in found["provider"]["text"]

    (tmp_path / "config.toml").write_text("modle = 'x'")
    world.env |= {
        "TEMPORAL_NAMESPACE": "missing",
        "PERDURE_STORE": "mysql://db",
        "PERDURE_CONFIG": str(tmp_path / "config.toml"),
    }
    code, found = await examine()
    assert [each["state"] for each in found.values()] == ["failed"] * 3 + ["skipped"] * 2 + ["ok", "skipped"]
    assert "modle" in found["config"]["text"] and "TEMPORAL_NAMESPACE" in found["server"]["text"]


def test_the_heartbeat_interval_comes_from_the_environment_within_limits(monkeypatch):
    monkeypatch.delenv("PERDURE_HEARTBEAT_MS", raising=False)
    assert heartbeat_seconds() == 1
    monkeypatch.setenv("PERDURE_STACK_WORKER", "1")
    assert heartbeat_seconds() == 2
    monkeypatch.setenv("PERDURE_HEARTBEAT_MS", " 500 ")
    assert heartbeat_seconds() == 0.5
    for wrong in ("1s", "99", "5000", "9" * 5000):
        monkeypatch.setenv("PERDURE_HEARTBEAT_MS", wrong)
        with pytest.raises(SetupError, match="from 100 to 2000"):
            heartbeat_seconds()
