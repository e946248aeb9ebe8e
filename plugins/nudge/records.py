"""The event of a nudge."""

from typing import Literal

from ...plugin import Body

Cause = Literal["empty", "printed"]


class Nudged(Body, type="nudge/sent"):
    cause: Cause
