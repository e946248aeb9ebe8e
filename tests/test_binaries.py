"""Which copy of an outside program is run."""

from dataclasses import replace

import pytest

from perdure.core import binaries
from perdure.core.errors import SetupError


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Puts a program on an otherwise empty PATH. Nothing has been fetched."""
    monkeypatch.setattr(binaries.paths, "cache", lambda: tmp_path / "cache")
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, says):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{says}'\n")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return install


@pytest.mark.parametrize(
    ("name", "says", "taken"),
    [
        ("rg", "ripgrep 13.0.0", False),
        ("rg", "ripgrep 14.0.0 (rev 1234567)", True),
        ("rg", "something else", False),
        ("temporal", "temporal version 0.0.0-DEV (Server 1.31.0, UI 2.49.1)", True),
        ("temporal", "temporal version 1.1.2 (Server 1.25.2, UI 2.31.2)", False),
        ("bwrap", "bubblewrap 0.4.0", False),
        ("bwrap", "bubblewrap 0.11.0", True),
        ("git", "git version 2.9.5", False),
        ("git", "git version 2.39.5 (Apple Git-154)", True),
        ("llama-server", "version: 5199 (ced44be3)", False),
        ("llama-server", "version: 9222 (0123abc)", True),
        ("llama-server", "version: 0.7.0 (build 11669, commit 620d2225c)", True),
    ],
)
def test_the_machines_own_is_taken_only_if_it_is_new_enough(machine, name, says, taken):
    own = machine(name, says)
    assert binaries.installed(name) == (own if taken else None)


async def test_a_fetch_that_fails_names_the_version_and_is_not_taken_for_done(machine, monkeypatch):
    machine("rg", "ripgrep 13.0.0")
    monkeypatch.setitem(binaries.PROGRAMS, "rg", replace(binaries.PROGRAMS["rg"], package="ripgrep["))
    with pytest.raises(SetupError, match=r"Could not fetch ripgrep.*Put `rg` on PATH, 14 or later"):
        await binaries.find("rg")
    assert binaries.installed("rg") is None
