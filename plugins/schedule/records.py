"""Schedules, their events, and the times that they are due at."""

from datetime import UTC, datetime

from ...plugin import Body, Effect, Event, Folded, Nothing, Record
from ...plugin.events import EndSeed


class Schedule(Record):
    id: str
    prompt: str
    due: int
    """Milliseconds since the epoch."""
    every_seconds: int | None = None

    def after(self, now: int) -> "Schedule | None":
        """The next run on the grid that its creation set. Runs that were missed are skipped."""
        if self.every_seconds is None:
            return None
        period = self.every_seconds * 1000
        return self.replace(due=self.due + ((now - self.due) // period + 1) * period)


class ScheduleCreated(Body, type="schedule/create"):
    schedule: Schedule


class ScheduleFired(Body, type="schedule/fire"):
    id: str


class ScheduleDeleted(Body, type="schedule/delete"):
    id: str


class ScheduleState(Folded):
    schedules: dict[str, Schedule] = {}
    created: int = 0

    @property
    def next(self) -> Schedule | None:
        return min(self.schedules.values(), key=lambda schedule: schedule.due, default=None)

    def apply(self, event: Event) -> None:
        match event.body:
            case ScheduleCreated(schedule=schedule):
                self.schedules[schedule.id] = schedule
                self.created += 1
            case ScheduleFired(id=id) if again := self.schedules[id].after(event.time):
                self.schedules[id] = again
            case ScheduleFired(id=id) | ScheduleDeleted(id=id):
                del self.schedules[id]
            case EndSeed(inherited=True):
                self.schedules = {}


class Written(Record):
    text: str


class Instant(Record):
    ms: int


RESOLVE_TIME = Effect("resolve_time", Written, Instant, place="agent")


class Reboot(Record):
    stops_agents: bool


CHECK_REBOOT = Effect("check_reboot", Nothing, Reboot, place="agent")


def show_time(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
