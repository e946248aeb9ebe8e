"""A check that runs for a session, and what it finds."""

from pydantic import Field

from ...plugin import Operation, Record

CHECK_SECONDS = 1800
MAX_CHECK_CHARS = 10_000


class Check(Record):
    """A command to run in a session's folder and sandbox. The session is not woken, and may be closed."""

    session: str
    key: str
    """The command runs once for each key. A repeat gets the same result."""
    command: str = Field(min_length=1, max_length=MAX_CHECK_CHARS)
    timeout_seconds: float = Field(default=CHECK_SECONDS, gt=0)


class Checked(Record):
    exit_code: int | None = None
    """None if it did not run to its end. The last line of `output` then says why."""
    output: str = ""
    """With secrets masked. Of a long one, the start and the end."""
    timed_out: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


RUN_CHECK = Operation("run_check", Check, Checked, "workspace")
