"""Waiting for a job to print a line, or to end."""

import asyncio
import codecs

from ....plugin import INVALID_ARGS, Exit, ToolContext, ToolError, ToolOutput, masked, shorten, shortened
from ...jobs.records import JobsState
from ..records import READ_TO

JOB_ENDED = "JOB_ENDED"
PIECE_BYTES = 1024 * 1024
MAX_LINE_CHARS = 64 * 1024
"""Of a line that is still being printed, only this much of the end is searched again."""
SEARCH_SECONDS = 10
SHOWN_BYTES = 8000


class JobWatch:
    def __init__(self, ctx: ToolContext, id: str, pattern: str | None) -> None:
        import regex  # It is slow to import. Unlike `re`, it can give up on a pattern that never ends.

        jobs = (ctx.state(JobsState) or JobsState()).jobs
        if id not in jobs:
            known = ", ".join(jobs) or "none"
            raise ToolError(f"this session has no job {id!r}. Its jobs: {known}.", code="UNKNOWN_JOB")
        try:
            self._pattern = regex.compile(pattern, regex.MULTILINE) if pattern else None
        except (regex.error, RecursionError) as error:
            raise ToolError(f"pattern is not a valid regex: {error}", code=INVALID_ARGS) from None
        self._ctx, self._job = ctx, jobs[id]
        self._process = ctx.workspace.process(self._job.key)
        self._offset, self._line = self._job.offset, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def look(self) -> ToolOutput | None:
        # Asked first, so that an ending always comes with the last of the output.
        ended = await self._process.wait(0)
        size = await self._process.size()
        while data := await self._read(size, ended):
            if self._pattern and (line := await self._search(data)) is not None:
                return await self._report(f"{self._job.id} printed: {shorten(line, 500)}")
        if ended is None:
            return None
        how = f"ended with the exit code {ended.code}" if ended.reason == "exited" else "was stopped"
        if self._pattern is None:
            return await self._report(f"{self._job.id} {how}.")
        failure = ToolOutput.failed(f"{self._job.id} {how}, and printed no such line.", JOB_ENDED)
        return (await self._report(failure.text)).replace(error=failure.error)

    async def give_up(self) -> ToolOutput | None:
        return await self.look()

    async def status(self) -> ToolOutput:
        return await self._report("It is still running.")

    async def _read(self, size: int, ended: Exit | None) -> bytes:
        """The next piece. It never ends within a secret, which would then go unmasked."""
        if self._offset >= size:
            return b""
        data = await self._process.read(self._offset, min(size - self._offset, PIECE_BYTES))
        if ended is None or self._offset + len(data) < size:
            data = data[: len(data) - (await self._ctx.mask(fresh=True)).unfinished(data)]
        self._offset += len(data)
        return data

    async def _search(self, data: bytes) -> str | None:
        assert self._pattern is not None
        text = (self._line + self._decoder.decode(await masked(self._ctx, data))).replace("\r\n", "\n")
        self._line = text.rpartition("\n")[2][-MAX_LINE_CHARS:]
        try:
            found = await asyncio.to_thread(
                self._pattern.search, text, concurrent=True, timeout=SEARCH_SECONDS
            )
        except TimeoutError:
            raise ToolError(
                "pattern takes too long to match. Use a simpler one.", code=INVALID_ARGS
            ) from None
        return text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0] if found else None

    async def _report(self, headline: str) -> ToolOutput:
        """With what the job printed up to here, which then counts as read."""
        start, end = self._job.offset, self._offset - len(self._decoder.getstate()[0])
        data = await masked(self._ctx, await self._process.read(start, end - start))
        text, _ = await shortened(self._ctx.workspace, data, SHOWN_BYTES)
        shown = f"{headline}\nIts new output:\n{text.rstrip()}" if text.strip() else headline
        return ToolOutput.of(shown, meta={READ_TO: end})
