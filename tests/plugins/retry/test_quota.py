import json
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from perdure.activities.model import resets
from perdure.plugins.budget.records import Spending
from perdure.testing import error, raw

NOW = datetime(2026, 3, 30, 22, tzinfo=UTC).timestamp()
HOUR = 3600


def used_up(seconds):
    body = {"error": {"type": "usage_limit_reached", "message": "Used up.", "resets_in_seconds": seconds}}
    return raw(json.dumps(body).encode(), status=429, content_type="application/json")


def retry(on_quota):
    return {"plugin": "retry", "config": {"on_quota": on_quota}}


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"resets_at": NOW + 5, "resets_in_seconds": 7}, 7),
        ({"resets_at": NOW + 5}, 5),
        ({"resets_at": NOW - 5}, 0),
        ({"message": "You will regain access on 2026-04-01 at 00:00 UTC."}, 26 * HOUR),
        ({"metadata": {"headers": {"X-RateLimit-Reset": f"{(NOW + HOUR) * 1000:.0f}"}}}, HOUR),
        ({"message": "on tokens per day (TPD): Limit 5. Please try again in 1h2m3.5s. Need more?"}, 3723.5),
        ({"message": "Please try again in 20ms."}, 0.02),
        (
            {"message": "Please retry in 2.01s", "details": [{"violations": [{"quotaId": "APerMinute"}]}]},
            2.01,
        ),
        ({"message": "You will regain access on 2026-13-45.", "resets_at": "soon", "metadata": 3}, None),
        ({"message": "Your credit balance is too low.", "resets_in_seconds": float("nan")}, None),
    ],
)
def test_each_providers_way_of_naming_the_reset_is_read(monkeypatch, fields, seconds):
    monkeypatch.setattr(resets, "time", type("Clock", (), {"time": lambda: NOW}))
    assert resets.retry_after_ms({}, {"error": fields}) == (seconds and round(seconds * 1000))


def test_a_daily_quota_of_gemini_resets_at_midnight_in_california():
    details = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}]
    before = time.time()
    delay_ms = resets.retry_after_ms({}, [{"error": {"message": "Please retry in 20s", "details": details}}])
    latest = datetime.fromtimestamp(time.time() + delay_ms / 1000, ZoneInfo("America/Los_Angeles"))
    since_midnight = timedelta(hours=latest.hour, minutes=latest.minute, seconds=latest.second)
    assert delay_ms <= 25 * HOUR * 1000 and since_midnight.total_seconds() <= time.time() - before + 1


async def test_an_agreed_sleep_is_a_timer_that_a_message_or_another_model_ends(world, model):
    model.add(used_up(30 * HOUR), error(429, headers={"retry-after": "90000"}), "Back.", used_up(HOUR))
    session = await world.start("Go.", using=["retry", "switch"])
    (question,) = (await session.when(lambda status: status.questions)).questions
    assert "quota is used up until 20" in question.title and "Used up." in question.detail
    await session.signal("answer", "once")
    sleep = await session.until("llm/quota-sleep")
    attempt = await session.until("assistant/attempt")
    assert 30 * HOUR * 1000 <= sleep.body.until - attempt.time <= 30 * HOUR * 1000 + sleep.time - attempt.time
    await session.signal("steer", "I paid.")
    await session.until("llm/quota-sleep", 2)
    assert (model.count, len(await session.events("person/asked"))) == (2, 1)
    await world.client.command(session.id, "model", f"other {model.base_url}")
    await session.until("person/asked", 2)
    await session.signal("answer", "reject")
    assert (await session.rest()).last_reason.failure.code == "QUOTA"
    assert [request["model"] for request in model.requests] == ["scripted", "scripted", "other", "other"]


async def test_a_program_that_asks_gets_the_failure_unless_somebody_attends(world, model):
    model.add(used_up(HOUR), used_up(1), "Back.")
    session = await world.start(using=["retry"])
    assert (await world.client.ask(session.id, "Go.")).reason.failure.code == "QUOTA"
    assert (await world.client.ask(session.id, "Again.", attended=True)).answer == "Back."


async def test_with_no_answer_the_agent_goes_on_at_the_reset(world, model):
    model.add(used_up(1), "Back.")
    status = await (await world.start("Go.", using=["retry"])).rest()
    assert (status.last_answer, status.questions) == ("Back.", ())


async def test_an_unattended_agent_sleeps_if_told_to_and_that_is_not_work(world, model):
    model.add(used_up(1), used_up(0))
    session = await world.start("Go.", using=[retry("sleep")], approvals="never")
    again = await session.until("llm/quota-sleep", 2)
    assert again.body.until - again.time == 60_000
    await session.signal("cancel")
    await session.rest()
    assert (await session.endings(), await session.events("person/asked"), model.count) == (
        ["aborted"],
        [],
        2,
    )
    clock, worked = Spending(), []
    for event in await session.events():
        clock.apply(event)
        worked += [clock.worked_ms] * event.type.startswith("llm/quota")
    assert worked[0] == worked[1] < worked[2]


@pytest.mark.parametrize(
    ("on_quota", "input", "reply", "advised"),
    [
        ("ask", {"approvals": "never"}, used_up(HOUR), True),
        ("ask", {"once": True}, used_up(HOUR), True),
        ("stop", {}, used_up(HOUR), False),
        ("sleep", {}, error(402, "Insufficient credits"), False),
    ],
    ids=["nobody to ask", "once", "stop", "no reset"],
)
async def test_otherwise_the_turn_fails(world, model, on_quota, input, reply, advised):
    model.add(reply)
    session = await world.start("Go.", using=[retry(on_quota)], **input)
    assert (await session.until("turn/end")).body.reason.failure.code == "QUOTA"
    assert ('on_quota = "sleep"' in await session.notices()) == advised
