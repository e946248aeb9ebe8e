"""Plan mode's state, which the plan plugin writes and the sandbox enforces."""

from typing import Any

from ...plugin import Body, Description, Event, Folded


class PlanMode(Body, type="plan/mode", essential=True):
    active: bool


class PlanSwitch(Body, type="plan/switch"):
    """A switch asked for in the middle of a step. It takes effect before the next one."""

    active: bool


class PlanState(Folded):
    active: bool = False
    wanted: bool = False
    """What `active` will be at the next step."""
    used: bool = False

    def apply(self, event: Event) -> None:
        match event.body:
            case PlanMode(active=active):
                self.active = self.wanted = active
                self.used = True
            case PlanSwitch(active=active):
                self.wanted = active


def headline(report: dict[str, Any]) -> Description | None:
    return Description(text="plan mode") if report["active"] else None
