"""A step's model request: logging what the model will see, asking it, and retrying."""

from collections.abc import Sequence

from ..core import events as ev
from ..core.errors import Failure, ModelError
from ..core.messages import Message, Source
from ..core.requests import Binding, Header, Reply
from . import hooks
from .agent import Agent
from .changes import changed
from .inbox import UNREAD
from .log import MAX_UNSTORED
from .model import ask_model
from .prompt import Assembly, marked

SYSTEM_PROMPT = "system-prompt"


async def get_reply(agent: Agent, prompt: Assembly, batch: hooks.Enter | None) -> Reply:
    """Log a reply to the open step, or raise. `batch` is None once it is in the log."""
    while True:
        binding = await agent.route.bind()
        if batch:
            _log_system_prompt(agent, prompt.system, binding)
            options = agent.state.options
            await _log_batch(agent, batch.messages)
            if agent.state.options != options:
                binding = await agent.route.bind()
        _log_header(agent, prompt, binding, starts_series=bool(batch and batch.starts_request_series))
        batch = None
        reply = await ask_model(agent.log, agent.activities, agent.scope, summary=binding.config.model)
        failure = _log_reply(agent, reply)
        if failure is None:
            return reply
        agent.scope.check()
        if reply.fatal:
            raise RuntimeError(failure.message)
        state = agent.state
        error = hooks.RequestError(state.turn, state.step, binding.config.provider, failure, binding.retry)
        answer = await agent.hooks.waterfall(hooks.REQUEST_ERROR, error, default=lambda: None)
        agent.scope.check()
        if answer != "retry":
            raise ModelError(failure)
        await agent.continuation.checkpoint()


async def _log_batch(agent: Agent, messages: Sequence[Message]) -> None:
    for number, message in enumerate(messages, 1):
        agent.log.emit(ev.UserMessage.wrap(agent.log.fit(message)))
        if number % MAX_UNSTORED == 0:
            await agent.log.flush()
            if agent.scope.cancelled and changed(UNREAD, agent.state):
                agent.scope.check()
    agent.inbox.discard_claimed()


def _log_system_prompt(agent: Agent, text: str, binding: Binding) -> None:
    state, source = agent.state, marked(SYSTEM_PROMPT, text, kind="loop")
    if state.mark_of(SYSTEM_PROMPT) == source.mark:
        return
    message = agent.log.fit(Message.of(text, role="system", source=source))
    body = ev.SystemMessage(turn=state.turn, step=state.step, message=message)
    if not state.nodes or binding.context.system_prompt_update == "append":
        agent.log.emit(body)
    else:
        first = state.nodes[0].seq
        agent.log.emit(body, replace=ev.Replace(start=first, end=first), cites=(first,))


def _log_header(agent: Agent, prompt: Assembly, binding: Binding, *, starts_series: bool) -> None:
    state, last = agent.state, agent.state.header
    header = Header(
        config=binding.config, adapter_defaults=binding.adapter_defaults or None, tools=prompt.tools or None
    )
    outline, starts_series = agent.route.outline(header), starts_series or state.rewritten
    if last is None:
        reason = "initial"
    elif state.reopened:
        reason = "resume"
    elif last.digest != outline.digest:
        reason = "change"
    else:
        reason = "series" if starts_series else None
    if reason:
        event = agent.log.emit(
            ev.RequestHeader(header=header, reason=reason, starts_series=starts_series or None)
        )
        if last and (news := _tool_news(last.tool_names, outline.tool_names)):
            message = agent.log.fit(Message.of(news, role="developer", source=Source(kind="loop")))
            agent.log.emit(
                ev.DeveloperMessage(turn=state.turn, step=state.step, message=message, header_seq=event.seq)
            )
    if binding.context != state.context:
        agent.log.emit(ev.ContextChanged(**dict(binding.context)))


def _tool_news(before: tuple[str, ...], after: tuple[str, ...]) -> str:
    changes = {
        "Tools added": [name for name in after if name not in before],
        "Tools removed": [name for name in before if name not in after],
    }
    return "\n".join(f"{title}: {', '.join(names)}." for title, names in changes.items() if names)


def _log_reply(agent: Agent, reply: Reply) -> Failure | None:
    """Log one attempt. Returns why it failed, if it did."""
    turn, step, message = agent.state.turn, agent.state.step, reply.message
    interrupted = reply.finish == "aborted" and agent.scope.cancelled and bool(message.content)
    if interrupted or reply.finish not in ("error", "aborted"):
        agent.log.emit(
            ev.AssistantMessage(
                turn=turn,
                step=step,
                message=message,
                stream=reply.stream,
                usage=reply.usage,
                interrupted=interrupted or None,
                dropped_calls=reply.dropped_calls,
                sends=reply.sends,
            )
        )
        return None
    failure = reply.failure or Failure(message="the request was aborted", code="ABORTED")
    agent.log.emit(
        ev.AssistantAttempt(
            turn=turn,
            step=step,
            message_id=message.id,
            stream=reply.stream,
            usage=reply.usage,
            failure=failure,
            sends=reply.sends,
        )
    )
    return failure
