"""Reads what a message names, through the session's workspace."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ....plugin import (
    IMAGE_TOKENS,
    Content,
    Image,
    PerdureError,
    Text,
    ToolContext,
    Window,
    find_path,
    holds_secrets,
    images,
    implements,
    is_dotenv,
    look_alike,
    one_line,
    printable_path,
    read_window,
    require_file,
    show_window,
)
from ..records import ATTACH_FILES, Attach, Attachments, Config, typed_text
from .mentions import Mention, Target, mentions_in

MAX_MENTIONS = 200
MAX_PROBLEMS = 20
MAX_LINES = 2000
MAX_LINE_CHARS = 2000
MAX_FILE_BYTES = 50 * 1024
MAX_ENTRIES = 500
MIN_BYTES = 200
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


@implements(ATTACH_FILES)
async def attach_files(ctx: ToolContext, request: Attach) -> Attachments:
    mentions: dict[tuple[Mention, bool], None] = {}
    for id, (_, message) in list(ctx.session.claimed.items()):
        if id in request.ids and (typed := typed_text(message)):
            text = (await ctx.store.get_blob(typed.blob.digest)).decode() if typed.blob else typed.text
            found = await asyncio.to_thread(list, mentions_in(text))
            mentions |= dict.fromkeys((mention, message.source.name is not None) for mention in found)
    batch = _Batch(ctx, request.max_bytes, request.accepts_images)
    for mention, from_template in list(mentions)[:MAX_MENTIONS]:
        await batch.add(mention, only_inside=from_template)
    problems = list(dict.fromkeys(batch.problems))
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [f"{len(problems) - MAX_PROBLEMS} more were not attached."]
    if len(mentions) > MAX_MENTIONS:
        problems.append(f"Only the first {MAX_MENTIONS} words with @ were looked up.")
    return Attachments(content=tuple(batch.content), names=tuple(batch.names), problems=tuple(problems))


@dataclass
class _Batch:
    ctx: ToolContext
    room: int
    accepts_images: bool
    content: list[Content] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    seen: set[tuple[Path, int | None, int | None]] = field(default_factory=set)

    async def add(self, mention: Mention, *, only_inside: bool) -> None:
        target = await self._meant(mention)
        if target is None and not mention.surely_a_path:
            return
        target = target or mention.readings[-1]
        try:
            await self._attach(target, only_inside)
        except (OSError, PerdureError) as error:
            cause = (isinstance(error, OSError) and error.strerror) or str(error)
            self.problems.append(one_line(f"Did not attach @{target.name}: {cause}".rstrip("."), 600) + ".")

    async def _meant(self, mention: Mention) -> Target | None:
        workspace = self.ctx.workspace
        for target in mention.readings:
            with suppress(OSError, ValueError, PerdureError):
                if await workspace.stat(await look_alike(workspace, await workspace.resolve(target.name))):
                    return target
        return None

    async def _attach(self, target: Target, only_inside: bool) -> None:
        workspace, name = self.ctx.workspace, target.name
        path, _ = await find_path(workspace, name)
        if (path, target.first, target.last) in self.seen:
            return
        self.seen.add((path, target.first, target.last))
        if only_inside and not path.is_relative_to(workspace.root):
            raise PerdureError("a command or skill can attach only what is in the working folder")
        if len(self.names) >= (most := self.ctx.config(Config).max_files):
            raise PerdureError(f"a message can have {most} files")
        self._require_room(MIN_BYTES)
        if (found := await workspace.stat(path)) and found.kind == "folder":
            await self._folder(path, name)
        elif is_dotenv(Path(name).name) or await asyncio.to_thread(holds_secrets, path):
            raise PerdureError("it holds secrets. The agent can ask you to let it read the file")
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            await self._image(path, name)
        else:
            await self._file(path, target)

    async def _file(self, path: Path, target: Target) -> None:
        first = target.first or 1
        wanted = target.last - first + 1 if target.last else MAX_LINES
        window = Window(first, min(wanted, MAX_LINES), MAX_LINE_CHARS, min(self.room, MAX_FILE_BYTES))
        await read_window(self.ctx, path, target.name, window)
        if (first, window.last) == (1, window.total):
            extent = _count(window.last, "line", "lines")
        else:
            extent = f"line {first}" if window.last == first else f"lines {first}-{window.last}"
            extent += f" of {window.total}" if window.total else ""
        self._put("file", target.name, extent, show_window(window, "Read the file for the others."))

    async def _folder(self, path: Path, name: str) -> None:
        workspace, lines, size = self.ctx.workspace, list[str](), 0
        entries = await workspace.list(path)
        for entry in entries[:MAX_ENTRIES]:
            try:
                found = await workspace.stat(path / entry)
            except (OSError, PerdureError):
                found = None
            line = printable_path(Path(entry)) + "/" * bool(found and found.kind == "folder")
            if (size := size + len(line.encode()) + 1) > self.room:
                break
            lines.append(line)
        extent = _count(len(entries), "entry", "entries")
        if len(lines) < len(entries):
            extent = f"{len(lines)} of {extent}"
        self._put("folder", name, extent, "\n".join([*lines, f"[{extent}]"]))

    async def _image(self, path: Path, name: str) -> None:
        if not self.accepts_images:
            raise PerdureError("this model does not accept images. /model switches to another")
        self._require_room(IMAGE_TOKENS * 4)
        require_file(await self.ctx.workspace.stat(path), name)
        data = await self.ctx.workspace.read(path, 0, images.MAX_SOURCE_BYTES + 1)
        image = await asyncio.to_thread(images.normalise, data)
        extent = f"{image.width}x{image.height}"
        self._put("image", name, extent, f"It follows, at {extent}.")
        self.content.append(Image(media_type=image.media_type, blob=await self.ctx.store.keep(image.data)))
        self.room -= IMAGE_TOKENS * 4

    def _require_room(self, size: int) -> None:
        if self.room < size:
            raise PerdureError("this message has no room for it. The agent can read it")

    def _put(self, kind: str, name: str, extent: str, body: str) -> None:
        text = f"\n\n<{kind} path={json.dumps(name, ensure_ascii=False)}>\n{body}\n</{kind}>"
        self.content.append(Text(text=text))
        self.names.append(f"{one_line(name, 200)} ({extent})")
        self.room -= len(text.encode())


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
