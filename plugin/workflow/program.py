"""The workflow's side of a running program: it steps it, and logs the calls that it makes."""

from ...core.activity_types import Effect
from ...core.messages import Message, Text, ToolCall
from ...core.stepping import (
    Advance,
    Advanced,
    Dispatched,
    DispatchEnded,
    Position,
    ProgramPaused,
    Programs,
    ProgramSource,
)
from ...core.tools import ToolOutput
from ...workflows.call import Call
from ...workflows.plugin import Plugin


class Program:
    """All that it knows is in folded state, so the next run can make another and go on."""

    def __init__(
        self,
        plugin: Plugin,
        programs: Programs,
        effect: Effect[Advance, Advanced],
        call: Call,
        source: ProgramSource,
    ) -> None:
        self.call = call
        self._plugin = plugin
        self._programs = programs
        self._effect = effect
        self._source = source
        self._log = plugin.agent.log

    @property
    def position(self) -> Position:
        return self._programs.positions.get(self.call.key) or Position()

    async def advance(self, room: int) -> Advanced:
        """Run it on to its next wait, and get up to `room` calls to dispatch. Raises `Cancelled`."""
        call = self.call
        start = self.position.state or self._source
        request = Advance(parent=call.key, start=start, room=room, keep_value=call.parent is not None)
        step = await self._plugin.run(self._effect, request, scope=call.scope, summary=call.summary)
        if step.paused:
            self._log.emit(ProgramPaused(parent=call.key, tool=call.name, state=step.paused))
        return step

    def log_start(self, block: ToolCall) -> None:
        self._log.emit(
            Dispatched(
                parent=self.call.key,
                call_id=block.id,
                name=block.name,
                arguments=block.arguments,
                blob=block.blob,
            )
        )

    def log_result(self, block: ToolCall, output: ToolOutput, held_ms: int | None = None) -> None:
        if output.error:
            output = output.replace(value=None, value_blob=None)
        has_value = output.value is not None or output.value_blob is not None
        content = tuple(part for part in output.content if not (has_value and isinstance(part, Text)))
        self._log.emit(
            DispatchEnded(
                parent=self.call.key,
                call_id=block.id,
                name=block.name,
                held_ms=held_ms,
                **dict(output.replace(content=self._log.fit(Message(content=content)).content)),
            )
        )
