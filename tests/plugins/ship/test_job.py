"""Jobs with real git, on a forge that is only a bare repository and some lists."""

import asyncio
import itertools
from contextlib import asynccontextmanager

import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.service import RPCError, RPCStatusCode

from perdure.client.cli.describe import describe_status
from perdure.client.jobs import Job
from perdure.client.stages import job_in
from perdure.plugins.ship.activities.mirror import Mirror
from perdure.plugins.ship.forge import Comment, ForgeUnavailable, Look, Pull, Repository
from perdure.testing import call
from support.folders import sh
from support.waiting import eventually
from support.world import unique

TOKEN = "f0rge7oken9x8y7z6w5v"
SECRET = "s3cr3tV4lu3x9Q7z"


class Shelf:
    token, git_header = TOKEN, f"Authorization: token {TOKEN}"

    def __init__(self, folder):
        self.bare, self.clone, name = folder / "forge.git", folder / "app", unique("app")
        self.git_url, self.pulls, self.comments, self.looks = f"file://{self.bare}", [], [], 0
        self.state, self.on_look, self._ids = "open", None, itertools.count(1)
        sh(
            folder,
            f"""git init -q -b main app; cd app; echo 1 > value; git add .; git commit -qm Begin
            git clone -q --bare . {self.bare}; git remote add origin http://forge.invalid/acme/{name}.git
            echo API_KEY={SECRET} > .env; echo .env > .git/info/exclude
            for hook in pre-push pre-commit reference-transaction; do
                printf '#!/bin/sh\\ntouch {folder}/hooked' > .git/hooks/$hook; chmod +x .git/hooks/$hook
            done""",
        )

    def git(self, arguments):
        return sh(self.bare, f"git {arguments}").strip()

    def comment(self, body, mark=None):
        id = f"comment:{next(self._ids)}"
        fixed = {"kind": "comment", "author": "me", "can_write": True, "created": 0, "url": ""}
        self.comments.append(Comment(id=id, body=body, mark=mark, **fixed))

    @property
    def posted(self):
        return [comment.body.partition("\n\n<sub>")[0] for comment in self.comments if comment.mark]

    async def repository(self):
        return Repository(repo=self.repo, default_branch="main", can_push=True, merge_methods=())

    async def find_pull(self, branch, mark):
        if not self.pulls:
            return None
        head = (self.bare / "refs/heads" / branch).read_text().strip()
        return Pull(number=1, url=self.repo.url, state=self.state, branch=branch, head=head, base="main")

    async def open_pull(self, branch, base, title, body, mark):
        self.pulls.append((branch, title, body))
        return await self.find_pull(branch, mark)

    async def look(self, number):
        self.looks += 1
        if self.on_look:
            await self.on_look()
        pull = await self.find_pull(self.pulls[0][0], "")
        return Look(pull=pull, comments=self.comments, reviews_pass=True, mergeable=True)

    async def reply(self, number, to, text, mark):
        self.comment(text, mark)


@pytest.fixture
def forge(world, monkeypatch):
    shelf = Shelf(world.cwd)

    @asynccontextmanager
    async def connect(repo):
        shelf.repo = repo
        yield shelf

    monkeypatch.setattr("perdure.plugins.ship.activities.access.connect", connect)
    return shelf


class Running:
    def __init__(self, world, forge, **input):
        self.world, self.session = world, world.session(unique("task"))
        self.job = world.session(f"{self.session.id}:job")
        self.branch = f"perdure/{self.session.id}"
        preset = world.preset("budget", "local", "worktree", "shell")
        self.input = world.options | {"cwd": str(forge.clone), "task": "Make it 2", "preset": preset} | input

    async def start(self):
        await self.world.temporal.start_workflow(
            "AgentShip", self.input, id=self.job.id, task_queue=self.world.queue
        )
        return self

    async def shows(self, text):
        """Wait until the session shows a stage."""

        async def shown():
            stored = await self.world.store.session(self.session.id)
            status = stored and job_in(stored.status)
            return status and text in status.line and stored.status

        return await eventually(shown, text)

    async def asks(self, title):
        async def asked():
            stored = await self.world.store.session(self.session.id)
            return stored and next((each for each in stored.status.questions if title in each.title), None)

        return await eventually(asked, title)

    async def answer(self, title, choice):
        question = await self.asks(title)
        await self.world.client.answer(self.session.id, question.id, choice=choice)
        return question


