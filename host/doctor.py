"""The checks of `perdure doctor`. Each says what it found, and a failed one how to mend it."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path
from typing import Literal

from temporalio.api.enums.v1 import WorkerVersioningMode
from temporalio.service import RPCError

from ..activities.model.trial import try_model
from ..activities.serving import Role
from ..client.connection import Connection, connect, is_local
from ..client.runs import Runs
from ..core import binaries
from ..core.config import Settings, config_path, load_settings
from ..core.drafts import resolve as resolve_preset
from ..core.encryption import KEY_VARIABLE
from ..core.endpoints import choose
from ..core.errors import PerdureError, SetupError
from ..core.options import Options
from ..core.records import Record, digest_of, explain
from ..core.registry import INSTALLED, SERVER_LACKS
from ..core.stacking import with_defaults
from ..core.wire import workspace_queue
from ..plugins.claude_code.activities.project import Project
from ..plugins.claude_code.activities.trust import Review
from ..plugins.sandbox.activities.backends import fix, probe
from ..plugins.sandbox.records import WorkerConfig as SandboxConfig
from ..store import open_store
from .discovery import load_plugins
from .local.stack import StackDown

_REMOTE_REMEDY = "Check TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and the TLS settings."


class Finding(Record):
    check: str
    state: Literal["ok", "failed", "skipped"]
    text: str


class _Skipped(Exception):
    pass


class Doctor:
    """It starts no stack and no agent. The provider gets one request of a few tokens."""

    def __init__(self, role: Role, options: Options) -> None:
        self._role, self._options = role, options
        self._settings: Settings | None = None
        self._connection: Connection | None = None

    async def examine(self) -> AsyncGenerator[Finding]:
        checks: dict[str, Callable[[], Awaitable[str]]] = {
            "config": self._check_config,
            "server": self._check_server,
            "store": self._check_store,
            "workers": self._check_workers,
            "sandbox": self._check_sandbox,
            "project": self._check_project,
            "provider": self._check_provider,
        }
        for name, check in checks.items():
            try:
                yield Finding(check=name, state="ok", text=await check())
            except _Skipped as why:
                yield Finding(check=name, state="skipped", text=str(why))
            except (PerdureError, OSError, RPCError) as error:
                yield Finding(check=name, state="failed", text=explain(error))

    async def _check_config(self) -> str:
        self._settings, registry = load_settings(), load_plugins()
        composition = resolve_preset(self._settings, registry, self._options, []).composition
        if broken := "; ".join(f"{name}: {why}" for name, why in registry.broken.items()):
            raise SetupError(f"plugins that cannot be loaded: {broken}. Mend or uninstall them.")
        source = config_path() if config_path().exists() else "no config file"
        return f"{source}; the preset {composition.preset} has {len(composition.tools)} tools"

    async def _check_server(self) -> str:
        try:
            connection = self._connection = await connect(start=False)
        except StackDown:
            fetch = ", and downloads `temporal` (or run `perdure setup`)"
            down = "the local stack is not running; `perdure up` or any task starts it"
            return down if binaries.installed("temporal") else down + fetch
        except SetupError as error:
            if KEY_VARIABLE in str(error):
                raise
            remedy = "`perdure down` and `perdure up` start it afresh." if is_local() else _REMOTE_REMEDY
            raise SetupError(_advice(error, remedy)) from None
        found = f"{connection.address}, namespace {connection.client.namespace}"
        lacks = [await ask(connection.client) for _, ask in INSTALLED.listeners(SERVER_LACKS)]
        return ". ".join(filter(None, (found, *lacks)))

    async def _check_store(self) -> str:
        try:
            async with await open_store() as store:
                await store.sessions(limit=1)
                await store.put_blobs({digest_of(b""): b""})
        except PerdureError as error:
            remedy = "Check PERDURE_STORE, and that the database is up and has room."
            raise error if isinstance(error, SetupError) else SetupError(_advice(error, remedy)) from None
        if os.environ.get("PERDURE_STORE", "").lower().startswith("postgres"):
            return "PostgreSQL can be read and written"
        alone = "" if is_local() else ". Workers on other machines need PostgreSQL"
        return f"SQLite can be read and written{alone}"

    async def _check_workers(self) -> str:
        if self._connection is None:
            raise _Skipped("there is no server to ask")
        queue, name = self._connection.task_queue, self._options.workspace
        wanted = {queue: "perdure worker"}
        if name:
            wanted[workspace_queue(queue, name)] = f"perdure worker --role workspace --workspace {name}"
        runs = Runs(self._connection.client, None)
        missing = [
            f"none polls {each!r}: start `{wanted[each]}`"
            for each in wanted
            if not await runs.is_polled(each)
        ]
        if missing:
            raise SetupError("; ".join(missing))
        await _check_versions(runs, queue)
        return f"polling {' and '.join(wanted)}"

    async def _check_sandbox(self) -> str:
        if self._role == "agents":
            raise _Skipped("an `agents` worker runs no commands")
        backend = await probe(self._configured().section("sandbox", SandboxConfig).backend)
        better = f". Bubblewrap would give sessions a network of their own. {fix()}"
        return f"{backend.name} confines commands" + (better if backend.name == "landlock" else "")

    async def _check_project(self) -> str:
        """An entry that is not supported stops no other, so only a file that cannot be read fails."""
        if self._role == "agents":
            raise _Skipped("an `agents` worker reads no project")
        review = await Review.of(project := Project(Path.cwd()))
        kinds = ("commands", "agents", "servers", "rules", "hooks")
        counts = ", ".join(f"{kind}: {len(found)}" for kind in kinds if (found := getattr(review, kind)))
        lines = [f"from .claude and .mcp.json, {counts}" if counts else "nothing from .claude or .mcp.json"]
        lines += ["Some of it waits for your acceptance: `perdure trust`."] if review.offer else []
        text = "\n".join([*lines, *project.skipped, *project.unsupported, *project.unread])
        if project.skipped:
            raise SetupError(text)
        return text

    async def _check_provider(self) -> str:
        if self._role == "workspace":
            raise _Skipped("a `workspace` worker calls no model")
        settings, registry = self._configured(), load_plugins()
        config = choose(settings, with_defaults(settings, self._options))
        await try_model(settings, registry, config)
        return f"{config.provider}/{config.model} answers"

    def _configured(self) -> Settings:
        if self._settings is None:
            raise _Skipped("the config must be readable first")
        return self._settings


def _advice(error: Exception, remedy: str) -> str:
    return f"{str(error).rstrip('.?')}. {remedy}"


async def _check_versions(runs: Runs, queue: str) -> None:
    """New agents go to the current version or, while there is none, to workers without a version."""
    found = await runs.describe_queue(queue)
    current = found.versioning_info.current_deployment_version
    versioned = WorkerVersioningMode.WORKER_VERSIONING_MODE_VERSIONED
    polling = [
        (each.deployment_name, each.build_id) if each.worker_versioning_mode == versioned else ("", "")
        for each in (poller.deployment_options for poller in found.pollers)
    ]
    if not polling or (current.deployment_name, current.build_id) in polling:
        return
    deployment, build = max(polling)
    remedy = (
        f"run `temporal worker deployment set-current-version --deployment-name {deployment} "
        f"--build-id {build}`"
        if build
        else f"start `perdure worker --deployment {current.deployment_name} --build-id {current.build_id}`"
    )
    raise SetupError(f"no worker on {queue!r} has the current version, so new agents would wait: {remedy}")
