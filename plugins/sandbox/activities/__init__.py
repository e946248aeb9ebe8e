"""Confines the workspace. The worker's ceiling is applied here, on every call."""

import asyncio
import json
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from ....plugin import (
    TOOL_BODY,
    WITHHELD,
    WORKSPACE,
    Failure,
    NeedsApproval,
    Nothing,
    SetupError,
    Text,
    ToolContext,
    ToolOutput,
    Workspace,
    WrappedWorkspace,
    as_object,
    hook,
    implements,
    load_environment,
    look_alike,
    see_through,
    wrappers_of,
)
from ...approvals.records import may_ask
from ...skills import records as skills
from ..records import (
    FIND_FOLDER,
    FOLDER,
    HOST,
    PORT,
    PROBE,
    SETTLE_JOB,
    Access,
    Folder,
    JobAnswers,
    JobWants,
    Readiness,
    WorkerConfig,
    can_escalate,
    grant_of,
    is_planning,
    lasting_grants,
    session_access,
)
from . import backends
from .advice import SEARCHED_CHARS, Diagnosis
from .asking import READING_TOOLS, approved_paths, request_to_read, shown_path
from .backends import Backend
from .closed import ClosedWorkspace
from .confined import ConfinedWorkspace
from .connection import Connection
from .drafts import fresh_drafts, settle_drafts
from .folders import git_folder_around, objection, protected_inside
from .git import repository_of
from .git_settings import CANNOT_SAVE, UNSAVED
from .landlock import Landlock
from .layout import Layout
from .memory import remember as remember
from .memory import remembered
from .network import Network
from .ports import stop_commands as stop_commands
from .ports import watch_ports as watch_ports
from .rollback import Watch
from .rules import MAX_FOLDERS, Places, layout_for
from .wants import Wants

W = TypeVar("W", bound=WrappedWorkspace)


@hook(WORKSPACE)
async def confine(ctx: ToolContext, next: Callable[[], Awaitable[Workspace]]) -> Workspace:
    workspace = await next()
    try:
        return await _confined(ctx, workspace)
    except SetupError as error:
        return ClosedWorkspace(workspace, error)


@implements(PROBE)
async def probe(ctx: ToolContext, request: Nothing) -> Readiness:
    ceiling, confined, closed = _ceiling(ctx), _layer(ctx, ConfinedWorkspace), _layer(ctx, ClosedWorkspace)
    return Readiness(
        highest=ceiling.highest,
        hosts=ceiling.allow_hosts,
        backend=confined and confined.backend.name,
        failure=closed and Failure(message=str(closed.error), code=closed.error.code),
        remembered=remembered(ctx.workspace.root) or None,
    )


@implements(FIND_FOLDER)
async def find_folder(ctx: ToolContext, request: Folder) -> Folder:
    if (workspace := _layer(ctx, ConfinedWorkspace)) is None:
        closed = _layer(ctx, ClosedWorkspace)
        return request.replace(objection=str(closed.error) if closed else "the session is not in a sandbox")
    layout, real = workspace.layout, Path(os.path.realpath(workspace.root / os.path.expanduser(request.path)))  # noqa: PTH111
    if len(workspace.access.folders) >= MAX_FOLDERS:
        return request.replace(objection=f"a session can be granted at most {MAX_FOLDERS} folders")
    if layout.mode(real) == "write" and not (layout.is_private(real) or layout.is_guarded(real)):
        return Folder(path=str(real), writable=True)
    if refused := objection(real, layout.secrets, ctx.services.settings.workspace_roots):
        return request.replace(objection=refused.encode(errors="replace").decode())
    if not workspace.backend.nests and (kept := protected_inside(real, layout.secrets)):
        return request.replace(objection=f"Landlock cannot protect {kept}. Name a narrower folder")
    around = repository_of(real)
    outside = around and not around.common.is_relative_to(real) and layout.mode(around.common) != "write"
    return Folder(path=str(real), repository=str(around.common) if around and outside else None)


@implements(SETTLE_JOB)
def settle_job(ctx: ToolContext, job: JobAnswers) -> JobWants:
    """While a question is open, the job counts as attended, and so waits for as long as it takes."""
    folder, request = Network.of(ctx.folder).command(job.key), None
    wants = Wants(ctx, partial(_access, ctx), job.id, job.approved, job.refused)
    with suppress(FileNotFoundError):
        (folder / "attended").touch()
        if (request := wants.settle(folder)) is None:
            (folder / "attended").unlink()
    return JobWants(request=request)


