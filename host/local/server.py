"""Temporal's dev server, set up to be quick and to lose nothing in a power cut."""

import json
import socket
from collections.abc import Mapping
from pathlib import Path

from ..gate import LOOPBACK

SEARCH_ATTRIBUTES = {"PerdurePhase": "Keyword", "PerdureWaiting": "Bool"}
PRAGMAS = {"journal_mode": "WAL", "synchronous": "FULL", "fullfsync": "ON"}
"""Without the last, macOS leaves a commit in the drive's cache."""
DYNAMIC_CONFIG: Mapping[str, object] = {
    # At the default of 20 polls a second, every task waits 50 ms to be handed to a worker.
    "history.transferProcessorMaxPollRPS": 2000,
    "history.timerProcessorMaxPollRPS": 2000,
    # The shortest timer: by default none fires in less than a second.
    "history.timerProcessorMaxTimeShift": "100ms",
    # An activity goes to the worker with the reply to the workflow task that scheduled it.
    "system.enableActivityEagerExecution": True,
    # One process serves every partition, so more of them only add forwarding.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
}


def server_command(
    program: Path | str, *, port: int, ui_port: int | None = None, database: Path | None = None
) -> list[str]:
    """The command line of a server on loopback. No `ui_port` means no UI; no `database`, state in memory."""
    command = [str(program), "server", "start-dev", "--ip", LOOPBACK, "--port", str(port)]
    command += ["--headless"] if ui_port is None else ["--ui-port", str(ui_port)]
    if database is not None:
        command += ["--db-filename", str(database), *_pairs("--sqlite-pragma", PRAGMAS)]
    command += _pairs("--search-attribute", SEARCH_ATTRIBUTES)
    return command + _pairs("--dynamic-config-value", {k: json.dumps(v) for k, v in DYNAMIC_CONFIG.items()})


def _pairs(flag: str, values: Mapping[str, str]) -> list[str]:
    return [word for key, value in values.items() for word in (flag, f"{key}={value}")]


def free_port(preferred: int = 0) -> int:
    """A loopback port that nothing listens on: the preferred one if it is free."""
    with socket.socket() as probe:
        # As the server does, so that the closing connections of its last life do not count as taken.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, preferred))
        except OSError:
            probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]
