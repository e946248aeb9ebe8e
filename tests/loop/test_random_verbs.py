"""Random verbs and cancels among tools of random length, with frequent continue-as-new."""

import asyncio
import random
from collections import Counter

import pytest

from perdure.core.extension import tool
from perdure.testing import ScriptedModel, call, calls, error, say
from support.invariants import check_log, fates


@tool(parallel=True, read_only=True)
async def look(ms: int) -> str:
    """Takes a while, beside others."""
    await asyncio.sleep(ms / 1000)
    return f"looked {ms}"


@tool
async def change(ms: int) -> str:
    """Takes a while, alone."""
    await asyncio.sleep(ms / 1000)
    return f"changed {ms}"


def derived_requests(events):
    """For each attempt, the texts on the surface before it."""
    surface = []
    for event in events:
        if event.type in ("assistant/message", "assistant/attempt"):
            yield event, list(surface)
        if event.message and event.message.content:
            surface.append((event.message.role, event.message.text))


@pytest.mark.parametrize("seed", range(4))
async def test_the_log_stays_consistent_whatever_arrives_and_whenever(world, seed):
    replies, verbs = random.Random(seed), random.Random(-seed - 1)
    requests = []

    def reply(request):
        requests.append([(message["role"], message["content"] or "") for message in request.messages])
        text, roll = f"reply {len(requests) - 1}", replies.random()
        if roll < 0.1:
            return error(replies.choice([400, 503]))
        batch = [
            call(replies.choice(["look", "look", "change"]), ms=replies.randrange(200)) for _ in range(4)
        ]
        scripted = say(text) if roll < 0.55 else calls(*batch[: replies.randint(1, 4)], text=text)
        return scripted.after(replies.random() / 10)

    with ScriptedModel(reply) as model:
        using = ["persona", "retry", "local", look, change]
        session = await world.start(using=using, base_url=model.base_url, history={"events": 60})
        sent = []
        for number in range(40):
            verb = verbs.choices(["followup", "steer", "inject", "cancel", "remove"], [2, 4, 2, 1.5, 1])[0]
            if verb == "cancel":
                await session.signal(verb, {"keep_inbox": verbs.random() < 0.5})
            elif verb == "remove":
                await session.signal(verb, verbs.choice(sent[-3:] or ["none"]))
            else:
                sent.append(f"message {number}")
                for _ in range(verbs.choice([1, 1, 2])):
                    await session.signal(verb, {"id": sent[-1], "text": sent[-1]})
            await asyncio.sleep(verbs.random() / 5)  # The timing is the input here.
        await session.rest()
        assert model.violations == []

    events = await session.events()
    check_log(events)
    counts = fates(events)
    assert counts["inserted"] == Counter(sent) == counts["claimed"] + counts["discarded"] + counts["queued"]
    assert Counter(e.message.text for e in events if e.type == "user/message") <= counts["claimed"]
    derived = list(derived_requests(events))
    assert all(request in [surface for _, surface in derived] for request in requests)
    for event, surface in derived:
        if event.message and not event.data.get("interrupted"):
            assert requests[int(event.message.text.split()[1])] == surface
    assert len(await session.histories()) > 1
