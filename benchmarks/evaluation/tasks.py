"""The tasks, and checking one where an agent's code can do no harm."""

import json
import subprocess
import sys
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from perdure.core import binaries

HERE = Path(__file__).resolve().parent
CHECK_SECONDS = 60


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    prompt: str
    check: str
    solution: str
    files: dict[str, str] = field(default_factory=dict)

    def lay_out(self, folder: Path) -> Path:
        folder.mkdir(parents=True)
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        return folder

    def fault(self, folder: Path, answer: str) -> str | None:
        """Why the task is not solved, or None if it is."""
        source = (HERE / "checker.py").read_text(encoding="utf-8")
        given = json.dumps({"check": self.check, "files": self.files, "answer": answer})
        try:
            done = subprocess.run(
                [*confined(folder), str(Path(sys.executable).resolve()), "-B", "-c", source],
                input=given,
                capture_output=True,
                errors="replace",
                timeout=CHECK_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return "the check timed out"
        if done.stdout.endswith("\nPASSED\n"):
            return None
        return done.stderr.strip().rpartition("\n")[2] or "the check ended early"


@dataclass
class Attempt:
    """What one agent did with one task."""

    answer: str
    ending: str
    steps: int
    input_tokens: int
    output_tokens: int
    errors: Counter[str]
    transcript: str
    cacheable_tokens: int | None = None


def load_tasks() -> list[Task]:
    tables = tomllib.loads((HERE / "tasks.toml").read_text(encoding="utf-8"))
    return [Task(name, **table) for name, table in tables.items()]


def confined(folder: Path) -> list[str]:
    """The start of a command that can write only in `folder`, with no network, home, keys or checks."""
    python = Path(sys.base_prefix).resolve()
    hidden = [part for path in ("/tmp", "/run", Path.home(), HERE) for part in ("--tmpfs", str(path))]
    return [
        *(str(binaries.require("bwrap")), "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *hidden),
        *("--ro-bind", str(python), str(python), "--bind", str(folder), str(folder), "--chdir", str(folder)),
        *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--clearenv"),
        *("--setenv", "PATH", f"{python}/bin:/usr/local/bin:/usr/bin:/bin"),
    ]
