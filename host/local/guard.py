"""Choosing how the server is kept from other users and from web pages, and the command that runs it so."""

import json
import os
import pwd
import random
import subprocess
import sys
from pathlib import Path
from typing import Self

from ...core.errors import SetupError
from ...core.records import Record
from .. import gate
from ..gate.enclosures import EnclosureName
from ..gate.peers import TRUST_VARIABLE
from .ports import Port
from .server import free_port, server_command

BLOCKED_IN_BROWSERS = (1719, 1720, 1723, 3659, 4045, 5060, 5061, 6566, *range(6665, 6670), 6697, 10080)
"""Among the Fetch standard's bad ports, to which no page can send a request."""
_GATE = (sys.executable, "-P", "-m", gate.__name__)
_FIRST_PERSON = 501 if sys.platform == "darwin" else 1000
_NOBODY = (65534, 2**32 - 2)


class Guard(Record):
    enclosure: EnclosureName
    trusting: bool = False
    """The owner lets in every user of the machine."""

    @classmethod
    def choose(cls, *, trusting: bool) -> Self:
        """The best that this system allows. Raises `SetupError` if that would let other people in."""
        for name in ("namespace", "signed"):
            if works(name):
                return cls(enclosure=name, trusting=trusting)
        if not trusting and (others := other_people()):
            raise SetupError(
                "this system cannot close the local Temporal server to its other users "
                f"({', '.join(others[:5])}), who could then run commands as you. Set TEMPORAL_ADDRESS "
                f"to a server that has a login, or {TRUST_VARIABLE}=1 if you trust them all."
            )
        return cls(enclosure="none", trusting=trusting)

    @property
    def checks_users(self) -> bool:
        return self.enclosure != "none" and not self.trusting

    def describe(self) -> str:
        if self.checks_users:
            return "only you"
        if self.trusting:
            return f"every user of this machine, since {TRUST_VARIABLE} is set"
        return (
            "every account on this machine: the system cannot keep them out, and yours is the only person's"
        )

    def command(self, program: str, frontend: Port, ui: Port) -> list[str]:
        """The gate must inherit the ports' sockets, and run in the folder of the database."""
        more: list[str] = []
        match self.enclosure:
            case "namespace":
                port, ui_port = frontend.number, ui.number
            case "signed":
                port, ui_port = free_port(), free_port()
            case "none":
                port, (ui_port, http, metrics) = free_port(), _closed_to_pages(3)
                more = ["--http-port", str(http), "--metrics-port", str(metrics)]
        plan = {"enclosure": self.enclosure, "check_users": self.checks_users}
        plan |= {"frontend": [frontend.listener.fileno(), port], "ui": [ui.listener.fileno(), ui_port]}
        # By its bare name: the server puts the path in a URI, where % ? and # mean something else.
        server = server_command(program, port=port, ui_port=ui_port, database=Path("temporal.db"))
        return [*_GATE, json.dumps(plan), *server, *more, "--disable-config-file"]


def works(enclosure: EnclosureName) -> bool:
    """Tried in a process of its own: Ubuntu lets one enter a namespace, and then do nothing there."""
    return sys.platform == "linux" and not (
        subprocess.run([*_GATE, enclosure], stdin=subprocess.DEVNULL, capture_output=True).returncode
    )


def other_people() -> list[str]:
    """The accounts that someone else can log in to."""
    return sorted({
        account.pw_name
        for account in pwd.getpwall()
        if account.pw_uid >= _FIRST_PERSON
        and account.pw_uid not in (os.geteuid(), *_NOBODY)
        and Path(account.pw_shell).name not in ("false", "nologin")
    })  # fmt: skip


def _closed_to_pages(count: int) -> list[int]:
    free = [port for port in BLOCKED_IN_BROWSERS if free_port(port) == port]
    if len(free) < count:
        raise SetupError(
            "too many local stacks run for this one to be closed to web pages. Stop one with `perdure down`."
        )
    return random.sample(free, count)  # So that stacks which start together seldom want the same.
