"""Prompts that the agent leaves for itself, on durable timers."""

from contextlib import suppress
from typing import Annotated, NoReturn

from pydantic import Field, JsonValue
from temporalio import workflow

from ...plugin import (
    INVALID_ARGS,
    MAX_PENDING_MESSAGES,
    Call,
    Draft,
    Nothing,
    Notice,
    Plugin,
    ToolError,
    ToolOutput,
    Typed,
    command,
    now_ms,
    on_compose,
    one_line,
    tool,
)
from . import records
from .records import Schedule, ScheduleState, show_time

MAX_SECONDS = 10 * 365 * 86_400
PURPOSE = "have a prompt sent to you at a later time, or regularly"
SERVICE_OFFER = (
    "After a reboot, no schedule fires until you run a perdure command. "
    "To have them fire by themselves, run `perdure service install`."
)


class Config(Typed):
    min_every_seconds: int = Field(default=300, gt=0)
    max_schedules: int = Field(default=50, gt=0)


@on_compose
def only_at_the_top(draft: Draft) -> None:
    if draft.depth:
        draft.omit("a subagent has no schedules")


class Schedules(Plugin):
    config: Config
    state: ScheduleState

    @tool(summary="prompt", on_demand=PURPOSE)
    async def schedule_create(
        self,
        call: Call,
        prompt: Annotated[str, Field(pattern=r"\S", max_length=20_000)],
        after_seconds: Annotated[int | None, Field(gt=0)] = None,
        at: Annotated[
            str | None, Field(max_length=100, description="ISO 8601, with an offset or an [IANA/Zone].")
        ] = None,
        every_seconds: Annotated[int | None, Field(gt=0, description="At least 300.")] = None,
    ) -> ToolOutput:
        """Have a prompt sent to you later. Give exactly one of after_seconds, at and every_seconds."""
        if len(self.state.schedules) >= (limit := self.config.max_schedules):
            raise ToolError(f"there are {limit} schedules, which is the limit.", code="TOO_MANY_SCHEDULES")
        due = await self._first_due(call, after_seconds, at, every_seconds)
        if not self.state.created and workflow.patched("offer-service"):
            await self._offer_service(call)
        id = f"schedule-{self.state.created + 1}"
        schedule = Schedule(id=id, prompt=prompt, due=due, every_seconds=every_seconds)
        self.agent.log.emit(records.ScheduleCreated(schedule=schedule))
        caveat = "\nThis run ends when your work does. The prompt then waits until the session is resumed."
        text = f"Created {_line(schedule)}{caveat if self.agent.once else ''}"
        return ToolOutput.of(text, value=schedule.to_data())

    @tool(read_only=True, on_demand=PURPOSE)
    def schedule_list(self) -> ToolOutput:
        """List your schedules."""
        known = self.state.schedules.values()
        return ToolOutput.of(self.describe() or "There are no schedules.", value=[s.to_data() for s in known])

    @tool(on_demand=PURPOSE)
    def schedule_delete(self, id: str) -> str:
        """Delete a schedule."""
        if id not in self.state.schedules:
            known = ", ".join(self.state.schedules) or "none"
            raise ToolError(f"there is no schedule {id!r}. The schedules: {known}.", code="UNKNOWN_SCHEDULE")
        self.agent.log.emit(records.ScheduleDeleted(id=id))
        return f"Deleted {id}."

    @command("schedules")
    def list_or_delete(self, args: str) -> str:
        """/schedules: list the schedules. /schedules delete ID: delete one."""
        match args.casefold().split():
            case []:
                return self.schedule_list().text
            case ["delete", id]:
                return self.schedule_delete(id)
            case _:
                raise ToolError("use /schedules, or /schedules delete ID")

    def start(self) -> None:
        self.agent.spawn(self._keep_time())

    def busy(self) -> bool:
        return (schedule := self.state.next) is not None and schedule.due <= now_ms() and self._deliverable()

    def report(self) -> JsonValue:
        brief = [one.replace(prompt=one_line(one.prompt, 200)) for one in self.state.schedules.values()]
        return {"schedules": [one.to_data() for one in brief]} if brief else None

    def describe(self) -> str:
        return "\n".join(map(_line, self.state.schedules.values()))

    async def _offer_service(self, call: Call) -> None:
        if (await self.run(records.CHECK_REBOOT, Nothing(), scope=call.scope)).stops_agents:
            self.agent.log.emit(Notice(source=self.entry.id, text=SERVICE_OFFER))

    async def _first_due(self, call: Call, after: int | None, at: str | None, every: int | None) -> int:
        if sum(map(bool, (after, at, every))) != 1:
            raise ToolError("give exactly one of after_seconds, at and every_seconds.", code=INVALID_ARGS)
        if every and every < (least := self.config.min_every_seconds):
            raise ToolError(f"every_seconds must be at least {least}.", code=INVALID_ARGS)
        now = now_ms()
        due = now + (after or every or 0) * 1000
        if at:
            due = (await self.run(records.RESOLVE_TIME, records.Written(text=at), scope=call.scope)).ms
        if not now < due <= now + MAX_SECONDS * 1000:
            message = f"the time must be in the next ten years. It is now {show_time(now)}."
            raise ToolError(message, code=INVALID_ARGS)
        return due

    async def _keep_time(self) -> NoReturn:
        """One timer serves all, for whichever schedule is due first."""
        while True:
            schedule = self.state.next
            if schedule is None:
                await workflow.wait_condition(lambda: bool(self.state.schedules))
            elif schedule.due > now_ms():
                await self._sleep_until(schedule)
            elif self._deliverable():
                self._deliver(schedule)
            else:
                await workflow.wait_condition(self._deliverable)

    async def _sleep_until(self, schedule: Schedule) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self.state.next is not schedule,
                timeout=(schedule.due - now_ms()) / 1000,
                timeout_summary=one_line(f"{schedule.id}: {schedule.prompt}", 100),
            )

    def _deliverable(self) -> bool:
        agent = self.agent
        return agent.phase == "idle" and not agent.closing and len(agent.inbox) < MAX_PENDING_MESSAGES

    def _deliver(self, schedule: Schedule) -> None:
        times = {"due": show_time(schedule.due), "now": show_time(now_ms())}
        self.agent.log.emit(records.ScheduleFired(id=schedule.id))
        self.agent.followup(self.message(self.text("due", id=schedule.id, prompt=schedule.prompt, **times)))


def _line(schedule: Schedule) -> str:
    again = f", then every {schedule.every_seconds} s" if schedule.every_seconds else ""
    return f"{schedule.id} [{show_time(schedule.due)}{again}]: {one_line(schedule.prompt, 200)}"
