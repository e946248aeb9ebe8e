"""Changing a file atomically and exactly once.

The new content is staged beside the file, the ledger records which staged file that is, and then it
is renamed into place. A file can be renamed only once, so an attempt that wakes late changes nothing.
"""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from temporalio import activity

from ...core.errors import ToolError
from ...core.masks import Mask
from ...core.records import Record, digest_of
from ...core.tools import INVALID_ARGS, ToolOutput, aborted, outcome_unknown
from .base import wrappers_of
from .context import ToolContext
from .names import NOT_FOUND, closest_names, spelled
from .reading import MAX_EDIT_BYTES, STALE, observe, read_whole, stale, version_of, why_unseen
from .secret_files import holds_secrets, is_dotenv
from .text import as_utf8, unified_diff

Revise = Callable[[bytes | None], tuple[bytes, str]]
"""From a file's content, or None if it is absent, to its new content and what to tell the model."""
_VARIABLE = re.compile(r"\$\{?(TMPDIR|HOME|PWD)\}?(?=/)")


@dataclass(frozen=True)
class Original:
    """A file as a change finds it."""

    data: bytes | None
    unseen: ToolError | None
    """Why the session does not know this version, if it does not."""
    holds_secrets: bool
    mask: Mask

    @property
    def outdated(self) -> bool:
        """The session knows an earlier version."""
        return self.unseen is not None and self.unseen.code == STALE

    def require_seen(self) -> None:
        if self.unseen:
            raise self.unseen


class Change(Record):
    target: str
    """A path in hex, since it need not be UTF-8."""
    staged: str
    before: str | None = None
    after: str
    output: ToolOutput
    known: bool = True
    """The session knew the whole file before, so it knows it afterwards."""

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(bytes.fromhex(self.target)))


async def change_file(
    ctx: ToolContext, name: str, revise: Revise, *, must_be_seen: bool, max_diff_chars: int
) -> ToolOutput:
    """For a `resumable` tool. Once begun it is seen through, even if the call is cancelled."""

    def checked(original: Original) -> tuple[bytes, str]:
        if must_be_seen:
            original.require_seen()
        return revise(original.data)

    return await revise_file(ctx, name, checked, max_diff_chars)


async def revise_file(
    ctx: ToolContext, name: str, revise: Callable[[Original], tuple[bytes, str]], max_diff_chars: int
) -> ToolOutput:
    """As `change_file`, for a change that judges by itself whether the file must have been seen."""
    work = asyncio.create_task(_Attempt(ctx, name, revise, max_diff_chars).run())
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        return await work


class _Attempt:
    def __init__(
        self, ctx: ToolContext, name: str, revise: Callable[[Original], tuple[bytes, str]], diff: int
    ) -> None:
        self.ctx, self.workspace, self.name, self.revise = ctx, ctx.workspace, name, revise
        self.max_diff_chars = diff
        self.prefix = f".perdure-{digest_of(ctx.key.encode())[:8]}-"
        self.staged: Path | None = None

    async def run(self) -> ToolOutput:
        try:
            intent = await self.ctx.ledger.intend(self._plan)
            return (
                await self._apply(Change.model_validate_json(intent)) if intent else aborted(dispatched=False)
            )
        except OSError as error:
            raise ToolError(f"could not change {self.name}: {error.strerror}", code="FS_IO_ERROR") from None
        finally:
            if self.staged:
                await self.workspace.remove(self.staged)

    async def _plan(self) -> bytes:
        if variable := _VARIABLE.match(self.name):
            raise ToolError(
                f"nothing was written: a path is taken as it is, so {variable[0]} means nothing in it. "
                f"Give a path relative to the working folder, which is {self.workspace.root}.",
                code=INVALID_ARGS,
            )
        path, note = await spelled(self.workspace, self.name)
        # First, so that a refusal names the file that the model meant, and not the staged one.
        for layer in wrappers_of(self.workspace):
            await layer.require_writable(path)
        old = await self._content(path)
        unseen = None if old is None else why_unseen(self.ctx, path, old, self.name)
        secret = is_dotenv(Path(self.name).name) or holds_secrets(path)
        original = Original(old, unseen, old is not None and secret, await self.ctx.mask())
        try:
            new, text, diff = await asyncio.to_thread(self._revised, original)
        except ToolError as error:
            if error.code != NOT_FOUND:
                raise
            raise ToolError(f"{error}{await closest_names(self.workspace, path)}", code=NOT_FOUND) from None
        staged = path.with_name(self.prefix + os.urandom(4).hex())
        await self.workspace.create(staged, new, like=None if old is None else path)
        self.staged = staged
        shown = os.fsencode(path).decode(errors="replace")
        return Change(
            target=os.fsencode(path).hex(),
            staged=staged.name,
            before=None if old is None else version_of(old),
            after=version_of(new),
            output=ToolOutput.of(text + note, meta={"path": shown, "diff": diff}),
            known=unseen is None,
        ).to_json()

    def _revised(self, original: Original) -> tuple[bytes, str, str]:
        new, text = self.revise(original)
        if len(new) > MAX_EDIT_BYTES:
            message = f"{self.name} would have {len(new):,} bytes; the limit is {MAX_EDIT_BYTES:,}."
            raise ToolError(message, code="TOO_LARGE")
        before, after = (original.mask.data(as_utf8(data)) for data in (original.data or b"", new))
        return new, text, unified_diff(before, after, self.max_diff_chars)

    async def _apply(self, change: Change) -> ToolOutput:
        path, staged = change.path, change.path.with_name(change.staged)
        renamed = False
        if await self._version(path) == change.before:
            with suppress(FileNotFoundError):
                await self.workspace.rename(staged, path)
                renamed = True
        unused = await self.workspace.stat(staged) is not None
        await self._remove_leftovers(staged)
        if renamed or await self._version(path) == change.after:
            if change.known and self.ctx.ledger.result() is None:
                observe(self.ctx, path, change.after)
            return change.output
        if unused:
            raise stale(self.name)
        return outcome_unknown()

    async def _remove_leftovers(self, staged: Path) -> None:
        await self.workspace.remove(staged)
        if activity.info().attempt > 1:
            for name in await self.workspace.list(staged.parent):
                if name.startswith(self.prefix):
                    await self.workspace.remove(staged.with_name(name))

    async def _content(self, path: Path) -> bytes | None:
        return await read_whole(self.workspace, path, self.name) if await self.workspace.stat(path) else None

    async def _version(self, path: Path) -> str | None:
        return None if (data := await self._content(path)) is None else version_of(data)
