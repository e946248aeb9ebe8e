"""The time and room that checkpoints take in a large repository, and the cost of watching writes."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from perdure.plugins import sandbox
from perdure.plugins.checkpoints.activities.journal import Author, Place
from perdure.plugins.checkpoints.activities.review import review
from perdure.plugins.checkpoints.activities.shadow import Shadow
from perdure.plugins.checkpoints.records import Config, Selection

WATCH = "import sys; sys.path.append({!r}); from companion.watcher import watch; watch({!r})\n"
WRITE = "for n in range({}): open(f'{{n}}', 'w').close()"
WRITES = 20_000


def make_project(root: Path, count: int) -> list[Path]:
    """A git repository of committed 2 KB files, twenty to a folder."""
    chance = random.Random(0)
    files = [root / f"package{n // 1000}" / f"module{n // 20}" / f"file{n}.py" for n in range(count)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(chance.randbytes(1000).hex("\n", 25))
    (root / ".gitignore").write_text("*.pyc\n__pycache__/\nbuild/\n")
    settings = ("user.name=a", "user.email=a", "gc.auto=0", "core.bigFileThreshold=1", "core.compression=1")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run(
            ["git", *(w for each in settings for w in ("-c", each)), *command], cwd=root, check=True
        )
    os.sync()
    time.sleep(2)  # Files that have just changed get a closer look, and a real project's are older.
    return files


def added_ms(folder: Path, root: Path, step: int, work: Callable[[], object], turn: int = 1) -> float:
    """Both looks at the folder, before the call and after it."""
    shadow = Shadow(folder, root, Config())
    author = Author(key=str(step), tool="bash", places={"session": Place(seq=step + 1, turn=turn, step=step)})
    started = time.perf_counter()
    shadow.begin(author)
    before = time.perf_counter() - started
    work()
    started = time.perf_counter()
    shadow.end(author)
    assert shadow.state.problem is None, shadow.state.problem
    return (before + time.perf_counter() - started) * 1000


def megabytes(folder: Path) -> float:
    """Without what is linked to the repository."""
    found = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum(each.st_size for each in found if each.st_nlink == 1) / 1e6


def call_times(temporary: Path, count: int, calls: int, *, tell: bool = False) -> dict[str, list[float]]:
    """In ms, after the first two calls, which list the folder."""
    folder, root = temporary / "a" / "shadow", temporary / "project"
    files, chance = make_project(root, count), random.Random(1)
    first, _ = (added_ms(folder, root, step, lambda: None) for step in range(2))
    if tell:
        print(f"a session's first call: {first:,.0f} ms, {megabytes(folder):.1f} MB")
        print(f"a later turn's first call: {added_ms(folder, root, 0, lambda: None, turn=2):,.0f} ms")
    cases: dict[str, Callable[[], object]] = {
        "changes nothing": lambda: None,
        "changes one file": lambda: chance.choice(files).write_text(str(chance.random())),
    }
    times = {
        name: [added_ms(folder, root, step, work) for step in range(1, calls + 1)]
        for name, work in cases.items()
    }
    assert len(review(Shadow(folder, root, Config()), "session", Selection())[0].checkpoints) == calls
    return times


def weigh_appends(temporary: Path) -> None:
    folder, root = temporary / "b" / "shadow", temporary / "appended"
    root.mkdir()
    (root / "data").write_text(random.Random(0).randbytes(2**19).hex("\n", 32))
    with (root / "data").open("ab", buffering=0) as file:
        for step in range(119):
            added_ms(folder, root, step, lambda: file.write(b"one more line\n"))
    print(f"119 appends to a file of 1 MB: {megabytes(folder):.1f} MB")


def time_writes(temporary: Path) -> None:
    (file := temporary / "log").touch()
    log = {"file": bytes(file), "roots": [bytes(temporary)], "summarised": [b"node_modules"]}
    watch = WATCH.format(str(Path(sandbox.__path__[0], "activities")), log)
    for name, first in (("unwatched", ""), ("watched", watch), ("node_modules", watch)):
        (temporary / name).mkdir()
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-IS", "-c", first + WRITE.format(WRITES)], cwd=temporary / name, check=True
        )
        print(f"creating a file, {name}: {(time.perf_counter() - started) / WRITES * 1e6:.0f} µs")
    assert file.read_bytes().count(b"began") == WRITES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--calls", type=int, default=20)
    options = parser.parse_args()
    print(f"{options.files:,} files, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as name:
        temporary = Path(name).resolve()
        for name, times in call_times(temporary, options.files, options.calls, tell=True).items():
            print(f"a call that {name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
        weigh_appends(temporary)
        time_writes(temporary)


if __name__ == "__main__":
    main()
