"""The routes that review an agent's changes to files, and take them back."""

from starlette.routing import Route

from ...core.records import Typed
from ..agents import AgentClient
from .routing import calling, route
from .shapes import Seq


class Selection(Typed):
    to: Seq | None = None
    turn: Seq | None = None
    paths: tuple[str, ...] = ()


class Undoing(Selection):
    only: tuple[str, ...] = ()
    uncertain: bool = False
    expect: str | None = None


def routes(agents: AgentClient) -> list[Route]:
    return [
        route("POST", "/sessions/{id}/changes", calling(agents.changes, Selection)),
        route("POST", "/sessions/{id}/undo", calling(agents.undo, Undoing)),
        route("POST", "/sessions/{id}/redo", calling(agents.redo)),
    ]
