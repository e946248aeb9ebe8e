"""The routes that review an agent's changes to files, and take them back."""

from starlette.routing import Route

from ..agents import AgentClient
from . import shapes
from .routing import calling, route


def routes(agents: AgentClient) -> list[Route]:
    return [
        route("POST", "/sessions/{id}/changes", calling(agents.changes, shapes.Selection)),
        route("POST", "/sessions/{id}/undo", calling(agents.undo, shapes.Selection)),
        route("POST", "/sessions/{id}/redo", calling(agents.redo)),
    ]
