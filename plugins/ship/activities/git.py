"""Git on the worker, outside the sandbox, with nobody's own config and no hook."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ....plugin import GitFailed, git_binary, one_line

QUIET_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.alternateRefsCommand": "true",
    "core.quotePath": "false",
    "credential.helper": "",
    "gc.autoDetach": "false",
    "protocol.version": "2",
}
_FIXED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "file",
    "LC_ALL": "C",
}


@dataclass(frozen=True)
class Git:
    folder: Path
    agent_writes: Path
    """The program itself must not come from here."""

    async def run(
        self,
        *arguments: str,
        settings: Mapping[str, str] | None = None,
        variables: Mapping[str, str] | None = None,
        into: IO[bytes] | None = None,
        worst: int = 0,
    ) -> tuple[int, str]:
        """The exit code and the output. Codes up to `worst` are answers, and not failures."""
        given = {**_SETTINGS, **(settings or {})}
        env = {"PATH": os.defpath, **_FIXED, **(variables or {}), "GIT_CONFIG_COUNT": str(len(given))}
        for index, (key, value) in enumerate(given.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        pipe, binary = asyncio.subprocess.PIPE, git_binary(self.agent_writes)
        try:
            process = await asyncio.create_subprocess_exec(
                binary,
                *arguments,
                cwd=self.folder,
                env=env,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=into or pipe,
                stderr=pipe,
            )
        except OSError as error:
            raise GitFailed(f"git cannot run in {self.folder}: {error.strerror}") from None
        try:
            output, errors = await process.communicate()
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.terminate()  # Unlike a kill, this lets it remove its locks.
            raise
        if process.returncode is None or not 0 <= process.returncode <= worst:
            raise GitFailed(f"git {arguments[0]}: {one_line(errors.decode(errors='replace'), 400)}")
        return process.returncode, os.fsdecode(output or b"").removesuffix("\n")

    async def text(self, *arguments: str, worst: int = 0) -> str:
        return (await self.run(*arguments, worst=worst))[1]

    async def holds(self, *arguments: str) -> bool:
        return (await self.run(*arguments, worst=1))[0] == 0
