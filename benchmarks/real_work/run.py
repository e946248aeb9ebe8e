"""`make real-work`: four small projects go from a clone to a push, twice, on a local stack with no config.

Only the model is scripted. The person in it approves each question for the session.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from stand_in import StandIn

from perdure.client.agents import AgentClient
from perdure.core import binaries
from perdure.core.options import Options
from perdure.plugins.sandbox.activities import caches
from perdure.testing import ScriptedModel, call

MAX_QUESTIONS = 3
PROGRAMS = {"python": "uv", "node": "npm", "go": "go", "rust": "cargo"}
FROM_CONDA_FORGE = {"uv": "uv>=0.5", "go": "go-nocgo>=1.22"}


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Project:
    language: str
    install: str
    build: str
    test: str
    downloaded: str
    files: dict[str, str]

    def write(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)


@dataclass(frozen=True)
class Day:
    questions: list[str]
    downloads: int
    seconds: float


def git(folder: Path, *arguments: str | Path) -> str:
    identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "commit.gpgSign=false")
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def publish(project: Project, place: Path) -> tuple[Path, Path]:
    """A bare repository with the branch `first`, and a clone that lacks it."""
    seed, remote, clone = place / "seed", place / "remote.git", place / "clone"
    project.write(seed)
    git(seed, "init", "-q", "-b", "main")
    git(seed, "add", ".")
    git(seed, "commit", "-qm", "Start")
    git(seed, "branch", "first")
    git(place, "clone", "-q", "--bare", seed, remote)
    git(place, "clone", "-q", remote, clone)
    return remote, clone


def reaches_its_registry(project: Project, place: Path) -> bool:
    """With the user's own settings, and outside any sandbox."""
    project.write(folder := place / "trial")
    env = os.environ | {"CARGO_NET_RETRY": "0"}
    return (
        subprocess.run(project.install, shell=True, cwd=folder, env=env, capture_output=True).returncode == 0
    )


def asking(grant: str | None, why: str) -> dict[str, str]:
    return {"sandbox_permissions": grant, "justification": why} if grant else {}


async def work(
    agents: AgentClient, project: Project, remote: Path, clone: Path, switch: str, grant: str | None
) -> Day:
    commit = "date +%s >>NOTES && git add -A && git commit -m 'Add a note'"
    steps = {
        "switch": (switch, {}),
        "install": (project.install, asking(grant, "The registry is on this machine.")),
        "build": (project.build, {}),
        "test": (project.test, {}),
        "commit": (f"git config user.name Agent && git config user.email agent@example.com && {commit}", {}),
        "push": ("git push -u origin HEAD", asking(f"folder:{remote}", "The remote is there.")),
    }
    script = [call("bash", command=command, timeout_ms=600_000, **more) for command, more in steps.values()]
    began, asked = time.monotonic(), dict[str, str]()
    with ScriptedModel([*script, "Done."]) as model:
        options = Options(cwd=str(clone), model="scripted", base_url=model.base_url)
        id = await agents.start("Install, build, test, commit and push.", options=options)
        while (status := await agents.status(id)).busy or status.questions or not status.last_reason:
            for question in (question for question in status.questions if question.id not in asked):
                asked[question.id] = question.title
                await agents.answer(id, question.id, choice="session")
            await asyncio.sleep(0.2)
    events = [event async for event in agents.read(id)]
    await agents.close(id)
    results = [event.body for event in events if event.type == "tool/result"]
    for step, result in zip(steps, results, strict=False):
        if result.error or (result.meta or {}).get("exit_code") != 0 or "[Sandbox:" in result.message.text:
            raise Failed(f"{step} went wrong:\n{result.message.text[-3000:]}")
    if len(results) != len(steps):
        raise Failed(f"the turn ended early: {status.last_reason}")
    if not status.plugins["sandbox"]["backend"] or "danger-full-access" in str(status.plugins):
        raise Failed("the session had full access")
    branch = git(clone, "branch", "--show-current")
    if (
        git(remote, "log", "-1", "--format=%H %an", branch)
        != f"{git(clone, 'rev-parse', '@{upstream}')} Agent"
    ):
        raise Failed("the commit did not reach the remote")
    downloads = sum(len(re.findall(project.downloaded, result.message.text)) for result in results)
    return Day([*asked.values()], downloads, time.monotonic() - began)


