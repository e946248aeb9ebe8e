"""Tells the model the date, the platform, and whether it works in a git repository."""

from datetime import timedelta, timezone

from temporalio import workflow

from ...plugin import Surveyor, fact
from .records import KnownMachine


class Environment(Surveyor):
    state: KnownMachine

    @fact
    def date(self) -> str:
        """With no time of day, so that it is sent once a day at most."""
        zone = timezone(timedelta(minutes=self.state.finding.utc_offset_minutes))
        return f"Date: {workflow.now().astimezone(zone).date().isoformat()} ({zone})"

    @fact
    def machine(self) -> str | None:
        machine = self.state.finding
        git = f"Git repository: {machine.repository or 'none'}"
        return f"Platform: {machine.platform}\n{git}" if machine.platform else None
