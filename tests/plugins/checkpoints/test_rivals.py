"""Two agents, a background job and a user on one folder."""

import os
import random
import re

import pytest

from perdure.testing import call
from support.folders import picture, sh
from support.waiting import eventually

PLUGINS = ["local", "checkpoints", "sandbox", {"plugin": "files", "config": {"read_before_edit": False}}]
PLUGINS += ["shell", "jobs"]
NAMES = ["a", "b", "c.log", "d/e", "d/f", ".env"]
JOB = "while :; do if [ -e .cache/job ]; then . .cache/job; rm .cache/job; else sleep 0.02; fi; done"
ROUNDS, SEEDS = 9, range(1, 1 + int(os.environ.get("SEEDS", 1)))


def lines_in(files):
    return {line for _, data in files.values() for line in data.decode().split()}


class Folder:
    """Each line that is written says who wrote it."""

    def __init__(self, world, seed):
        self.world, self.chance, self.count = world, random.Random(seed), 0

    def line(self, who):
        self.count += 1
        return f"{who}-{self.count}"

    def script(self, who):
        (name, other), line = self.chance.sample(NAMES, 2), self.line(who)
        action = self.chance.choice(
            [
                f"echo {line} >> {name}",
                f"echo {line} >> {name}",
                f"sed -i '1i {line}' {name}",
                f"echo {line} > {line}",
                f"mv -n {name} {other}",
                f"mv d {line}",
                f"rm {name}",
            ]
        )
        print(who, action)
        return f"mkdir -p d; {action} || :"

    async def user(self):
        sh(self.world.cwd, self.script("user"))

    async def job(self):
        (self.world.cwd / ".cache/draft").write_text(self.script("ours"))
        (self.world.cwd / ".cache/draft").rename(order := self.world.cwd / ".cache/job")
        await eventually(lambda: not order.exists())

    async def rival(self):
        name, line = self.chance.choice(NAMES[:-1]), self.line("rival")
        calls = [
            call("bash", command=self.script("rival")),
            call("write", file_path=name, content=f"{line}\n"),
        ]
        self.world.model.add(self.chance.choice(calls), "Done.")
        await self.second.ask()

    async def round(self, *, kill):
        """Others write in the middle of a command of the first agent, and after it."""
        world, others = self.world, [self.user, self.user, self.job, self.rival]
        pause = "touch .cache/paused; while [ -e .cache/paused ]; do sleep 0.02; done"
        world.model.add(call("bash", command=f"{self.script('ours')}; {pause}; {self.script('ours')}"))
        await self.first.signal("followup", "Go on.")
        await eventually((paused := world.cwd / ".cache/paused").exists)
        await self.chance.choice(others)()
        world.model.add("Done.")
        if kill:
            world.worker.kill()
            await self.user()
            await self.job()
        paused.unlink()
        if kill:
            world.worker.start()
        await eventually(lambda: not world.model.remaining)
        await self.first.rest()
        await self.chance.choice(others)()


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_undo_takes_anothers_bytes_unconfirmed_and_redo_gives_the_same_tree(mortal, model, seed):
    folder, root, client = Folder(mortal, seed), mortal.cwd, mortal.client
    sh(root, "git init -q; mkdir d .cache; printf '*.log\\n.env\\n.cache\\n' > .gitignore")
    for name in NAMES:
        (root / name).write_text("".join(folder.line("user") + "\n" for _ in range(8)))
    model.add(call("bash", command=JOB, run_in_background=True), "Started.")
    folder.first, folder.second = await mortal.run(using=PLUGINS), await mortal.start(using=PLUGINS)
    id, fatal, removed = folder.first.id, folder.chance.randrange(ROUNDS), set()

    async def undo_and_redo(**how):
        before, undone = picture(root), await client.undo(id, **how)
        gone = lines_in(before) - lines_in(picture(root))
        assert how.get("uncertain") or all(line.startswith("ours-") for line in gone), (how, undone.summary())
        if undone.restored:
            assert (await client.redo(id)).complete
        assert picture(root) == before
        return gone

    for number in range(ROUNDS):
        print("turn", number + 2)
        await folder.round(kill=number == fatal)
        if number % 3 == 2:
            removed |= await undo_and_redo(turn=folder.chance.randint(2, number + 2))
            removed |= await undo_and_redo()
    assert removed
    await undo_and_redo(uncertain=True)
    listed = [file.path for file in (await client.changes(id)).files if file.status == "added"]
    assert not [path for path in listed if re.fullmatch(r"(user|rival)-\d+", path)]
    await client.close(id)
    await client.wait(id)
