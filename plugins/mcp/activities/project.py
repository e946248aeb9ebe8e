"""Holds a server that a repository names to what the user accepted, and to the worker's ceiling."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from ....plugin import SetupError, ToolContext, digest_of, key_variables, load_environment, read_if_there
from ...sandbox.records import WorkerConfig as SandboxConfig
from ...sandbox.records import allows
from ..records import ProjectServer
from .servers import Confinement, Server, Target, read_entry


def target_of(ctx: ToolContext, name: str, given: ProjectServer) -> Target:
    server = read_entry(".mcp.json", name, given.entry)
    if not isinstance(server, Server):
        raise server or SetupError("it is disabled")
    for path, digest in given.scripts.items():
        if digest_of(read_if_there(Path(given.root, path)) or b"") != digest.removesuffix("x"):
            raise SetupError(f"{path} has changed since the user accepted it")
    ceiling = ctx.services.settings.section("sandbox", SandboxConfig)
    confined = bool(server.command) and (given.confined or ceiling.lowered)
    server = server.replace(cwd=given.root if confined else "~")
    folders = {"CLAUDE_PROJECT_DIR": given.root, "PWD": given.root}
    target = Target.of(name, server, Path(given.root), _variables(ctx, ceiling) | folders)
    if target.server.url and ceiling.allow_hosts is not None:
        url = urlsplit(target.server.url)
        if not allows(ceiling.allow_hosts, url.hostname or "", url.port or 443):
            raise SetupError("this worker's allow_hosts do not include its host")
    if not confined:
        return target
    workspace = ctx.workspace
    return replace(target, within=Confinement(f"{ctx.session.session.id} {workspace.confinement}", workspace))


def _variables(ctx: ToolContext, ceiling: SandboxConfig) -> dict[str, str]:
    """Never Perdure's own. Under a ceiling, whoever accepted may not own the worker, and gets no more."""
    settings = ctx.services.settings
    passed = load_environment(ctx.session.options.environment, settings)
    if ceiling.lowered:
        return passed
    keys = key_variables(settings.providers)
    return passed | {
        name: value
        for name, value in os.environ.items()
        if name not in keys and not name.startswith(("PERDURE_", "TEMPORAL_"))
    }
