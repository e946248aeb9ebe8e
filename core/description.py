"""How a plugin tells people what happened."""

from typing import Literal

from .records import Record

Tone = Literal["warning", "error"]


class Description(Record):
    """What every front end shows for an event, as plain text. `Body.describe` returns one.

    So does `headline(report)` in a plugin's `records`, for the chat: `text` goes in its status line, and
    `detail` beside its spinner.
    """

    text: str | None = None
    detail: str | None = None
    """Lines to show below `text`."""
    tone: Tone | None = None
    link: str | None = None
    """An http or https URL in `text`, which a page lets people click."""
    begins: str | None = None
    """Names something that takes time, such as the wait before a retry."""
    ends: str | None = None
    """Ends what began under this name. A page puts `text`, if there is any, in the place of the earlier."""
