"""A terminal's lines as the model may see them: without secrets, or what a person typed."""

import re
from collections.abc import Sequence
from typing import Any

from ....core.masks import Mask
from ....core.secret_values import Secret
from ..typed_secrets import NAME
from .base import Screen

HIDDEN = "[typed by the user]"
_TYPED = re.compile(rf"(\0|\[masked:{NAME}:[0-9a-f]{{6}}\])+")
_SHORTEST_START = 4
"""A shorter start of a secret tells little, and would be found in much else."""


def screen_of(reply: dict[str, Any], mask: Mask) -> Screen:
    typed = Mask(Secret(NAME, line) for line in reply["hidden"])
    lines, top = [*reply["above"], *reply["lines"]], len(reply["above"])
    while len(lines) > top and not lines[-1][0]:
        lines.pop()
    texts = [text for text, _, _ in lines]
    for each in filter(None, (mask, typed) if lines else ()):
        texts = _masked(texts, [full for _, _, full in lines], each)
    texts = [_TYPED.sub(HIDDEN, text) for text in texts]
    new = [index for index, (_, drawn, _) in enumerate(lines) if drawn == reply["inputs"]]
    recent, first = set(new), new[0] if new else len(lines)
    row, column = reply["cursor"]
    return Screen(
        version=reply["version"],
        above=texts[:top],
        lines=texts[top:],
        news="\n".join(texts[at] for at in range(first, len(lines)) if at in recent or not texts[at]),
        new_above=max(top - first, 0),
        cursor=(row + 1, column + 1) if reply["full_screen"] else None,
        prompting=reply["full_screen"] or column > 0,
        quiet=reply["quiet"],
        exit_code=reply["exit_code"],
    )


def _masked(texts: Sequence[str], full: Sequence[bool], mask: Mask) -> list[str]:
    """A program may wrap a value by itself, cut it at the edge, or be in the middle of printing it."""
    masked, start = mask.data("\n".join(texts).encode()).decode(errors="replace").split("\n"), 0
    for end in range(1, len(texts) + 1):
        if full[end - 1] and end < len(texts):
            continue
        if end - start > 1 and (whole := mask.text("".join(texts[start:end]))) != "".join(masked[start:end]):
            masked[start:end] = [*[""] * (end - start - 1), whole]
        start = end
    for index, text in enumerate(masked):
        if full[index] or index == len(masked) - 1:
            data = text.encode()
            if begun := mask.unfinished(data, least=_SHORTEST_START):
                masked[index] = data[:-begun].decode(errors="ignore") + "…"
    return masked