async def two_days(agents: AgentClient, project: Project, place: Path, stand_in: StandIn) -> str:
    """Returns a row of the table."""
    if not shutil.which(program := PROGRAMS[project.language]):
        raise Failed(f"{program} is not on PATH")
    is_real = project.language in ("python", "node") or reaches_its_registry(project, place)
    grant = None if is_real else f"port:{stand_in.server_port}"
    remote, clone = publish(project, place)
    try:
        with mock.patch.dict(os.environ, {} if is_real else stand_in.variables(project.language, place)):
            first = await work(agents, project, remote, clone, "git switch first", grant)
            git(clone, "clean", "-qxdf", "--exclude=uv.lock", "--exclude=package-lock.json")
            stand_in.requests.clear()
            second = await work(agents, project, remote, clone, "git switch -c second", None)
    finally:
        if (used := caches.cache_of(clone).with_suffix(".used")).exists():
            os.utime(used, (0, 0))
            caches.sweep(used.parent)
    print(*(f"{project.language}: {title}" for title in first.questions), sep="\n", flush=True)
    if len(first.questions) > MAX_QUESTIONS:
        raise Failed(f"the first session asked {len(first.questions)} questions")
    # No grant outlasts a session, so one that asks only for the remote has had no network.
    if beyond := [title for title in second.questions if str(remote) not in title]:
        raise Failed(f"the second session needed more than the remote: {beyond}")
    if not first.downloads:
        raise Failed("no download was seen in the first session, so none could be in the second")
    if second.downloads or stand_in.requests:
        raise Failed(f"the second session downloaded {stand_in.requests or second.downloads} again")
    cells = [
        project.language,
        "as configured" if is_real else "stand-in on loopback",
        f"{len(first.questions)}, {len(second.questions)}",
        f"{first.downloads}, {second.downloads}",
        f"{first.seconds:.0f} s, {second.seconds:.0f} s",
    ]
    return f"| {' | '.join(cells)} |"


async def main(only: list[str]) -> int:
    described = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())
    if unknown := set(only) - described.keys():
        sys.exit(f"{', '.join(unknown)}: ONLY takes some of {', '.join(described)}")
    projects = [Project(name, **described[name]) for name in only or described]
    for program in (PROGRAMS[project.language] for project in projects):
        if program in FROM_CONDA_FORGE and not shutil.which(program):
            os.environ["PATH"] += f"{os.pathsep}{binaries.fetch(FROM_CONDA_FORGE[program]) / 'bin'}"
    for name in [name for name in os.environ if name.startswith(("PERDURE_", "TEMPORAL_"))]:
        del os.environ[name]
    rows, failures = list[str](), 0
    # In the home, where people have their projects, and where the sandbox hides the most.
    with (
        tempfile.TemporaryDirectory(prefix="perdure-real-work-", dir=Path.home()) as name,
        StandIn() as stand_in,
    ):
        top = Path(name).resolve()
        os.environ.update(PERDURE_HOME=str(top / "home"), PERDURE_PORT="0", PERDURE_UI_PORT="0")
        try:
            async with await AgentClient.connect() as agents:
                for project in projects:
                    try:
                        rows.append(await two_days(agents, project, top / project.language, stand_in))
                    except Failed as failure:
                        print(f"{project.language} FAILED: {failure}", flush=True)
                        failures += 1
        finally:
            subprocess.run([sys.executable, "-P", "-m", "perdure", "down"], capture_output=True)
    print("\nEach pair is the first session, then the second.\n")
    print(
        "| Project | Registry | Questions | Packages downloaded | Time |\n|---|---|---|---|---|",
        *rows,
        sep="\n",
    )
    print(f"\n{len(rows)} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
