"""Records the replay histories again: `make record-histories`.

It runs the tests, captures every run that they make, and keeps a small set that replays all the
branches of workflow code that the whole lot does. Only `unreleased` is ever written.
"""

import asyncio
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import coverage

from support.histories import FOLDER, SUFFIX, load, replayer

ROOT = Path(__file__).absolute().parents[1]
MAX_BYTES = 60_000
Branches = set[tuple[str, tuple[int, int]]]


def capture_runs(folder: Path) -> None:
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-n",
        "4",
        "--dist",
        "loadfile",
        "-q",
        f"--basetemp={folder / 'tests'}",
        "--ignore=tests/upgrades",
    ]
    subprocess.run(command, env=os.environ | {"CAPTURE_HISTORIES": str(folder)}, cwd=ROOT, check=True)


def publishable(path: Path) -> bool:
    data = gzip.decompress(path.read_bytes())
    return path.stat().st_size <= MAX_BYTES and not any(bytes(place) in data for place in (ROOT, Path.home()))


async def branches_by_history(paths: list[Path]) -> dict[Path, Branches]:
    """Runs with plugins that only their test defines do not replay, and are left out."""
    player = replayer()
    meter = coverage.Coverage(data_file=None, branch=True, include=[str(ROOT / "workflows" / "*")])
    replayed = []
    meter.start()
    for path in paths:
        meter.switch_context(path.name)
        result = await player.replay_workflow(load(path), raise_on_replay_failure=False)
        meter.switch_context("")
        replayed += [] if result.replay_failure else [path]
    meter.stop()
    data, found = meter.get_data(), {}
    for path in replayed:
        data.set_query_context(path.name)
        found[path] = {(file, arc) for file in data.measured_files() for arc in data.arcs(file) or ()}
    return found


def choose(found: dict[Path, Branches]) -> list[Path]:
    chosen, covered = [], set()
    while True:
        best = max(found, key=lambda path: (len(found[path] - covered), -path.stat().st_size))
        if found[best] <= covered:
            return chosen
        chosen.append(best)
        covered |= found[best]


def record(captured: Path) -> None:
    paths = list(filter(publishable, sorted(captured.glob(f"*{SUFFIX}"))))
    chosen = choose(asyncio.run(branches_by_history(paths)))
    shutil.rmtree(target := FOLDER / "unreleased", ignore_errors=True)
    target.mkdir(parents=True)
    for path in chosen:
        shutil.copy(path, target)
    print(f"Kept {len(chosen)} of {len(paths)} runs in {target.relative_to(ROOT)}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="perdure-") as name:
        capture_runs(Path(name))
        record(Path(name))
