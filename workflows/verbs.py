"""The signals that every agent takes, and what each does."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from temporalio import workflow

from ..core import wire
from ..core.activity_types import Signal
from ..core.errors import PerdureError
from ..core.events import Answer, SessionConfigured, Target
from ..core.options import Adjustable
from .agent import Agent
from .signals import reader_of


def take_signals(agent: Agent, earlier: Iterable[Signal]) -> None:
    for name, (kind, handler) in VERBS.items():
        agent.signals.on(name, kind, partial(handler, agent))
    agent.signals.open(agent.log, agent.driver, earlier)


def _verb(target: Target, *, wakeup: bool) -> Callable[[Agent, wire.Prompt], object]:
    return lambda agent, prompt: agent.send(prompt.to_message(), target, wakeup=wakeup)


def _send(agent: Agent, send: wire.Send) -> None:
    agent.send(send.message.to_message(), send.target, wakeup=send.wakeup)


def _replace(agent: Agent, change: wire.ReplaceQueued) -> None:
    _require_queued(agent, change.id)
    if change.message:
        agent.inbox.replace(change.id, change.message.to_message())
    if change.target:
        agent.inbox.move((change.message and change.message.id) or change.id, change.target)
        agent.driver.wake()


def _remove(agent: Agent, queued: wire.RemoveQueued) -> None:
    _require_queued(agent, queued.id)
    agent.inbox.remove(queued.id)


def _require_queued(agent: Agent, id: str) -> None:
    if not agent.inbox.find(id):
        raise PerdureError(f"the message {id!r} is no longer queued")


def _configure(agent: Agent, changes: Adjustable) -> None:
    if agent.state.options.would_lose_endpoint(changes) and workflow.patched("keep-endpoint"):
        changes = changes.replace(base_url=agent.state.options.base_url)
    if (options := agent.state.options.adjusted(changes)) != agent.state.options:
        agent.log.emit(SessionConfigured(options=options))


def _relocate(agent: Agent, place: wire.Relocate) -> None:
    agent.commands.run(wire.Command(name="relocate", args=place.cwd))


VERBS: dict[str, tuple[Any, Callable[[Agent, Any], object]]] = {
    "followup": (wire.PromptLike, _verb("next-turn", wakeup=True)),
    "steer": (wire.PromptLike, _verb("next-step", wakeup=True)),
    "inject": (wire.PromptLike, _verb("next-step", wakeup=False)),
    "send": (wire.Send, _send),
    "cancel": (wire.CancelLike | None, lambda agent, request: agent.driver.cancel(request or wire.Cancel())),
    "replace": (wire.ReplaceQueued, _replace),
    "remove": (wire.RemoveLike, _remove),
    "answer": (Answer | str, lambda agent, answer: agent.questions.answer(answer)),
    "command": (wire.CommandLike, lambda agent, command: agent.commands.run(command)),
    "compact": (Any, lambda agent, _: agent.commands.run(wire.Command(name="compact"))),
    "relocate": (wire.RelocateLike, _relocate),
    "configure": (Adjustable, _configure),
    "close": (Any, lambda agent, _: agent.driver.dispose()),
}


def prepare_readers() -> None:
    """Build the validators ahead of time, outside any workflow task."""
    for kind, _ in VERBS.values():
        reader_of(kind)
