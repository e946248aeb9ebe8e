"""Takes the conversation back to before one of the user's messages. The log keeps everything."""

from ...plugin import Nothing, PerdureError, Plugin, command
from ...plugin import events as ev
from ..todo.records import TodoState, TodoWrite
from .records import FORGET_FILES, Rewound

_UNDO_NOTES = "checkpoints"


class Rewind(Plugin):
    @command("rewind")
    async def rewind(self, args: str) -> str:
        """/rewind: go back to one of your messages, with the conversation, the files or both."""
        agent, seqs = self.agent, args.split()
        if not 1 <= len(seqs) <= 2 or not all(seq.isdecimal() for seq in seqs):
            raise PerdureError("give a message's seq, and then that of its shortened copy if it has one")
        if agent.phase != "idle" or any(plugin.busy() for plugin in agent.plugins.values()):
            raise PerdureError("the agent is at work. Wait for it, or cancel it first", code="BUSY")
        await agent.run_maintenance(lambda _: self._rewind(int(seqs[0]), int(seqs[-1])))
        return "Rewound the conversation."

    async def _rewind(self, to: int, first: int) -> None:
        agent, nodes = self.agent, self.agent.state.nodes
        start = next((at for at, node in enumerate(nodes) if (node.seq, node.role) == (first, "user")), None)
        if start is None:
            raise PerdureError(f"event {to} is not a message that the model still sees")
        await self.run(FORGET_FILES, Nothing())
        dropped = tuple(node.seq for node in nodes[start:])
        agent.log.emit(Rewound(to=to, dropped=dropped))
        agent.log.emit(
            ev.UserMessage.wrap(agent.log.fit(self.message(self.text("rewound")))),
            replace=ev.Replace(start=dropped[0], end=dropped[-1]),
            cites=dropped,
        )
        if any(isinstance(state, TodoState) and state.todos for state in agent.log.fold.plugins.values()):
            agent.log.emit(TodoWrite(todos=()))
        for message in agent.state.pending:
            # It would name changes of which the model no longer knows.
            if (message.source.kind, message.source.name) == ("plugin", _UNDO_NOTES):
                agent.inbox.remove(message.id)
