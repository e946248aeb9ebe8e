import json

from perdure.testing import call, error

OUTSIDE = "danger-full-access"


def bash(command, grant=None):
    more = {"sandbox_permissions": grant, "justification": "It must."} if grant else {}
    return call("bash", command=command, **more)


async def question(session, number=1):
    return (await session.until("person/asked", number)).body


async def test_a_command_and_a_webhook_are_told_and_their_failure_does_no_harm(
    world, model, sites, monkeypatch
):
    assert "notify" not in (await (await world.start()).until("session/opened")).model_dump_json()
    site, told, answer = sites(), world.cwd.parent / "told", "Done; $(touch x) 'é'"
    config = {"command": ["sh", "-c", 'cat >>"$0"; exit 7', str(told)], "webhook": f"{site.url}?secret"}
    monkeypatch.setitem(world.services.settings.worker, "notify", config)
    model.add(bash("true", OUTSIDE), answer, error(401))
    session = await world.start("Go.")
    await session.until("agent/notice")
    await session.signal("answer", "once")
    assert (await session.rest()).last_answer == answer
    await session.ask()

    waiting, finished, failed = sent = [json.loads(line) for line in told.read_text().splitlines()]
    assert sent == site.posts
    assert (waiting["event"], waiting["question"]["detail"]) == ("waiting", "true")
    assert finished["text"] == f"{session.id} finished: {answer}"
    assert (failed["event"], failed["code"]) == ("failed", "AUTH")
    notices = [event.body.text for event in await session.events("agent/notice")]
    assert notices == ["A notification was not delivered: sh exited with 7"] * 3
