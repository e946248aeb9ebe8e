"""The rows around the input: what the agent is doing, what is queued, and the status line."""

import time
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from rich.console import RenderableType
from rich.table import Table

from ...core.wire import Status
from ..cli.describe import describe_cost, describe_count
from ..descriptions import headlines
from .painting import indented, marked, row

_QUEUED_ROWS = 4
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def progress(status: Status, activity: str | None, since: float | None) -> RenderableType:
    facts = [
        activity or "Working",
        _elapsed(time.time() - since) if since else None,
        "Esc stops",
        *(told.detail for told in headlines(status)),
    ]
    return marked(_SPINNER[int(time.time() * 8) % len(_SPINNER)], "cyan", row(_joined(facts), "dim"))


def queue(status: Status, sending: Sequence[str]) -> Iterator[RenderableType]:
    waiting = [
        f"{'steer' if one.target == 'next-step' else 'queued'}: {one.text}"
        for one in status.inbox
        if one.source == "user"
    ] + [f"sending: {text}" for text in sending]
    if len(waiting) > _QUEUED_ROWS:
        yield marked("↳", "dim", row(f"{len(waiting) - _QUEUED_ROWS} more, then", "dim"))
    for text in waiting[-_QUEUED_ROWS:]:
        yield marked("↳", "cyan", row(text, "dim"))
    if waiting and not sending and status.phase in ("idle", "closed"):
        yield indented(row("Paused. /continue or a message sends them, and /unqueue takes one back.", "dim"))
    elif not sending and status.phase == "idle" and status.last_reason and status.last_reason.kind == "error":
        yield indented(row("The last turn failed. /retry tries again.", "dim"))


def status_line(status: Status) -> RenderableType:
    context = f"context {describe_count(status.context_tokens)}"
    if window := status.context_window:
        context += f"/{describe_count(window)} ({status.context_tokens / window:.0%})"
    modes = (told.text for told in headlines(status))
    facts = [status.model, context, describe_cost(status) if status.cost else None, *modes]
    grid = Table.grid(padding=(0, 2), expand=True)
    grid.add_column(no_wrap=True)
    grid.add_column(justify="right", ratio=1, no_wrap=True)
    grid.add_row(row(f"  {_joined(facts)}", "dim"), row(PurePath(status.cwd or "").name, "dim"))
    return grid


def _elapsed(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    return (
        f"{minutes // 60}h {minutes % 60}m" if minutes >= 60 else f"{minutes}m {seconds}s".removeprefix("0m ")
    )


def _joined(facts: Sequence[str | None]) -> str:
    return " · ".join(filter(None, facts))