def does(command, answer="Done."):
    return call("bash", command=command), answer


async def test_only_what_passed_the_check_and_was_approved_is_pushed(world, model, forge):
    git = "git -c core.hooksPath=/dev/null -c user.name=A -c user.email=a@example.com"
    leak = f"tee .env < {forge.clone}/.env > leak; git add leak; {git} commit -qm Leak; rm leak"
    define_ci = "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml"
    model.add(*does("echo 3 > value"), *does(f"echo 2 > value; {leak}"))
    model.add(*does(f"{git} reset -q main; {define_ci}", f"It is 2. {SECRET} {TOKEN}"))
    job = await Running(world, forge, check="touch report; grep 2 value || ! echo not two").start()

    assert "leak has API_KEY" in (await job.answer("looks like a secret", "reject")).title
    assert "not two" in model.requests[2].text
    assert "+on: push" in (await job.asks(".github/workflows/ci.yml")).detail
    assert forge.git("branch --list 'perdure/*'") == ""
    await job.answer("ci.yml", "once")
    await job.shows("for a person to merge")
    assert forge.git(f"ls-tree -r --name-only {job.branch}").split() == [".github/workflows/ci.yml", "value"]
    [(_, title, body)] = forge.pulls
    assert (title, body[:17]) == ("Make it 2", "It is 2. [masked:")
    assert SECRET not in body + forge.git("log -p --all")
    assert TOKEN not in body
    assert not (world.cwd / "hooked").exists()

    # The user steers a session that has closed, and a person rewrites the branch meanwhile.
    await world.client.close(job.session.id)
    await job.session.handle.result()
    who = "-c user.name=B -c user.email=b@example.com"
    rewritten = forge.git(f"{who} commit-tree -p main -m Rewritten {job.branch}^{{tree}}")
    model.add(
        *does(
            f"git -C {forge.bare} update-ref refs/heads/{job.branch} {rewritten}; echo x > more", "Private."
        )
    )
    await world.client.followup(job.session.id, "Add more.")
    await eventually(lambda: "more" in forge.git(f"ls-tree {job.branch}"), "the steered turn's push")
    assert forge.git(f"rev-parse {job.branch}~") == rewritten
    assert forge.posted == []

    await job.shows("for a person to merge")
    (draft := world.cwd / "app.worktrees" / job.session.id / "draft").touch()
    forge.state = "closed"
    await job.job.signal("wake")
    result = await job.job.handle.result()
    assert result["stage"] == "closed"
    assert "stays, since it has work that was not pushed" in result["waiting"]
    assert draft.exists()
    assert forge.git("branch --list 'perdure/*'") == job.branch


async def test_a_job_is_handed_back_at_its_limits_and_goes_on_after_a_cancel(world, model, forge):
    model.add(*does("echo 2 > value"))
    job = await Running(world, forge, check="", max_rounds=0, max_steps=2, poll_seconds=0.1).start()
    await job.shows("for a person to merge")

    forge.comment("Why 2?")
    await job.answer("has used its 0 rounds", "once")
    await job.shows("the budget is used up")
    assert ["handed back to a person" in text for text in forge.posted] == [True, True]

    await Job(world.client, job.job.id).stop()
    assert (await job.shows("cancelled")).phase == "closed"
    model.otherwise = "Because."
    job.input |= {"max_steps": 10, "max_rounds": 5}
    await job.start()
    await eventually(lambda: forge.posted[2:], "the reply")
    await job.shows("for a person to merge")
    assert (forge.posted[2:], len(forge.pulls)) == (["Because."], 1)

    await world.client.delete(job.session.id)
    assert (await job.job.handle.result())["stage"] == "cancelled"


