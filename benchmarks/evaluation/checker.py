"""Runs one task's check in the current folder. Its input is JSON: the check, the files and the answer."""

import json
import re
import subprocess
import sys
from pathlib import Path

GIVEN = json.load(sys.stdin)
FILES: dict[str, str] = GIVEN["files"]
ANSWER: str = GIVEN["answer"]


def text(name: str) -> str:
    return Path(name).read_text(encoding="utf-8")


def output(*arguments: str) -> str:
    """What a Python script prints."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def kept(*names: str) -> None:
    assert all(text(name) == FILES[name] for name in names), "a file was changed"


def gone(word: str) -> None:
    assert not any(word in text(name) for name in FILES), f"{word} is still there"


def answers(fact: str) -> None:
    assert re.search(rf"\b{re.escape(fact)}\b", ANSWER), f"the answer lacks {fact}"


sys.path.insert(0, ".")
exec(GIVEN["check"])
# An exit code would not do, since code that the check imports can exit with 0.
print("\nPASSED")
