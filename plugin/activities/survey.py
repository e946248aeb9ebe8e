"""Runs the survey, and reads the text files that people keep for their agents."""

import asyncio
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ...activities.workspace.base import Workspace
from ...activities.workspace.context import ToolContext
from ...activities.workspace.local import LocalWorkspace
from ...core.errors import PerdureError, SetupError
from ...core.extension import Hook
from ...core.records import one_line
from ...core.survey import Finding, Findings, Found, Surveyed

LOOK = Hook("survey/look", "serial", "activity")
"""`async def listener(ctx: ToolContext) -> Finding`, for a plugin whose state is `Surveyed`."""

MAX_PROBLEMS = 20


async def look_around(ctx: ToolContext) -> Findings:
    """The findings that differ from those in the log."""
    found: list[Found] = []
    try:
        getattr(ctx.workspace, "confinement", None)
    except SetupError:  # It cannot be confined, so it shows no file. The first step says why.
        return Findings(found=())
    for entry, look in ctx.listeners(LOOK):
        finding = await _masked(ctx, await look(replace(ctx, entry=entry)))
        known: Surveyed[Any] | object = ctx.fold.plugins.get(entry.id)
        if isinstance(known, Surveyed) and finding != known.finding:
            found.append(Found(plugin=entry.plugin, finding=finding.to_data()))
    return Findings(found=tuple(found))


async def _masked(ctx: ToolContext, finding: Finding) -> Finding:
    if not (mask := await ctx.mask()):
        return finding
    exact = {name: getattr(finding, name) for name in finding.exact}
    rest = finding.replace(**{name: type(finding).model_fields[name].default for name in exact})
    return (await asyncio.to_thread(mask.record, rest)).replace(**exact)


async def repository_root(workspace: Workspace, inside: Path) -> Path | None:
    """The top of the git repository that a folder is in, if any."""
    with suppress(OSError, PerdureError):
        for folder in (inside, *inside.parents):
            if await workspace.stat(folder / ".git"):
                return folder
    return None


def printable_path(path: Path) -> str:
    """A name on disk need not be valid Unicode, but the log must be."""
    return str(path).encode(errors="replace").decode()


def may_hold_secrets(path: Path) -> bool:
    """A repository's links and imports must not get the user's own `.env` sent to a model."""
    hidden = any(part.startswith(".") for part in path.parts)
    # The second kind is other agents' instructions, such as .cursorrules.
    prose = path.name.lower().endswith((".md", ".mdc", ".markdown", "rules")) and ".git" not in path.parts
    return path.suffix.lower() in (".env", ".key", ".pem") or (hidden and not prose)


@dataclass
class ProjectReader:
    """Reads what it can, and notes why it skipped the rest."""

    workspace: Workspace
    within: Path | None = None
    """A link that leads out of this folder is not followed."""
    problems: list[str] = field(default_factory=list)

    @classmethod
    async def of_project(cls, ctx: ToolContext) -> Self:
        workspace = ctx.workspace
        root = await repository_root(workspace, workspace.root)
        # A home folder kept in git would put the user's keys within reach of a download's links.
        if root is None or (await workspace.resolve("~")).is_relative_to(root):
            root = workspace.root
        return cls(workspace, await workspace.resolve(root))

    def of_user(self, ctx: ToolContext) -> Self:
        """The user's own files, which may link anywhere, and which a sandbox may hide from tools."""
        return replace(self, workspace=LocalWorkspace(ctx), within=None)

    @property
    def root(self) -> Path:
        return self.within or self.workspace.root

    def skip(self, path: Path, why: str) -> None:
        problem = f"Skipped {printable_path(path)}: {one_line(why, 300).rstrip('.')}."
        if problem not in self.problems and len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem)

    async def names(self, folder: Path) -> Sequence[str]:
        """What a folder holds. Nothing, if it is not a folder."""
        try:
            found = await self.workspace.stat(await self.workspace.resolve(folder))
            return (
                await self.workspace.list(await self._follow(folder))
                if found and found.kind == "folder"
                else ()
            )
        except (OSError, PerdureError) as error:
            self.skip(folder, _cause(error))
            return ()

    async def find(self, folder: Path, *wanted: str) -> list[Path]:
        """The entries with these names in any letter case, in the order asked for."""
        names = await self.names(folder)
        return [folder / name for one in wanted for name in names if name.lower() == one.lower()]

    async def text(self, path: Path, max_bytes: int) -> str | None:
        try:
            target = await self._follow(path)
            if self.within and target.name != path.name and may_hold_secrets(target.relative_to(self.within)):
                raise PerdureError("it is a link to a file that may hold credentials")
            data = await self.workspace.read(target, 0, max_bytes + 1)
            if len(data) > max_bytes:
                raise PerdureError(f"it is larger than the limit of {max_bytes // 1024:,} KiB")
            if b"\0" not in data:
                return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read().strip()
        except (OSError, PerdureError) as error:
            return self.skip(path, _cause(error))
        except UnicodeDecodeError:
            pass
        return self.skip(path, "it is not UTF-8 text. Save it as UTF-8")

    async def _follow(self, path: Path) -> Path:
        target = await self.workspace.resolve(path)
        if self.within and not target.is_relative_to(self.within):
            raise PerdureError("it is a link that leads out of the project")
        if self.within and target != path and ".git" in target.relative_to(self.within).parts:
            raise PerdureError("it is a link into .git, where credentials may be")
        return target


def _cause(error: Exception) -> str:
    return (isinstance(error, OSError) and error.strerror) or str(error)
