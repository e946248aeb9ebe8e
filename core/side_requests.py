"""The log's record of a request that a plugin made, such as for a summary."""

from .activity_types import Aside
from .errors import Failure
from .events import Body
from .messages import Usage
from .requests import Send


class SideRequest(Body, type="request/side"):
    purpose: str | None = None
    aside: Aside | None = None
    """None if it asked with the whole conversation."""
    sends: tuple[Send, ...]
    usage: Usage | None = None
    """For showing. What counts toward the session's usage is `usage/added`."""
    failure: Failure | None = None
