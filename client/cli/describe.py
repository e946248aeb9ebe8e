"""A status as lines for a person."""

import time
from collections.abc import Iterator

from ...core.events import SessionHeader
from ...core.records import one_line
from ...core.wire import Status
from ...plugins.attempts.records import comparison_in
from ..display import describe_end
from ..stages import job_in, wanted_of_user, works_between_turns
from .lines import first_lines


def describe_state(status: Status) -> str:
    reason = status.last_reason
    if wanted_of_user(status):
        return "needs you"
    if status.phase in ("idle", "closed") and (job := job_in(status)):
        return job.stage
    if status.phase in ("idle", "closed") and works_between_turns(status):
        return "running"
    if status.phase in ("idle", "closed") and reason and reason.kind in ("error", "blocked"):
        return "failed" if reason.kind == "error" else "blocked"
    return status.phase


def describe_count(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1000:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def describe_cache(status: Status) -> str:
    """The share of the input that was read from the provider's cache."""
    sent = status.usage.total_tokens - status.usage.output_tokens
    return f"{(status.usage.cache_read_tokens or 0) / max(sent, 1):.0%}"


def describe_cost(status: Status) -> str:
    """Steps whose tokens the provider did not report were not free."""
    cost = status.cost
    if cost is None or (status.steps and not status.usage.total_tokens):
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def describe_spending(status: Status) -> str:
    sent = describe_count(status.usage.total_tokens - status.usage.output_tokens)
    return (
        f"{status.steps:,} {'step' if status.steps == 1 else 'steps'}, "
        f"{sent} tokens in ({describe_cache(status)} cached), "
        f"{describe_count(status.usage.output_tokens)} out, cost {describe_cost(status)}"
    )


def describe_age(milliseconds: int) -> str:
    seconds = max(0, time.time() - milliseconds / 1000)
    size, unit = next(
        pair for pair in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if max(seconds, 1) >= pair[0]
    )
    return f"{seconds // size:.0f}{unit} ago"


def describe_title(header: SessionHeader | None, title: str) -> str:
    """A fork begins with its parent's title."""
    return f"(fork of {header.parent_session}) {title}" if header and header.origin == "fork" else title


def describe_status(status: Status, header: SessionHeader | None = None) -> Iterator[tuple[str, str | None]]:
    """Labelled facts, with None for those that do not apply."""
    place = f", turn {status.turn}, step {status.step}" if status.status == "running" else ""
    window = f" of {status.context_window:,}" if status.context_window else ""
    yield "Session", f"{status.id}  {describe_title(header, status.title)}".strip()
    yield "State", describe_state(status) + place
    yield "Attempts", tried.summary() if (tried := comparison_in(status)) else None
    yield "Stalled", status.stalled
    if job := job_in(status):
        yield "Job", f"{job.line}\n{job.rounds} of {job.max_rounds} rounds, on the branch {job.branch}"
        yield "Pull request", job.pull_url
    yield "Folder", status.cwd
    yield "Workspace", status.workspace
    yield "Model", status.model
    yield "Preset", status.preset
    yield "Context", f"{status.context_tokens:,}{window} tokens"
    yield "Spent", describe_spending(status)
    yield from (("Running", call.summary) for call in status.running_calls)
    yield from (("Queued", f"{one.id}  {one.target}  {one_line(one.text, 70)}") for one in status.inbox)
    unlisted = status.queued - len(status.inbox)
    yield "Queued", f"and {unlisted:,} more" if unlisted > 0 else None
    yield "Last turn", describe_end(status.last_reason) if status.last_reason else None
    yield "Answer", first_lines(status.last_answer)
