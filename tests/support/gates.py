"""A plugin with which a test holds an agent at a chosen point, and sees in the log how far it got."""

from temporalio import workflow

from perdure.core.events import Body
from perdure.core.extension import tool
from perdure.core.messages import Message
from perdure.core.tools import ToolOutput
from perdure.workflows.call import Call
from perdure.workflows.plugin import Plugin, signal
from support.waiting import eventually


class Noted(Body, type="test/noted"):
    text: str


def note(plugin, text):
    plugin.agent.log.emit(Noted(text=text))


async def pause(plugin, gate):
    """Wait until the test opens the gate, whether or not the turn is cancelled."""
    gates = plugin.agent.plugin(Gates)
    note(plugin, f"at {gate}")
    await workflow.wait_condition(lambda: gate in gates.opened)


class Gates(Plugin):
    def start(self):
        self.opened = set()

    @signal("open", str)
    def open(self, gate):
        self.opened.add(gate)

    @tool(parallel=True)
    async def shared(self, gate: str) -> str:
        """Waits at a gate, beside others."""
        await pause(self, gate)
        note(self, f"past {gate}")
        return gate

    @tool
    async def alone(self, gate: str) -> str:
        """Waits at a gate, by itself."""
        return await self.shared(gate)

    @tool
    async def echo(self, call: Call, text: str = "", context: str = "", conclude: bool = False) -> ToolOutput:
        """Returns at once."""
        note(self, f"echo {text}")
        contexts = (Message.of(context),) if context else None
        return ToolOutput.of(text).replace(additional_contexts=contexts, concludes_turn=conclude)


async def notes(session):
    return [event.data["text"] for event in await session.events("test/noted")]


async def reached(session, *gates):
    async def check():
        return {f"at {gate}" for gate in gates} <= set(await notes(session))

    await eventually(check, f"the agent to reach {gates}")


async def release(session, *gates):
    """Open gates in order. Signals sent back to back can share a workflow task, in which calls wake in the
    order that they began to wait. A query is answered only after the task of the signal before it."""
    for gate in gates:
        await session.signal("open", gate)
        await session.status()


async def reasons(session):
    return [event.data["reason"] for event in await session.events("turn/end")]


async def codes(session):
    return [result.error and result.error.code for result in await session.results()]
