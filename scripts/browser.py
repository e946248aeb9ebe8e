"""`make browser`: see that the tests have a Chromium that starts, and install one if they have not."""

import asyncio
import os
import shutil
import subprocess
import sys

from playwright.async_api import Error

from support.browser import chromium

INSTALL_SECONDS = 900


async def problem() -> str | None:
    try:
        async with chromium():
            return None
    except Error as error:
        return error.message


def ways() -> list[list[list[str]]]:
    """Each is some commands. Playwright's download comes first, since it needs no root."""
    playwright = [sys.executable, "-m", "playwright"]
    found = [[[*playwright, "install", "--only-shell", "chromium"]]]
    if shutil.which("apt-get"):
        apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "-qq"]
        found += [
            [[*apt, "update"], [*apt, "install", "-y", "--no-install-recommends", "chromium-headless-shell"]]
        ]
    return found


def succeeds(command: list[str]) -> bool:
    print(f"The tests need a browser: {' '.join(command)}", file=sys.stderr, flush=True)
    try:
        return subprocess.run(command, timeout=INSTALL_SECONDS).returncode == 0
    except (OSError, subprocess.TimeoutExpired) as error:
        print(error, file=sys.stderr)
        return False


def main() -> str | None:
    cause = asyncio.run(problem())
    for commands in ways():
        if cause and all(map(succeeds, commands)):
            cause = asyncio.run(problem())
    return cause and f"{cause}\nNo browser starts. Install Chromium or Google Chrome, so that it is on PATH."


if __name__ == "__main__":
    sys.exit(main())
