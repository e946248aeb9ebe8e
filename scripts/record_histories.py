"""Adds to the replay histories: `make record-histories`. Arguments go to pytest.

It runs the tests and captures their runs. Of those it keeps a few that between them take every branch of
workflow code that no recorded history takes yet. They go into `unreleased`, beside what is there.
"""

import asyncio
import gzip
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import coverage
from temporalio.client import WorkflowHistory

from support.histories import FOLDER, SUFFIX, load, replayer

ROOT = Path(__file__).resolve().parents[1]
WORKFLOW_CODE = ["workflows/**", "plugins/*/workflow.py", "plugins/*/workflow/**"]
MAX_BYTES = 60_000
Branches = set[tuple[str, tuple[int, int]]]


def capture_runs(folder: Path, arguments: list[str]) -> None:
    options = ["-q", f"--basetemp={folder / 'tests'}", "--ignore=tests/upgrades", *arguments]
    env = os.environ | {"CAPTURE_HISTORIES": str(folder)}
    if subprocess.run([sys.executable, "-m", "pytest", *options], env=env, cwd=ROOT).returncode:
        sys.exit("The tests failed, so nothing was recorded.")


def usable(path: Path) -> bool:
    """Small, free of this machine's paths, and begun: the replayer hangs on a run that has had no task."""
    data = gzip.decompress(path.read_bytes())
    if path.stat().st_size > MAX_BYTES or any(bytes(place) in data for place in (ROOT, Path.home())):
        return False
    return any(event.HasField("workflow_task_started_event_attributes") for event in load(path).events)


async def branches_by_history(paths: list[Path]) -> dict[Path, Branches]:
    """Runs with plugins that only their test defines do not replay, and are left out."""

    async def histories() -> AsyncIterator[WorkflowHistory]:
        for path in paths:
            yield load(path)

    player, found = replayer(), {}
    meter = coverage.Coverage(data_file=None, branch=True, include=[f"{ROOT}/{p}" for p in WORKFLOW_CODE])
    with meter.collect():
        async with player.workflow_replay_iterator(histories()) as results:
            for number, path in enumerate(paths, 1):
                result, data = await anext(results), meter.get_data()
                if not result.replay_failure:
                    files = data.measured_files()
                    found[path] = {(file, arc) for file in files for arc in data.arcs(file) or ()}
                data.purge_files(data.measured_files())
                if number % 100 == 0:
                    print(f"Replayed {number} of {len(paths)} runs.", flush=True)
    return found


def choose(found: dict[Path, Branches], covered: Branches) -> list[Path]:
    chosen = []
    while found := {path: new for path, branches in found.items() if (new := branches - covered)}:
        chosen.append(max(found, key=lambda path: (len(found[path]), -path.stat().st_size)))
        covered = found[chosen[-1]]
    return chosen


def record(captured: Path) -> None:
    recorded = sorted(FOLDER.glob(f"*/*{SUFFIX}"))
    paths = list(filter(usable, sorted(captured.glob(f"*{SUFFIX}"))))
    found = asyncio.run(branches_by_history(recorded + paths))
    if broken := [path.name for path in recorded if path not in found]:
        sys.exit(f"These recorded histories no longer replay: {', '.join(broken)}")
    covered = set().union(*map(found.pop, recorded))
    chosen, target = choose(found, covered), FOLDER / "unreleased"
    for path in chosen:
        target.mkdir(exist_ok=True)
        with (target / path.name).open("xb") as file:
            file.write(path.read_bytes())
    print(f"Added {len(chosen)} of {len(paths)} runs to {target.relative_to(ROOT)}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="perdure-") as name:
        capture_runs(Path(name), sys.argv[1:])
        record(Path(name))