async def test_a_job_survives_an_early_message_a_lost_answer_a_failed_check_and_a_refused_push(
    world, model, forge, monkeypatch
):
    sh(forge.clone, "touch private; git add private; git -c core.hooksPath=/dev/null commit -qm Private")
    forge.git("branch perdure main")  # No branch can then be called perdure/ID.
    steered, lend, start_workflow, orders = (
        asyncio.Event(),
        Mirror.lend,
        Client.start_workflow,
        itertools.count(),
    )

    async def slowly(*arguments):
        await steered.wait()
        await lend(*arguments)

    async def loses_one_answer(client, *arguments, **how):
        handle = await start_workflow(client, *arguments, **how)
        if how.get("start_signal") == "ship_order" and next(orders) == 0:
            raise RPCError("The answer is lost.", RPCStatusCode.UNAVAILABLE, b"")
        return handle

    monkeypatch.setattr(Mirror, "lend", slowly)
    monkeypatch.setattr(Client, "start_workflow", loses_one_answer)
    model.add(*does("touch early"))
    model.otherwise = "Done."
    job = await Running(world, forge, check="false", merge=True, checks_appear_seconds=0).start()
    await job.shows("starting")
    await world.client.followup(job.session.id, "Begin with this.")
    await eventually(lambda: model.count == 2, "the steered turn")
    steered.set()

    await job.answer("Push anyway?", "once")
    await job.shows("stopped: git push")
    forge.git("branch -D perdure")
    await job.job.signal("wake")
    await job.shows("for a person to merge what failed the check")
    assert forge.git(f"ls-tree --name-only {job.branch}").split() == ["early", "value"]
    assert model.count == 4  # The message, in two steps, the task once, and the failed check.


@pytest.mark.parametrize(
    "polls", [12, pytest.param(10_000, marks=[pytest.mark.soak, pytest.mark.timeout(0)])]
)
async def test_polls_with_no_news_cost_no_model_call_and_a_bounded_history(world, model, forge, polls):
    model.add(*does("echo 2 > value"))
    limit = 2000 if polls > 1000 else 40
    job = await Running(world, forge, check="", history={"events": limit}).start()
    await job.shows("for a person to merge")
    await job.session.rest()
    logged, looks = len(await job.session.events()), forge.looks

    async def wake():
        if forge.looks < looks + polls:
            await job.job.signal("wake")

    forge.on_look = wake
    await wake()
    await eventually(lambda: forge.looks >= looks + polls, "the polls", timeout=120 + polls)
    assert (model.count, len(await job.session.events())) == (2, logged)
    runs = await job.job.histories()
    starts = [run.events[0].ByteSize() for run in runs[-2:]]
    longest = max(len(run.events) for run in runs)
    size = max(sum(event.ByteSize() for event in run.events) for run in runs)
    print(f"{polls} polls: {len(runs)} runs of at most {longest} events and {size} bytes, carrying {starts}")
    assert longest < limit + 50
    assert abs(starts[1] - starts[0]) < 100

    async def fail():
        raise ForgeUnavailable(f"it is down, and echoes {TOKEN}")

    forge.on_look = fail
    await job.job.signal("wake")
    await job.shows("waiting: for the forge (it is down, and echoes [masked:token])")


async def test_the_best_attempt_is_shipped_from_the_command_line(world, model, forge):
    def answer(request):
        if request.messages[-1]["role"] == "tool" or "best of several attempts" in request.text:
            return "Done."
        return call("bash", command=f"echo {request['model']} > value")

    model.otherwise = answer
    flags = ["--model", "1", "--base-url", model.base_url, "--preset", world.preset("local", "shell")]
    flags += ["--attempts", 2, "--attempt-model", "3", "--attempt-model", "2", "--check", "grep 2 value"]
    job = Running(world, forge)
    started = await world.cli("ship", "Make it 2", "--id", job.session.id, "--cwd", forge.clone, *flags)
    assert (started.returncode, started.stdout) == (0, f"{job.session.id}\n"), started.stderr
    await job.shows("for a person to merge")
    assert forge.git(f"show {job.branch}:value") == "2"
    facts = dict(describe_status(await job.session.rest()))
    assert (facts["State"], facts["Job"].partition("\n")[0]) == ("waiting", "waiting: for a person to merge")


async def test_bad_input_fails_the_job_and_leaves_no_session(world, forge):
    cases = {
        "give an `issue` or a `task`": {"task": " "},
        "is not a clone of http://forge.invalid/acme/other": {
            "issue": "http://forge.invalid/acme/other/issues/1"
        },
        "needs a clone of the repository": {"cwd": str(world.cwd)},
        "couldn't find remote ref refs/heads/gone": {"base": "gone"},
        "cannot be the name of a branch": {"base": "main:refs/heads/x"},
    }
    for message, input in cases.items():
        job = await Running(world, forge, **input).start()
        with pytest.raises(WorkflowFailureError) as failed:
            await job.job.handle.result()
        assert message in failed.value.cause.message
        assert await world.store.session(job.session.id) is None
