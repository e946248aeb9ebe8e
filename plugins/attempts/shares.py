"""How attempts divide a session's budget."""

from ...plugin import Adjustable, Fold, PerdureError, ToolError
from ..budget.records import BUDGET, remaining
from .records import Ending


def share_of(fold: Fold, count: int) -> Adjustable:
    """An equal part of what is left. The attempts work at the same time, so each gets all of the time."""
    left = remaining(fold)
    for name, amount in (("steps", left.max_steps), ("tokens", left.max_tokens)):
        if amount and amount < count:
            raise PerdureError(f"the budget has too few {name} left for {count} attempts", code=BUDGET)
    return Adjustable(
        max_steps=left.max_steps and left.max_steps // count,
        max_tokens=left.max_tokens and left.max_tokens // count,
        max_cost=left.max_cost and left.max_cost / count,
        timeout=left.timeout,
    )


def left_for(fold: Fold, winner: Ending) -> Adjustable:
    """What all the attempts have left over. The winner's own budget counts what it has spent."""
    try:
        left = remaining(fold)
    except ToolError:
        return Adjustable()
    return Adjustable(
        max_steps=left.max_steps and left.max_steps + winner.steps,
        max_tokens=left.max_tokens and left.max_tokens + winner.usage.total_tokens,
        max_cost=left.max_cost and left.max_cost + (winner.cost or 0),
    )
