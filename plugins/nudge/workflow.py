"""Asks once more when a turn would end on a reply that is no answer: nothing, or a tool call as text."""

from typing import Literal

from ...plugin import Failure, Folded, ModelError, Plugin, hook, hooks
from ...plugin import events as ev
from .printed_calls import is_printed_call
from .records import Cause, Nudged

STILL_PRINTED = Failure(
    message="The model wrote a tool call as text twice, so nothing ran. Check that the server reads this "
    "model's calls (--jinja for llama.cpp, --tool-call-parser for vLLM), or choose another model.",
    code="TOOL_CALL_AS_TEXT",
)


class Replies(Folded):
    last: Literal["empty", "text"] | None = None
    """What the last reply was, if it came whole and called no tool."""
    asked_to_continue: bool = False
    """In this turn."""
    corrected: bool = False
    """Since the last real call."""

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.TurnStart():
                self.last, self.asked_to_continue, self.corrected = None, False, False
            case ev.AssistantMessage(message=message) if message.tool_calls:
                self.last, self.corrected = None, False
            case ev.AssistantMessage(message=message, stream=cut_off):
                self.last = None if cut_off else "text" if message.text.strip() else "empty"
            case Nudged(cause="empty"):
                self.asked_to_continue = True
            case Nudged():
                self.corrected = True


class Nudge(Plugin):
    state: Replies

    @hook(hooks.TURN_STOPPING)
    async def check_reply(self, _: int) -> None:
        log = self.agent.log
        if self.state.last == "empty" and self.state.asked_to_continue:
            log.emit(ev.Notice(source=self.entry.id, text="The model's last reply was empty."))
        elif self.state.last == "empty":
            self._nudge("empty")
        elif self.state.last == "text" and self._printed():
            log.emit(ev.AnswerSet(content=()))
            if self.state.corrected:
                raise ModelError(STILL_PRINTED)
            self._nudge("printed")

    def _printed(self) -> bool:
        state = self.agent.state
        tools = state.header.tool_names if state.header else ()
        text = "".join(block.text for block in state.answer)
        wants_json = state.options.output_schema is not None
        return bool(tools) and is_printed_call(text, tools, json_is_an_answer=wants_json)

    def _nudge(self, cause: Cause) -> None:
        self.agent.log.emit(Nudged(cause=cause))
        self.agent.inject(self.message(self.text(cause)))