@hook(TOOL_BODY)
async def watch(ctx: ToolContext, next: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
    """Undo changes to guarded paths, and tell the model when the sandbox was in its way."""
    if (workspace := _layer(ctx, ConfinedWorkspace)) is None:
        return await next()
    await _ask_before_showing(ctx, workspace)
    spec, connection = ctx.spec, workspace.connection
    changes = not (spec and spec.read_only)
    # A call that only watches may last for days, and would take back the user's own changes.
    guarded = _watch_guarded(ctx, workspace) if changes and not ctx.only_watches else None
    try:
        async with fresh_drafts(workspace.layout):
            output = await (connection.asking_for_hosts(next) if connection and changes else next())
    finally:
        if changes:
            _lay_out.cache_clear()
    notes = await _take_back(workspace, guarded)
    if guarded and isinstance(seconds := (output.meta or {}).get("goes_on_seconds"), int):
        ctx.folder.remember("tripwire stays", json.dumps([ctx.key, ctx.session.turn, time.time() + seconds]))
    notes += (
        [f"[Sandbox: {UNSAVED}]"] if CANNOT_SAVE.search(output.text[-SEARCHED_CHARS:]) and changes else []
    )
    notes += _what_was_kept_from_it(ctx, output, workspace)
    notes += connection.notes(output) if connection else []
    notes += _what_it_had(ctx, workspace.access) if spec and can_escalate(spec) else []
    if output.error or "exit_code" in (output.meta or {}):
        notes += await _what_to_ask_for(ctx, output, workspace)
    if not notes or not all(isinstance(block, Text) and block.blob is None for block in output.content):
        return output
    return output.replace(content=(Text(text="\n".join([output.text, *notes])),))


async def _ask_before_showing(ctx: ToolContext, workspace: ConfinedWorkspace) -> None:
    if given := shown_path(ctx.name, ctx.call.arguments):
        real = await look_alike(workspace, await workspace.resolve(given))
        request = request_to_read(workspace.layout, ctx.name, given, real)
        if request and request.grant not in _read_grants(ctx):
            raise NeedsApproval(request)


def _read_grants(ctx: ToolContext) -> set[str]:
    return lasting_grants(ctx.fold) | ctx.approved


def _what_was_kept_from_it(ctx: ToolContext, output: ToolOutput, workspace: ConfinedWorkspace) -> list[str]:
    """For a command that failed, and names a variable or a path that it did not get."""
    if not (output.meta or {}).get("exit_code"):
        return []
    tail, layout, notes = output.text[-SEARCHED_CHARS:], workspace.layout, []
    withheld = set(workspace.environment.get(WITHHELD, "").split())
    if names := sorted(withheld.intersection(re.findall(r"\b[A-Z][A-Z0-9]*_\w+", tail))):
        notes.append(
            f"[Sandbox: commands do not get {', '.join(names[:5])} from the user's shell. The user can pass "
            "a variable to new sessions with pass_env under [worker.local] in the config.]"
        )
    named = (Path(name.rstrip(".")) for name in re.findall(r"(?<![\w./])/(?!/)[\w./@+-]{1,1000}", tail)[-20:])
    if path := next(
        (path for path in named if layout.is_personal(path) and not git_folder_around(path)), None
    ):
        notes.append(
            f"[Sandbox: {path} is hidden, like most of the home folder. The user can show it with "
            "reveal under [worker.sandbox] in the config.]"
        )
    return notes


def _layer(ctx: ToolContext, kind: type[W]) -> W | None:
    return next((layer for layer in wrappers_of(ctx.opened) if isinstance(layer, kind)), None)


def _ceiling(ctx: ToolContext) -> WorkerConfig:
    return ctx.services.settings.section(ctx.entry.plugin, WorkerConfig)


def _access(ctx: ToolContext, *more: str) -> Access:
    ceiling, once = _ceiling(ctx), str(ctx.grants.get(ctx.entry.id))
    cwd = ctx.session.session.cwd
    # From the disk, so that what one session takes back ends at once in the others.
    kept = remembered(Path(cwd)) if cwd else ()
    access = session_access(ctx.fold, once, *ctx.approved, *more, remembered=kept)
    return access.under(ceiling.highest, ceiling.allow_hosts)


async def _confined(ctx: ToolContext, inner: Workspace) -> Workspace:
    access, ceiling, options = _access(ctx), _ceiling(ctx), ctx.session.options
    if not access.confined:
        return inner
    backend = await backends.probe(ceiling.backend)
    if access.folders:
        ctx.folder.note_granted(access.folders)
    approved = approved_paths(_read_grants(ctx)) if ctx.name in READING_TOOLS else ()
    roots = ctx.services.settings.workspace_roots
    scratch, skill_folders = await inner.scratch(), _skill_folders(ctx)
    places = Places(
        inner.root, options.add_dirs or (), scratch, roots, skill_folders, approved, access.folders
    )
    spec, second = ctx.spec, int(time.monotonic())
    lay_out = _lay_out if spec and spec.read_only else _lay_out.__wrapped__
    environment = load_environment(options.environment, ctx.services.settings)
    key: tuple[Any, ...] = (places, ceiling, backend, access, tuple(environment.items()), second)
    layout = lay_out(*key)
    connection = None if ctx.name in READING_TOOLS else Connection(ctx, partial(_access, ctx))
    layout = replace(layout, rules={**layout.rules})
    return ConfinedWorkspace(inner, backend, layout, access, environment, connection)


@lru_cache(maxsize=256)
def _lay_out(
    places: Places,
    ceiling: WorkerConfig,
    backend: Backend,
    access: Access,
    environment: tuple[tuple[str, str], ...],
    _second: int,
) -> Layout:
    """This costs more than a read. Read-only calls share it for up to a second, or until another ends."""
    writable = access.permission == "workspace-write"
    layout = layout_for(
        places, ceiling, dict(environment), writable=writable, mounts=backend.mounts, nests=backend.nests
    )
    if isinstance(backend, Landlock):
        backend.check(layout)
    return layout


def _skill_folders(ctx: ToolContext) -> tuple[str, ...]:
    entries = (entry for entry in ctx.session.composition.entries if entry.plugin == "skills")
    return tuple(folder for entry in entries for folder in skills.Config.model_validate(entry.config).folders)


def _watch_guarded(ctx: ToolContext, workspace: ConfinedWorkspace) -> Watch | None:
    """It is kept on disk, so that a worker which takes over compares with the state before the call."""
    layout, nests = workspace.layout, workspace.backend.nests
    if not (exposed := [path for path in layout.guarded if not (nests and path in layout.rules)]):
        return None
    key, _, kept = (ctx.folder.recall("tripwire") or "").partition("\n")
    if key == ctx.key:
        return Watch.model_validate_json(kept)
    watch = Watch.of(exposed)
    # If the last call left a program at work, what that did since is taken back too.
    left_by, turn, until = json.loads(ctx.folder.recall("tripwire stays") or "[null, 0, 0]")
    if (left_by, turn) == (key, ctx.session.turn) and time.time() < until:
        watch = watch.since(Watch.model_validate_json(kept))
    ctx.folder.remember("tripwire", f"{ctx.key}\n{watch.to_json().decode()}")
    return watch


async def _take_back(workspace: ConfinedWorkspace, guarded: Watch | None) -> list[str]:
    notes = await see_through(lambda: guarded.restore(workspace.root)) if guarded else []
    return [f"[Sandbox: {note}]" for note in (*notes, *await settle_drafts(workspace.layout, workspace.root))]


def _what_it_had(ctx: ToolContext, access: Access) -> list[str]:
    """For a request that nobody was asked about."""
    asked = as_object(ctx.call.arguments).get("sandbox_permissions")
    if not (isinstance(asked, str) and asked) or ctx.entry.id in ctx.grants:
        return []
    if (grant := grant_of(asked)) == "network" and not access.includes(grant):
        return [f"[Sandbox: this worker allows no more than {', '.join(access.hosts)}, which you had.]"]
    return [f"[Sandbox: you already had {grant}, so asking for it changed nothing.]"]


async def _what_to_ask_for(ctx: ToolContext, output: ToolOutput, workspace: ConfinedWorkspace) -> list[str]:
    folder = workspace.root / str(as_object(ctx.call.arguments).get("workdir") or "")
    diagnosis = Diagnosis(workspace, folder, ctx.services.settings.workspace_roots)
    if (obstacle := await asyncio.to_thread(diagnosis.of, output)) is None:
        return []
    spec, grant = ctx.spec, obstacle.grant
    helps = not is_planning(ctx.fold) and _access(ctx, grant) != _access(ctx)
    can_ask = spec is not None and can_escalate(spec) and may_ask(ctx.session.options)
    advice = ctx.entry.prompts.get("ask-again" if can_ask and helps else "cannot-ask", "")
    if helps and not can_ask and grant.startswith((FOLDER, HOST, PORT)):
        verb = "/add-dir" if grant.startswith(FOLDER) else "/allow-host"
        advice += f" The user can allow it with {verb} {grant.partition(':')[2]}"
    note = f"{obstacle.cause} {advice.replace('{{grant}}', grant)}".strip()
    return [f"[Sandbox: {note.encode(errors='replace').decode()}]"]
