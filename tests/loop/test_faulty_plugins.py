"""Plugins that go wrong in ways that no `except Exception` around them would show."""

import asyncio

import pytest

from perdure import worker
from perdure.core import fold
from perdure.core.events import TurnStart
from perdure.core.extension import hook, tool
from perdure.core.state import Folded
from perdure.testing import call
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin
from support.gates import Gates, Noted, codes, note, reached, release
from support.invariants import check_log
from support.waiting import eventually
from support.world import World, unique


async def notices(session, source):
    return [event.body.text for event in await session.events("agent/notice") if event.body.source == source]


async def test_a_workflow_tool_that_raises_cancelled_error_is_a_failed_call(world, model):
    class Quits(Plugin):
        @tool
        async def quit(self, how: str) -> None:
            """Gives up."""
            if how == "raise":
                raise asyncio.CancelledError
            task = asyncio.create_task(asyncio.Event().wait()) if how == "await" else asyncio.current_task()
            task.cancel()
            await (task if how == "await" else asyncio.Event().wait())

    model.add(*(call("quit", how=how) for how in ("raise", "await", "own task")), "done")
    session = await world.run(using=[Quits])
    assert await codes(session) == ["CANCELLED_ITSELF", "CANCELLED_ITSELF", "ABORTED"]
    assert await session.endings() == ["completed"]


async def test_a_hook_that_raises_cancelled_error_fails_its_turn(world):
    class Quits(Plugin):
        @hook(hooks.TURN_STARTING)
        async def quit(self, turn):
            raise asyncio.CancelledError

    assert await (await world.run(using=[Quits])).endings() == ["error"]


async def test_a_fold_that_raises_is_reported_once(world, model):
    class Brittle(Folded):
        def apply(self, event):
            if isinstance(event.body, TurnStart):
                raise KeyError("turn")

    class Keeps(Plugin):
        state: Brittle

    model.otherwise = "ok"
    session = await world.run(using=[Keeps])
    await session.ask()
    await world.client.recover(session.id)
    await session.ask()
    (text,) = await notices(session, "fold")
    assert "keeps" in text and "KeyError: 'turn'" in text and f"perdure recover {session.id}" in text


@pytest.fixture
async def replaced(world):
    """Agents whose worker lasts for one `async with replaced.worker()`."""
    async with World(world.temporal, world.services, unique("queue"), world.model, world.cwd) as replaced:
        replaced.worker = lambda: worker.running(world.temporal, world.services, task_queue=replaced.queue)
        yield replaced


class Heard(Folded):
    texts: list[str] = []

    def apply(self, event):
        if isinstance(event.body, Noted):
            self.texts.append(event.body.text)


@pytest.mark.parametrize("later", ["old", "new"])
async def test_a_replay_that_gives_other_content_is_reported_and_the_log_prevails(replaced, model, later):
    class Notes(Plugin):
        state: Heard
        word = "old"

        @hook(hooks.CREATED)
        def created(self, source):
            note(self, self.word)

        def report(self):
            return self.state.texts

    model.otherwise = "ok"
    async with replaced.worker():
        session = await replaced.run(using=[Notes])
    Notes.word = later
    async with replaced.worker():
        await session.ask()
        await session.when(lambda status: list(status.plugins.values()) == [["old"]])
        assert len(await notices(session, "replay")) == (later == "new")
        assert await session.endings() == ["completed"] * 2


@pytest.mark.parametrize("begun", ["continued", "resumed"])
async def test_an_agent_in_mid_call_outlives_a_new_state_version(replaced, model, monkeypatch, begun):
    model.add("one", call("alone", gate="upgrade"), "two")
    history = {"idle_seconds": 1} if begun == "continued" else None
    async with replaced.worker():
        session = await replaced.run(using=[Gates], history=history)
        first = (await session.handle.describe()).run_id
        if begun == "resumed":
            await replaced.client.recover(session.id)

        async def has_a_new_run():
            return (await session.handle.describe()).run_id != first

        await eventually(has_a_new_run, "a run that begins from folded state")
        await session.signal("followup", "Go on.")
        await reached(session, "upgrade")
        await session.status()
    monkeypatch.setattr(fold, "STATE_VERSION", 2)
    snapshot = fold.Fold.snapshot
    monkeypatch.setattr(fold.Fold, "snapshot", lambda self: snapshot(self).replace(version=2))
    async with replaced.worker():
        await release(session, "upgrade")
        assert (await session.rest()).last_answer == "two"
        assert (await session.endings(), await codes(session)) == (["completed"] * 2, [None])
        check_log(await session.events())
