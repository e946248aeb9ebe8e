"""What can go wrong between a client and an agent."""

from ..core.errors import PerdureError, SetupError, UnknownSession


class Unreachable(SetupError):
    code = "UNREACHABLE"


class AgentStuck(PerdureError):
    """The run cannot replay its history. `AgentClient.recover` goes on from the log."""

    code = "STUCK"


class NotAnswered(PerdureError):
    """A message or command came to nothing.

    The code says why: `REJECTED`, `DISCARDED`, `PARKED`, `DUPLICATE` or `RUN_ENDED`.
    """


def unknown_session(id: str) -> UnknownSession:
    return UnknownSession(f"there is no session {id!r}; `perdure ls` lists them")
