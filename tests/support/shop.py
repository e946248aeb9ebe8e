"""A Temporal application that knows nothing of Perdure."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError


@dataclass
class Refund:
    order: str
    cents: int


REFUNDED: list[Refund] = []


@activity.defn
async def refund(request: Refund, reason: str = "none") -> dict[str, object]:
    """Refund an order."""
    REFUNDED.append(request)
    if request.cents > 1000:
        raise ApplicationError("that is over the limit")
    return {"refunded": request.cents, "reason": reason}


@workflow.defn
class Ship:
    @workflow.run
    async def run(self, order: str) -> str:
        """Ship an order."""
        await workflow.wait_condition(lambda: order != "stuck")
        return f"shipped {order}"


@workflow.defn
class Support:
    @workflow.run
    async def run(self, input: dict) -> str:
        result = await workflow.execute_child_workflow(
            "Agent", input, id=f"{workflow.info().workflow_id}-agent", task_timeout=timedelta(seconds=5)
        )
        return result["answer"]
