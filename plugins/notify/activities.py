"""Delivers notifications. A URL may be a secret, so no problem that is logged quotes one."""

import asyncio
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress

import httpx

from ...plugin import Context, Draft, SetupError, for_commands, http, implements, on_compose
from .records import NOTIFY, Config, Delivery, Notification, WorkerConfig

ATTEMPTS = 3


@on_compose
def only_where_configured(draft: Draft) -> None:
    config = draft.settings.section(draft.slot.plugin, WorkerConfig)
    if not (config.command or config.webhook):
        draft.omit("[worker.notify] has no command or webhook")
    elif draft.depth:
        draft.omit("a subagent reports to its parent")
    elif not draft.config(Config).on:
        draft.chosen = Config(on=config.on)


@implements(NOTIFY)
async def notify(ctx: Context, notification: Notification) -> Delivery:
    settings, data = ctx.services.settings, notification.to_json()
    config = settings.section(ctx.entry.plugin, WorkerConfig)
    environment = for_commands(os.environ, settings)
    problems = await asyncio.gather(
        *([_run(config.command, data, environment, config.timeout_seconds)] if config.command else []),
        *([_post(config.webhook, data, config)] if config.webhook else []),
    )
    return Delivery(problems=tuple(filter(None, problems)))


async def _run(
    command: Sequence[str], data: bytes, environment: dict[str, str], seconds: float
) -> str | None:
    try:
        # A file, because uvloop's pipes are sockets, which a script cannot open as /dev/stdin.
        with tempfile.TemporaryFile() as input:
            input.write(data + b"\n")
            input.seek(0)
            process = await asyncio.create_subprocess_exec(
                os.path.expanduser(command[0]),  # noqa: PTH111 - never raises
                *command[1:],
                stdin=input,
                stdout=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
    except OSError as error:
        return f"could not run {command[0]}: {error.strerror}"
    try:
        await asyncio.wait_for(process.wait(), seconds)
    except TimeoutError:
        return f"{command[0]} was stopped after {seconds:g} s"
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return f"{command[0]} exited with {process.returncode}" if process.returncode else None


async def _post(url: str, data: bytes, config: WorkerConfig) -> str | None:
    headers, problem = {"Content-Type": "application/json", **config.headers}, "did not answer in time"
    with suppress(TimeoutError):
        async with asyncio.timeout(config.timeout_seconds), http.client(timeout=None) as client:
            for attempt in range(ATTEMPTS):
                await asyncio.sleep(attempt * 0.5)
                try:
                    async with client.stream("POST", url, content=data, headers=headers) as response:
                        if response.is_success:
                            return None
                        problem = f"answered {response.status_code}"
                        if not response.is_server_error:
                            break
                except SetupError as error:
                    return f"the webhook could not be reached: {error}"
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    problem = f"could not be reached ({type(error).__name__})"
    return f"the webhook {problem}"
