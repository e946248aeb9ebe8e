"""Holds a server that a repository names to what the user accepted, and to the worker's ceiling."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from ....plugin import (
    SetupError,
    ToolContext,
    binaries,
    digest_of,
    key_variables,
    load_environment,
    repository_of,
)
from ...sandbox.records import FOLDER, allows, lasting_grants
from ...sandbox.records import WorkerConfig as SandboxConfig
from ..records import MAX_SCRIPT_BYTES, ProjectServer
from .servers import Confinement, Server, Target, read_entry

_APART, _PARTS = re.compile(r"[=:,;]|^-\w"), re.compile(r"""[\s=:,;"']|^-\w""")
"""What sets a path apart within an argument, with and without spaces in its name."""


def target_of(ctx: ToolContext, name: str, given: ProjectServer) -> Target:
    server = read_entry(".mcp.json", name, given.entry)
    if not isinstance(server, Server):
        raise server or SetupError("it is disabled")
    for path, digest in given.scripts.items():
        if not (script := Path(given.root, path)).is_file() or _digest(script) != digest.removesuffix("x"):
            raise SetupError(f"{path} has changed since the user accepted it")
    ceiling = ctx.services.settings.section("sandbox", SandboxConfig)
    folders = {"CLAUDE_PROJECT_DIR": given.root, "PWD": given.root}
    target = Target.of(name, server, Path(given.root), _variables(ctx, ceiling) | folders)
    if target.server.url and ceiling.allow_hosts is not None:
        url = urlsplit(target.server.url)
        if not allows(ceiling.allow_hosts, url.hostname or "", url.port or 443):
            raise SetupError("this worker's allow_hosts do not include its host")
    if not server.command:
        return target
    if not (given.confined or ceiling.lowered) and (free := out_of_reach(target.server, _writable(ctx))):
        return replace(target, server=free)
    within = Confinement(f"{ctx.session.session.id} {ctx.workspace.confinement}", ctx.workspace)
    return replace(target, server=target.server.replace(cwd=given.root), within=within)


def out_of_reach(server: Server, writable: list[Path]) -> Server | None:
    """The server as it may run outside the sandbox. None if an agent's files could change what it runs.

    It starts in the home folder, where `npx` and `uvx` look for packages and settings.
    """
    env, home = dict(server.env), Path.home()
    path = binaries.path_without(env.pop("PATH", os.environ.get("PATH", "")).split(os.pathsep), writable)
    texts = [*server.args, *env.values()]
    words = {word for text in texts for word in (text, *_APART.split(text), *_PARTS.split(text))}
    paths = [os.path.expanduser(word) for word in words if "/" in word and "\0" not in word]  # noqa: PTH111
    named = [home / one for one in paths if one.startswith("/") or os.path.lexists(home / one)]
    places = [Path(form(one)) for one in (home, *named) for form in (os.path.normpath, os.path.realpath)]
    if any(place.is_relative_to(folder) for place in places for folder in writable):
        return None
    if (program := shutil.which(server.command or "", path=path)) is None:
        raise SetupError(f"{server.command} is not on the worker's PATH, apart from a project's folders")
    return server.replace(command=program, env=env | {"PATH": path}, cwd=str(home))


def _writable(ctx: ToolContext) -> list[Path]:
    """Whatever the permission is now, since it may have been wider."""
    root, options = ctx.workspace.root, ctx.session.options
    granted = (one.removeprefix(FOLDER) for one in lasting_grants(ctx.fold) if one.startswith(FOLDER))
    trees = (repository.top, repository.project) if (repository := repository_of(root)) else ()
    added = (root / os.path.expanduser(one) for one in (*(options.add_dirs or ()), *granted))  # noqa: PTH111
    return [Path(os.path.realpath(folder)) for folder in (root, *trees, *added)]


def _digest(script: Path) -> str:
    """An agent may have put a pipe in its place, which would hold up the worker."""
    with open(os.open(script, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # noqa: PTH123
        return digest_of(file.read(MAX_SCRIPT_BYTES) or b"")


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
