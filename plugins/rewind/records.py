"""The event and the effect of rewinding a conversation."""

from ...plugin import Body, Effect, Nothing


class Rewound(Body, type="rewind/done"):
    """The next event takes a message, and all that follows it, off the surface."""

    to: int
    """The seq of that message."""
    dropped: tuple[int, ...]
    """The surface's nodes that go."""


FORGET_FILES = Effect("forget_seen_files", Nothing, Nothing)
