"""One scripted model for a whole tree of agents."""

import re
from collections import defaultdict

from support.waiting import eventually

PLUGINS = ("retry", "subagents")


class Cast:
    """Plays a script for each agent, found by the last `@name` that opens one of its messages.

    A script goes on by the number of replies since that message, so a repeated request gets the same
    reply. After its end the agent says "Noted."
    """

    def __init__(self):
        self.scripts, self.requests = {}, defaultdict(list)

    def __setitem__(self, name, script):
        self.scripts[name] = script

    def __call__(self, request):
        name, replies = None, 0
        for message, text in zip(request.messages, request.texts(), strict=True):
            if message["role"] == "user" and (found := re.match(r"@(\w+)", text)):
                name, replies = found[1], 0
            replies += message["role"] == "assistant"
        self.requests[name].append(request)
        reply = [*self.scripts[name][replies:], "Noted."][0]
        return reply(request) if callable(reply) else reply


async def children(parent, count=1):
    """Its first children, once each has logged its opening."""
    await parent.until("subagent/started", count)
    found = [parent.world.session(event.body.id) for event in await parent.events("subagent/started")]
    for child in found[:count]:
        await eventually(child.events, "a child to open")
    return found[:count]


async def letters(session):
    """What other agents put in its inbox, in order."""
    splices = await session.events("agent/inbox/spliced")
    return [m.text for event in splices for m in event.body.inserted if m.source.kind == "agent"]


async def closed(*sessions):
    for session in sessions:

        async def ended(session=session):
            return (await session.handle.describe()).status.name not in ("RUNNING", "CONTINUED_AS_NEW")

        await eventually(ended, f"{session.id} to close")


def last_id(request):
    return re.findall(r"sub-[0-9a-f]{12}", request.text)[-1]
