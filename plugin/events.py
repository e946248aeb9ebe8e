"""The loop's own events, to match in a `Folded.apply` or an `EVENT` listener."""

from ..core.events import *  # noqa: F403
