"""Having systemd or launchd start a home's stack. Neither then watches it: that is the keeper's job."""

import os
import plistlib
import pwd
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

import platformdirs

from ...core import binaries
from ...core.errors import SetupError
from ...core.private_files import replace_file
from ...core.records import digest_of, one_line
from .stack import TO_RUN_PYTHON

_UNIT = """\
[Unit]
Description=Perdure's local stack
StartLimitIntervalSec=1h
StartLimitBurst=10

[Service]
Type=exec
Environment={variables}
# Through env, since systemd refuses a program whose path has a quote or a backslash.
ExecStart=/usr/bin/env {command}
RemainAfterExit=yes
Restart=on-failure
RestartSec=15
# One command that runs out of memory must not stop every agent.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Unit(ABC):
    path: Path

    def __init__(self, home: Path) -> None:
        self.home = home
        self.name = f"perdure-{digest_of(os.fsencode(home.resolve()))[:8]}"
        self.command = [sys.executable, "-P", "-m", "perdure", "service", "start"]
        self.variables = {name: os.environ[name] for name in TO_RUN_PYTHON if os.environ.get(name)}
        self.variables["PERDURE_HOME"] = str(home)

    @abstractmethod
    def check(self) -> None:
        """Raises `SetupError` if this system would never run the unit."""

    @abstractmethod
    def install(self) -> str:
        """Returns when it will run, in words."""

    @abstractmethod
    def uninstall(self) -> None:
        """A running stack is left running."""


class SystemdUnit(Unit):
    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self.path = platformdirs.user_config_path() / "systemd" / "user" / f"{self.name}.service"

    def check(self) -> None:
        if problem := _failure_of("systemctl", "--user", "show-environment"):
            raise SetupError(
                f"systemd runs no services for this user ({problem}). Log in as the user, and not through "
                "su. On a system without systemd, have it run `perdure up` at boot."
            )

    def install(self) -> str:
        variables = " ".join(_quoted(f"{name}={value}") for name, value in self.variables.items())
        command = " ".join(_quoted(word.replace("$", "$$")) for word in self.command)
        replace_file(self.path, os.fsencode(_UNIT.format(variables=variables, command=command)))
        # By its path, since the manager may not have this shell's XDG_CONFIG_HOME.
        if problem := _failure_of("systemctl", "--user", "enable", str(self.path)):
            self.path.unlink()
            raise SetupError(f"systemd did not take the service: {problem}")
        user = pwd.getpwuid(os.geteuid()).pw_name
        lingers = Path("/var/lib/systemd/linger", user).exists()
        if lingers or not _failure_of("loginctl", "--no-ask-password", "enable-linger", user):
            return "at boot, and outlasts your logins (lingering is on for your user)"
        return (
            "only when you log in, and stops when you log out. "
            f"To start it at boot, run: sudo loginctl enable-linger {user}"
        )

    def uninstall(self) -> None:
        _failure_of("systemctl", "--user", "disable", self.path.name)
        # Also with no manager to ask, as through su.
        (self.path.parent / "default.target.wants" / self.path.name).unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        _failure_of("systemctl", "--user", "daemon-reload")


class LaunchAgent(Unit):
    """launchd loads every file in its folder at login."""

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{self.name}.plist"

    def check(self) -> None:
        pass

    def install(self) -> str:
        job = {
            "Label": self.name,
            "ProgramArguments": self.command,
            "EnvironmentVariables": self.variables,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 60,
            "AbandonProcessGroup": True,
            "ProcessType": "Interactive",  # Or the agents' commands are throttled.
            "StandardErrorPath": str(self.home / "stack" / "service.log"),
        }
        replace_file(self.path, plistlib.dumps(job))
        return "when you log in"

    def uninstall(self) -> None:
        self.path.unlink(missing_ok=True)
        _failure_of("launchctl", "bootout", f"gui/{os.geteuid()}/{self.name}")


def unit_of(home: Path) -> Unit:
    return LaunchAgent(home) if sys.platform == "darwin" else SystemdUnit(home)


def _quoted(word: str) -> str:
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\x{ord(found[0]):02x}", word).replace("%", "%%")
    return f'"{escaped}"'


def _failure_of(program: str, *arguments: str) -> str | None:
    """Runs it. None if it went well."""
    if (path := binaries.on_path(program)) is None:
        return f"there is no {program}"
    try:
        done = subprocess.run(
            [path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return one_line(done.stderr, 300) or f"{program} failed" if done.returncode else None
