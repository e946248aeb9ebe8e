"""The `AgentLook` workflow, which runs one effect on a session's stored log and wakes no agent."""

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..core.activity_types import Effect, Look, Looked, RunEffect, pack, unpack
from ..core.records import explain
from ..core.wire import LOOK_TYPE
from .activities import Activities, ActivityFailed

PATIENCE_SECONDS = 30


@workflow.defn(name=LOOK_TYPE, sandboxed=False)
class LookWorkflow:
    @workflow.run
    async def run(self, argument: RawValue) -> RawValue:
        try:
            look = unpack(Look, argument)
            effect = Effect(look.effect, RunEffect, Looked)
            run = Activities().run(effect, look.call, workspace=look.workspace, patience=PATIENCE_SECONDS)
            return pack(await run)
        except ActivityFailed as error:
            raise ApplicationError(str(error), type=error.code, non_retryable=True) from None
        except ValueError as error:
            raise ApplicationError(explain(error), type="BAD_INPUT", non_retryable=True) from None
