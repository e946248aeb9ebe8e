"""Heartbeats are slow, apart from the moment at which a cancel is on its way."""

import asyncio
import dataclasses

from temporalio.testing import ActivityEnvironment

from perdure.activities import heartbeat
from perdure.core.hurrying import hurry
from perdure.testing import call
from perdure.workflows import activities
from support.waiting import eventually


async def test_a_cancel_reaches_a_command_whose_next_heartbeat_is_an_hour_away(world, model, monkeypatch):
    monkeypatch.setattr(heartbeat, "heartbeat_seconds", lambda: 3600)
    monkeypatch.setattr(heartbeat, "FIRST_SECONDS", 3600)
    monkeypatch.setattr(heartbeat, "HURRY_SECONDS", 60)
    monkeypatch.setattr(activities, "_HEARTBEAT_TIMEOUT", activities._FOREVER)
    model.add(call("bash", command="touch on; sleep 300"))
    session = await world.start("go", using=["local", "shell"])
    await eventually((world.cwd / "on").exists, "the command to start")
    await session.signal("cancel")
    await session.rest()
    assert [event.body.error.code for event in await session.events("tool/result")] == ["ABORTED"]


async def test_only_the_activities_of_the_cancelled_workflow_hurry(monkeypatch):
    monkeypatch.setattr(heartbeat, "FIRST_SECONDS", 3600)
    beats, begun = [], []

    async def beating():
        async with heartbeat.heartbeating():
            begun.append(1)
            await eventually(lambda: len(beats) >= 3, "quick heartbeats")

    def run(id):
        environment = ActivityEnvironment()
        environment.info = dataclasses.replace(environment.info, workflow_id=id)
        environment.on_heartbeat = lambda: beats.append(id)
        return asyncio.ensure_future(environment.run(beating))

    running = [run("cancelled"), run("other")]
    await eventually(lambda: len(begun) == 2, "both to begin")
    hurry("cancelled")
    await asyncio.gather(*running)
    assert set(beats) == {"cancelled"}
