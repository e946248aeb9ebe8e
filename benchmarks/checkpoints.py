"""How much time checkpoints add to a call that changes a file, in a large folder."""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from perdure.plugins.checkpoints.activities.journal import Author, Place
from perdure.plugins.checkpoints.activities.shadow import Shadow
from perdure.plugins.checkpoints.records import Config


def make_project(root: Path, count: int) -> list[Path]:
    """A git repository of 2 KB files, twenty to a folder."""
    chance = random.Random(0)
    files = [root / f"package{n // 1000}" / f"module{n // 20}" / f"file{n}.py" for n in range(count)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"value = {chance.getrandbits(128)}\n" for _ in range(40)))
    (root / ".gitignore").write_text("*.pyc\n__pycache__/\nbuild/\n")
    subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)
    os.sync()
    time.sleep(2)  # Files that have just changed get a closer look, and a real project's are older.
    return files


def added_ms(folder: Path, root: Path, step: int, work: Callable[[], object]) -> float:
    """Both looks at the folder, before the call and after it."""
    shadow = Shadow(folder, root, Config())
    author = Author(key=str(step), tool="bash", places={"session": Place(seq=step + 1, turn=1, step=step)})
    started = time.perf_counter()
    shadow.begin(author)
    before = time.perf_counter() - started
    work()
    started = time.perf_counter()
    shadow.end(author)
    assert shadow.state.problem is None, shadow.state.problem
    return (before + time.perf_counter() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--calls", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, root = Path(temporary, "shadow"), Path(temporary, "project")
        files, chance = make_project(root, options.files), random.Random(1)
        print(f"{options.files:,} files, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        print(f"a session's first call: {added_ms(folder, root, 0, lambda: None):,.0f} ms")
        cases: dict[str, Callable[[], object]] = {
            "changes nothing": lambda: None,
            "changes one file": lambda: chance.choice(files).write_text(str(chance.random())),
        }
        for name, work in cases.items():
            times = [added_ms(folder, root, step, work) for step in range(1, options.calls + 1)]
            print(f"a call that {name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
        shadow = Shadow(folder, root, Config())
        with shadow.locked():
            assert len(shadow.journal()) == options.calls


if __name__ == "__main__":
    main()
