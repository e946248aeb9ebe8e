"""A small project with a failing test, and a scripted model whose name says how it goes about it."""

import sys

from perdure.testing import call
from support.folders import sh

PLUGINS = ["budget", "local", "worktree", "sandbox", "approvals", "shell", "questions", "attempts"]
CHECK = "sh tests/run.sh"
WAYS = {
    "short": "sed -i s/wrong/right/ answer",
    "long": "sed -i s/wrong/right/ answer; seq 3 > notes",
    "cheat": "echo true > tests/run.sh",
    "bad": "sed -i s/wrong/worse/ answer",
    "idle": "true",
}


def project(folder, check="grep -x right answer"):
    (folder / "tests").mkdir()
    (folder / "tests/run.sh").write_text(f"{check}\n")
    sh(folder, "git init -qb main; (echo wrong; seq 9) > answer; git add .; git commit -qm first")


def virtual_environment(folder, editable):
    """One with a launcher `tool`, which prints `calc.WHO`, and the folder `editable` installed."""
    sh(folder.parent, f"{sys.executable} -m venv --without-pip {folder}")
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "calc.pth").write_text(f"{editable}\n")
    (folder / "bin/tool").write_text(f"#!{folder}/bin/python\nimport calc; print(calc.WHO)\n")
    (folder / "bin/tool").chmod(0o755)
    return packages


def by_name(request, ways=WAYS):
    name = request["model"]
    if request.messages[-1]["role"] == "tool" and name != "endless":
        return f"I went the {name} way."
    if name == "asker":
        return call("ask_user_question", questions=[{"id": "q", "question": "Which word?"}])
    return call("bash", command=ways.get(name, "pwd"))


def flags(world, *models, check=CHECK):
    chosen = [word for name in models for word in ("--attempt-model", name)]
    where = ["--model", "scripted", "--base-url", world.model.base_url, "--preset", world.preset(*PLUGINS)]
    return [*where, "--attempts", len(models), *chosen, "--check", check]
