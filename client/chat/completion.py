"""Completing `/commands`, the names of models, `@files` and `@session:ids`."""

import asyncio
import heapq
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from ...core import binaries
from ...core.config import load_settings
from ...core.errors import PerdureError, SetupError
from ...core.models import Offered, offers
from ...core.wire import Status
from ...plugins.recall.records import PREFIX, mention_of
from ...store.base import Store
from ..cli.describe import describe_count
from ..cli.listing import fits
from ..cli.terminal import printable
from .commands import known_commands

MAX_LISTING_BYTES = 16 * 2**20
_LISTING_SECONDS = 2
_MODELS_SECONDS = 5
_FRESH_SECONDS = 5
_OFFERED = 50
_SESSIONS = 200
_COMMAND = re.compile(r"/[\w:.-]*")
_MODEL = re.compile(r"/model +(\S*)", re.IGNORECASE)
_MENTION = re.compile(r"(?<!\S)@(\S*)\Z")


def is_completable(document: Document) -> bool:
    before = document.text_before_cursor
    return bool(_COMMAND.fullmatch(before) or _MODEL.fullmatch(before) or _MENTION.search(before[-500:]))


class ChatCompleter(Completer):
    def __init__(self, status: Callable[[], Status], store: Store) -> None:
        self._status, self._store = status, store
        self._files: list[str] = []
        self._stale_at = 0.0
        self._models: list[Offered] = []

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        status, mention = self._status(), _MENTION.search(document.text_before_cursor[-500:])
        if mention and mention[0].startswith(PREFIX):
            with suppress(PerdureError):
                for completion in await self._sessions_for(mention[0]):
                    yield completion
            return
        wanted = mention and time.monotonic() > self._stale_at
        if wanted and status.cwd and not status.workspace:
            with suppress(OSError, SetupError):
                self._files = await _list_files(status.cwd)
            self._stale_at = time.monotonic() + _FRESH_SECONDS
        if _MODEL.fullmatch(document.text_before_cursor) and not self._models:
            with suppress(SetupError):
                self._models = [*(await offers(load_settings(), patience=_MODELS_SECONDS)).models]
        for completion in self.get_completions(document, complete_event):
            yield completion

    async def _sessions_for(self, typed: str) -> list[Completion]:
        part, own = typed.removeprefix(PREFIX).strip('"'), self._status().id
        latest = await self._store.sessions(limit=_SESSIONS)
        return [
            Completion(f"{mention_of(id)} ", -len(typed), printable(id), printable(stored.status.title))
            for stored in sorted(latest, key=lambda stored: stored.header.id != part)
            if (id := stored.header.id) != own and fits(stored, part, None)
        ][:_OFFERED]

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if _COMMAND.fullmatch(before):
            for name, help in known_commands(self._status()).items():
                if name.startswith(before[1:].lower()):
                    yield Completion(f"/{name} ", -len(before), f"/{name}", printable(help))
        elif typed := _MODEL.fullmatch(before):
            for model in self._models:
                if typed[1].casefold() in model.name.casefold():
                    yield Completion(model.name, -len(typed[1]), display_meta=_about(model))
        elif mention := _MENTION.search(before[-500:]):
            for path in _best_matches(self._files, mention[1].casefold().removeprefix("./")):
                yield Completion(f'@"{path}" ' if " " in path else f"@{path} ", -len(mention[0]), path)


def _about(model: Offered) -> str:
    window = f"{describe_count(model.context_window)} tokens" if model.context_window else None
    price = f"${model.price.input:g} in, ${model.price.output:g} out" if model.price else None
    return ", ".join(filter(None, (window, price)))


def _best_matches(files: list[str], part: str) -> list[str]:
    """Those whose name starts with it come first, and then the shortest."""

    def rank(path: str) -> tuple[bool, int, str]:
        return not path.rpartition("/")[2].casefold().startswith(part), len(path), path

    return heapq.nsmallest(_OFFERED, (path for path in files if part in path.casefold()), key=rank)


async def _list_files(folder: str) -> list[str]:
    """The files that git does not ignore. Of a vast folder, those that are found in time."""
    process = await asyncio.create_subprocess_exec(
        await binaries.find("rg"),
        *("--no-config", "--files", "--null", "--hidden", "--glob=!.git"),
        cwd=folder,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    assert process.stdout
    listing = bytearray()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_SECONDS):
                while len(listing) < MAX_LISTING_BYTES and (data := await process.stdout.read(2**16)):
                    listing += data
    finally:
        if not process.stdout.at_eof():
            with suppress(ProcessLookupError):
                process.kill()
        await process.communicate()
    return [path for path in listing.decode(errors="surrogateescape").split("\0")[:-1] if path.isprintable()]
