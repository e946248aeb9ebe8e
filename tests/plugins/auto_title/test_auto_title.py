import pytest

from perdure.core.requests import Price
from perdure.plugins.auto_title.records import is_private, title_in
from perdure.testing import Gate, error, hold, say

USING = ["budget", "title", {"plugin": "auto_title", "config": {"local": True}}]


def is_for_a_title(request):
    return "Write a title" in request.text


def answering(title, otherwise="Done."):
    return lambda request: title if is_for_a_title(request) else otherwise


@pytest.mark.parametrize(
    ("reply", "title"),
    [
        ('**Title:** "Fix the `cart` total."\n\nIt says what is asked.', "Fix the cart total"),
        ("<think>Hm.\n</think>\n# Café \t menu\x1b\u202e\r\n", "Café menu"),
        ("Here is a title:\n“Rename user's field”", "Rename user's field"),
        ("x" * 200, "x" * 79 + "…"),
        ("Sure, I can help with that, but first I would need to see the file that you mean to change.", None),
        ("```python\nprint(1)\n```", None),
        (' "" ', None),
        ("", None),
    ],
)
def test_a_reply_is_cleaned_to_one_line(reply, title):
    assert title_in(reply) == title


def test_which_addresses_are_private():
    private = ["localhost:1", "127.0.0.1", "[::1]:80", "192.168.1.4", "100.64.0.9", "gpu", "gpu.Local."]
    hosts = [*private, "api.example.com", "local.example.com"]
    assert [host for host in hosts if is_private(f"http://{host}/v1")] == private


async def test_one_small_request_titles_the_session_and_counts_toward_its_budget(world, model):
    def reply(request):
        if not is_for_a_title(request):
            return say("Done.", usage=(1000, 5))
        title = say("Mend the cart", usage=(500, 4))
        return error(400, "no such option") if "reasoning_effort" in request.body else title

    model.otherwise = reply
    with world.provider(price=Price(input=1e6, output=1e6)) as route:
        session = await world.run("The cart {{adds}} up wrong. " * 500, using=["todo", *USING], **route)
        await session.until("session/title")
        status = await session.ask("More.")
    refused, asked = filter(is_for_a_title, model.requests)
    assert (refused["max_tokens"], refused["reasoning_effort"]) == (64, "none")
    assert (len(asked.messages), asked.tools) == (1, []) and asked.size < 3000
    assert (status.title, status.usage.total_tokens, status.cost) == ("Mend the cart", 2514, 2514)


async def test_a_slow_title_holds_up_nothing_and_a_rename_wins(world, model):
    model.otherwise = answering(say("The model's", usage=(9, 2)).after(gate := Gate()))
    session = await world.run("Go.", using=USING)
    await gate.wait()
    await world.client.command(session.id, "rename", "Mine")
    gate.release()
    await session.until("usage/added")
    assert (await session.status()).title == "Mine"

    never = Gate()
    model.otherwise = answering(hold(never), say("Done.").after(reply := Gate()))
    once = await world.start("Just once.", using=USING, once=True)
    await never.wait()
    reply.release()
    assert (await once.handle.result())["answer"] == "Done."
    assert (await once.types())[-1] == "session/closed"


async def test_a_failure_fails_no_turn_and_only_a_first_turn_without_a_reply_asks_again(world, model):
    model.otherwise = error(401, "wrong key")
    session = await world.run("Go on then.", using=USING)
    await session.until("request/side")
    model.otherwise = answering(error(500, "down"))
    await session.ask("Again.")
    await session.until("request/side", 2)
    assert (await session.ask("More.")).title == "Go on then."
    assert await session.endings() == ["error", "completed", "completed"]
    assert sum(map(is_for_a_title, model.requests)) == 2


async def test_a_local_model_is_not_asked(world, model):
    model.add("One.", "Two.")
    with world.provider() as route:
        sessions = [await world.run(using=["auto_title"], **input) for input in ({}, route)]
    for session in sessions:
        [history] = await session.histories()
        assert history.to_json().count('"name": "call_model"') == 1
