"""A session's checkpoints without an agent. Commands run under the real supervisor and watcher."""

import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from perdure.activities.workspace.base import Command
from perdure.activities.workspace.processes import SupervisedProcess
from perdure.plugins import sandbox
from perdure.plugins.checkpoints.activities import reverting
from perdure.plugins.checkpoints.activities.evidence import opening_lines
from perdure.plugins.checkpoints.activities.ignoring import SUMMARISED
from perdure.plugins.checkpoints.activities.journal import Author, Place
from perdure.plugins.checkpoints.activities.review import review
from perdure.plugins.checkpoints.activities.shadow import Shadow
from perdure.plugins.checkpoints.records import Config, Revert, Selection
from support.folders import GIT_ENV, sh

WATCHED = """import os, sys
sys.path.append({!r})
from companion.watcher import watch
watch({!r})
os.execvp("bash", ["bash", "-ec", sys.argv[1]])"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.003)


class Bench:
    def __init__(self, tmp_path, session="s"):
        self.root, self.kept = tmp_path / "work", tmp_path / "sessions" / session / "checkpoints-1"
        self.root.mkdir(exist_ok=True)
        self.seq, self.turn, self.limits, self.notices, self.added = 0, 1, Config(), [], []

    def shadow(self):
        return Shadow(self.kept, self.root, self.limits, self.added)

    def author(self, unwatched=False):
        self.seq += 1
        places = {"s": Place(seq=self.seq, turn=self.turn, step=1)}
        return Author(key=f"k{self.seq}", tool="bash", places=places, unwatched=unwatched)

    @contextmanager
    def call(self, unwatched=True):
        """By default, of a tool that leaves no evidence."""
        shadow, author = self.shadow(), self.author(unwatched)
        shadow.begin(author)
        yield shadow, author
        shadow.end(author)
        self.notices += shadow.notices

    @contextmanager
    def during(self, first, then=":"):
        """The block runs in the middle of a command."""
        gate = self.kept.parent / f"gate{self.seq}"
        with self.call(unwatched=False) as (shadow, author):
            os.mkfifo(gate)
            process = SupervisedProcess(self.kept.parent / author.key)
            file, roots = shadow.logs / author.key, [*map(bytes, [self.root, *self.added])]
            log = {"file": bytes(file), "roots": roots, "summarised": SUMMARISED}
            program = WATCHED.format(str(Path(sandbox.__path__[0], "activities")), log)
            script = f"{first}\ntouch {gate}.reached; read < {gate}\n{then}"
            with shadow.open_log(file) as opened:
                opened.write(opening_lines(process.folder / "control", author))
                process._launch(Command([sys.executable, "-IS", "-c", program, script], self.root), GIT_ENV)
            until(lambda: process._exit() or Path(f"{gate}.reached").exists())
            assert not process._exit(), (process.folder / "output").read_text()
            try:
                yield
            finally:
                gate.write_text("\n")
            until(process._exit)
            assert process._exit().code == 0, (process.folder / "output").read_text()

    def agent(self, script):
        with self.during(script):
            pass

    def tool(self, name, text):
        with self.call(unwatched=False) as (shadow, author):
            before = shadow.keep(path := bytes(self.root / name))
            (self.root / name).unlink() if text is None else (self.root / name).write_text(text)
            shadow.note(author, path, before, shadow.keep(path))

    def user(self, script):
        return sh(self.root, script)

    def undo(self, **request):
        author = self.author()
        return reverting.revert(self.shadow(), "s", Revert(id=author.key, **request), author)

    def review(self, **selection):
        return review(self.shadow(), "s", Selection(**selection))

    def changed(self):
        return {file.path: "uncertain" if file.uncertain else file.status for file in self.review()[0].files}

    def room(self):
        """The bytes that the checkpoints share with nothing else."""
        found = (path.stat() for path in self.kept.rglob("*") if path.is_file())
        return sum(each.st_size for each in found if each.st_nlink == 1)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def other(tmp_path):
    """Another session in the same folder."""
    return Bench(tmp_path, "other")
