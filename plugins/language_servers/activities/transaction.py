"""Changing several files, all or none, and once.

The new and the old content of each are staged beside it, the ledger records that, and then the new are
renamed into place. A staged file can be renamed only once. The first attempt to reach a verdict writes it
down, and only then is anything taken back or cleared away.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ....plugin import (
    TOOL_OUTCOME_UNKNOWN,
    Record,
    ToolContext,
    ToolError,
    ToolOutput,
    aborted,
    digest_of,
    file_name,
    read_if_there,
    wrappers_of,
    write_once,
)
from .documents import MAX_DOCUMENT_BYTES
from .wording import shown

_DONE = b"done"


@dataclass(frozen=True)
class Revision:
    path: Path
    old: bytes
    new: bytes


Plan = Callable[[], Awaitable[tuple[Sequence[Revision], ToolOutput]]]


class Staged(Record):
    target: str
    """A path in hex, since it need not be UTF-8."""
    name: str
    before: str
    after: str

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(bytes.fromhex(self.target)))

    @property
    def new(self) -> Path:
        return self.path.with_name(f"{self.name}-new")

    @property
    def old(self) -> Path:
        return self.path.with_name(f"{self.name}-old")


class Intent(Record):
    files: tuple[Staged, ...]
    output: ToolOutput


async def change_files(ctx: ToolContext, plan: Plan) -> ToolOutput:
    """For a `resumable` tool. Once the plan is made it is seen through, even if the call is cancelled."""
    attempt = _Attempt(ctx, plan)
    work = asyncio.create_task(attempt.run())
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        if attempt.planning:
            work.cancel()
        return await work


class _Attempt:
    def __init__(self, ctx: ToolContext, plan: Plan) -> None:
        self.ctx, self.workspace, self.plan, self.planning = ctx, ctx.workspace, plan, False
        self.prefix = f".perdure-{digest_of(ctx.key.encode())[:8]}-"
        self.verdict = ctx.folder.ledger / f"{file_name(ctx.key)}.verdict"
        self.staged: list[Staged] = []

    async def run(self) -> ToolOutput:
        intent = None
        try:
            intent = (data := await self.ctx.ledger.intend(self._stage)) and Intent.model_validate_json(data)
        except OSError as error:
            raise ToolError(f"nothing was changed: {error.strerror}", code="FS_IO_ERROR") from None
        finally:
            for unused in () if intent and intent.files == tuple(self.staged) else self.staged:
                await self.workspace.remove(unused.new)
                await self.workspace.remove(unused.old)
        return await self._conclude(intent) if intent else aborted(dispatched=False)

    async def _stage(self) -> bytes:
        self.planning = True
        revisions, output = await self.plan()
        self.planning = False
        for revision in revisions:
            for layer in wrappers_of(self.workspace):
                await layer.require_writable(revision.path)
        for revision in revisions:
            file = Staged(
                target=os.fsencode(revision.path).hex(),
                name=self.prefix + os.urandom(6).hex(),
                before=digest_of(revision.old),
                after=digest_of(revision.new),
            )
            self.staged.append(file)
            try:
                await self.workspace.create(file.new, revision.new, like=file.path)
                await self.workspace.create(file.old, revision.old, like=file.path)
            except OSError as error:
                message = f"nothing was changed: {shown(self.ctx, file.path)}: {error.strerror}"
                raise ToolError(message, code="FS_IO_ERROR") from None
            await asyncio.sleep(0)
        return Intent(files=tuple(self.staged), output=output).to_json()

    async def _conclude(self, intent: Intent) -> ToolOutput:
        if (verdict := read_if_there(self.verdict)) is None:
            verdict = await asyncio.to_thread(write_once, self.verdict, await self._apply(intent.files))
        kept = [] if verdict == _DONE else await self._take_back(intent.files)
        for folder in {file.path.parent for file in intent.files}:
            with suppress(OSError, ToolError):
                for name in await self.workspace.list(folder):
                    if name.startswith(self.prefix):
                        await self.workspace.remove(folder / name)
        if verdict == _DONE:
            return intent.output
        if kept:
            message = (
                f"{verdict.decode()} The change was taken back, but may remain in {', '.join(kept[:20])}."
            )
            raise ToolError(message, code=TOOL_OUTCOME_UNKNOWN)
        raise ToolError(f"nothing was changed: {verdict.decode()}", code="FS_STALE_VERSION")

    async def _apply(self, files: Sequence[Staged]) -> bytes:
        for file in files:
            try:
                if await self._version(file.path) == file.before:
                    with suppress(FileNotFoundError):  # Another attempt may have been quicker.
                        await self.workspace.rename(file.new, file.path)
                if await self.workspace.stat(file.new) or await self._version(file.path) == file.before:
                    return f"{shown(self.ctx, file.path)} was changed meanwhile.".encode()
            except (OSError, ToolError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                return f"could not replace {shown(self.ctx, file.path)}: {cause}.".encode(errors="replace")
        return _DONE

    async def _take_back(self, files: Sequence[Staged]) -> list[str]:
        """Returns the files that somebody changed again, and those that could not be put back."""
        kept = []
        for file in files:
            try:
                replaced = not await self.workspace.stat(file.new)
                await self.workspace.remove(file.new)
                if (version := await self._version(file.path)) == file.after:
                    await self.workspace.rename(file.old, file.path)
                elif replaced and version != file.before:
                    kept.append(shown(self.ctx, file.path))
            except (OSError, ToolError):
                if await self._version(file.path) != file.before:
                    kept.append(shown(self.ctx, file.path))
        return kept

    async def _version(self, path: Path) -> str | None:
        with suppress(OSError, ToolError):
            return digest_of(await self.workspace.read(path, 0, 8 * MAX_DOCUMENT_BYTES))
        return None
