"""The machine and the folder that an agent works in."""

from ...plugin import Finding, Surveyed


class Machine(Finding):
    platform: str = ""
    utc_offset_minutes: int = 0
    repository: str | None = None


class KnownMachine(Surveyed[Machine]):
    plugin = "environment"
    finding: Machine = Machine()
