from datetime import UTC, datetime, timedelta

import pytest

from perdure.core import paths
from perdure.core.errors import ToolError
from perdure.plugins.schedule.activities import read_time
from perdure.plugins.schedule.records import Schedule, show_time
from perdure.testing import Gate, call, calls, say
from support.waiting import eventually


def create(**when):
    return call("schedule_create", prompt="Check the build.", **when)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2030-01-31T09:00:00+01:00", "2030-01-31T08:00:00Z"),
        (" 2030-01-31 09:00Z\r\n", "2030-01-31T09:00:00Z"),
        ("2030-07-31T09:00[Europe/Paris]", "2030-07-31T07:00:00Z"),
        ("2030-01-31 09:00 America/New_York", "2030-01-31T14:00:00Z"),
        ("2030-10-27T02:30[Europe/Paris]", "2030-10-27T00:30:00Z"),
    ],
)
def test_a_time_is_read_with_its_offset_or_zone(text, utc):
    assert show_time(read_time(text)) == utc


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2030-01-31T09:00", "no offset or time zone"),
        ("tomorrow", "not a date and time"),
        ("2030-01-31T09:00[Mars/Olympus]", "not an IANA time zone"),
        ("2030-03-31T02:30[Europe/Paris]", "skip"),
    ],
)
def test_an_unclear_time_is_refused_with_the_cause(text, cause):
    with pytest.raises(ToolError, match=cause):
        read_time(text)


def test_a_repeating_schedule_keeps_its_grid_and_skips_missed_runs():
    schedule = Schedule(id="s", prompt="p", due=300_000, every_seconds=300)
    assert [schedule.after(now).due for now in (300_000, 599_999, 1_000_000)] == [600_000, 600_000, 1_200_000]


async def test_a_due_prompt_waits_for_the_turn_and_others_stay_through_a_resume_but_not_a_fork(world, model):
    gate, later = Gate(), f"{datetime.now(UTC) + timedelta(days=30):%Y-%m-%d}T12:00"
    bad = [
        create(),
        create(every_seconds=299),
        create(at="2001-01-01T00:00Z"),
        create(at="soon"),
        create(after_seconds=10**12),
    ]
    model.add(calls(create(at=f"{later}[Asia/Tokyo]"), create(after_seconds=1), *bad))
    model.add(say("Set.").after(gate), call("schedule_list"), "Checked.")
    session = await world.start("Go.", using=["schedule"], history={"events": 30})
    await gate.wait()
    due = (await session.until("schedule/create", 2)).body.schedule.due
    await eventually(lambda: datetime.now(UTC).timestamp() > due / 1000 + 1)
    assert await session.events("schedule/fire") == []
    gate.release()
    await session.when(lambda status: status.last_answer == "Checked." and not status.busy)
    *made, listed = await session.results()
    assert [result.error and result.error.code for result in made] == [None, None, *["INVALID_ARGS"] * 5]
    assert listed.message.text == f"schedule-1 [{later[:10]}T03:00:00Z]: Check the build."
    assert model.requests[-1].text.count("<scheduled-prompt>") == 1

    await session.signal("close")
    await session.handle.result()
    fork = world.session(await world.client.fork(session.id))
    assert (await fork.rest()).plugins == {}
    assert (await world.client.command(session.id, "schedules")).text == listed.message.text


async def test_a_repeating_schedule_fires_across_runs_until_it_is_deleted(world, model):
    model.add(create(every_seconds=1), "Set.", "Once.", "Twice.")
    model.add(call("schedule_delete", id="schedule-1"), "Enough.")
    entry = {"plugin": "schedule", "config": {"min_every_seconds": 1}}
    session = await world.start("Go.", using=[entry], history={"events": 30})
    status = await session.when(lambda status: status.last_answer == "Enough." and not status.busy)
    assert status.plugins == {}
    assert len(await session.events("schedule/fire")) == 3
    assert len(await session.histories()) > 1


@pytest.mark.parametrize(("local", "installed", "offers"), [(1, 0, 1), (1, 1, 0), (0, 0, 0)])
async def test_the_first_schedule_on_the_local_stack_offers_the_service(
    world, model, monkeypatch, tmp_path, local, installed, offers
):
    monkeypatch.setattr(paths, "service_file", lambda: tmp_path / "service.json")
    if local:
        monkeypatch.setenv(paths.STACK_WORKER, "1")
    if installed:
        paths.service_file().touch()
    model.add(calls(create(after_seconds=9000), create(after_seconds=9000)), "Set.")
    session = await world.start("Go.", using=["schedule"])
    await session.when(lambda status: status.last_answer == "Set.")
    notices = [event.body.text for event in await session.events("agent/notice")]
    assert ["perdure service install" in text for text in notices] == [True] * offers
    assert len(await session.events("schedule/create")) == 2
