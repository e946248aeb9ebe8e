"""The HTTP API: each route is a call or two of `AgentClient`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from ...core.errors import SetupError
from ...core.events import Answer
from ...core.options import Adjustable, Options
from ...core.wire import Prompt
from ..agents import AgentClient
from ..continuing import go_on
from ..display import Display
from ..items import Entry
from ..sessions import parent_of
from . import choices, inbox, shapes, stream
from .routing import Handler, calling, part, route
from .shapes import body, query


class Api:
    def __init__(self, agents: AgentClient, defaults: Options) -> None:
        self._agents, self._defaults = agents, defaults

    def routes(self) -> list[Route]:
        table: list[tuple[str, str, Handler]] = [
            ("GET", "/choices", self.choices),
            ("GET", "/folders", self.folders),
            ("GET", "/blobs/{digest}", self.blob),
            ("POST", "/sessions", self.start),
            ("GET", "/sessions/{id}", self.session),
            ("DELETE", "/sessions/{id}", calling(self._agents.delete, shapes.Deletion)),
            ("GET", "/sessions/{id}/events", self.events),
            ("GET", "/sessions/{id}/items", self.items),
            ("GET", "/sessions/{id}/stream", self.stream),
            ("GET", "/sessions/{id}/export", self.export),
            ("POST", "/sessions/{id}/followup", self._saying(self._agents.followup)),
            ("POST", "/sessions/{id}/steer", self._saying(self._agents.steer)),
            ("POST", "/sessions/{id}/inject", self._saying(self._agents.inject)),
            ("GET", "/sessions/{id}/inbox/{message}", self.queued),
            ("PATCH", "/sessions/{id}/inbox/{message}", self.edit),
            ("DELETE", "/sessions/{id}/inbox/{message}", self.remove),
            ("POST", "/sessions/{id}/cancel", calling(self._agents.cancel, shapes.Stop)),
            ("POST", "/sessions/{id}/continue", calling(partial(go_on, self._agents))),
            ("POST", "/sessions/{id}/resend", self.resend),
            ("POST", "/sessions/{id}/answer", self.answer),
            ("POST", "/sessions/{id}/configure", self.configure),
            ("POST", "/sessions/{id}/command", calling(self._agents.command, shapes.Slash)),
            ("GET", "/sessions/{id}/fork", self.fork_choices),
            ("POST", "/sessions/{id}/fork", self.fork),
            ("POST", "/sessions/{id}/merge", calling(self._agents.merge)),
            ("DELETE", "/sessions/{id}/worktree", calling(self._agents.remove_worktree, shapes.Removal)),
            ("GET", "/sessions/{id}/rewind", calling(self._agents.rewind_points)),
            ("POST", "/sessions/{id}/rewind/preview", calling(self._agents.preview_rewind, shapes.Point)),
            ("POST", "/sessions/{id}/rewind", calling(self._agents.rewind, shapes.Rewind)),
            ("POST", "/sessions/{id}/close", calling(self._agents.close)),
            ("POST", "/sessions/{id}/recover", self.recover),
        ]
        return [route(*row) for row in table]

    async def choices(self, _: Request) -> choices.Choices:
        return await choices.choices(self._defaults)

    async def folders(self, request: Request) -> list[str]:
        return await asyncio.to_thread(choices.folders_like, query(request, shapes.Completion).path)

    async def blob(self, request: Request) -> Response:
        """Whatever it holds, no browser will render it as a document."""
        data = await self._agents.blob(part(request, "digest"))
        headers = {"Content-Disposition": "attachment"}
        return Response(data, media_type="application/octet-stream", headers=headers)

    async def start(self, request: Request) -> object:
        asked = await body(request, shapes.NewSession)
        exists = asked.id and await self._agents.head(asked.id)
        options = choices.options_for(asked.options, Options() if exists else self._defaults)
        prompt = asked.message and await self._compose(asked.message)
        id = await self._agents.start(prompt, id=asked.id, options=options)
        await self._agents.wait_until_open(id)
        return {"id": id}

    async def session(self, request: Request) -> object:
        id = part(request)
        status, stored = await self._agents.status(id), await self._agents.store.session(id)
        parent = stored and await parent_of(self._agents.store, stored)
        return {
            "status": status,
            "header": stored and stored.header,
            "has_parent": parent is not None,
            "ui_url": self._agents.ui_url(id),
        }

    async def events(self, request: Request) -> object:
        page = query(request, shapes.Page)
        return await self._agents.events(part(request), start=page.start, limit=page.limit)

    async def items(self, request: Request) -> list[Entry]:
        page, display = query(request, shapes.Page), Display()
        events = await self._agents.events(part(request), start=page.start, limit=page.limit)
        return [Entry(seq=event.seq, items=tuple(display.take(event))) for event in events]

    async def stream(self, request: Request) -> Response:
        asked, last = query(request, shapes.Following), request.headers.get("last-event-id")
        start = stream.position_after(last) if last else asked.start
        id = await self._known(request)
        return EventSourceResponse(
            stream.messages(self._agents, id, start, follow=asked.follow, items=asked.items)
        )

    async def export(self, request: Request) -> Response:
        pieces = self._agents.export(await self._known(request), format=query(request, shapes.Export).format)
        return StreamingResponse(pieces, media_type="text/plain")

    def _saying(self, verb: Callable[[str, Prompt], Awaitable[str]]) -> Handler:
        async def say(request: Request) -> object:
            await inbox.require_room(self._agents, part(request))
            return {"id": await verb(part(request), await self._compose(await body(request, shapes.Draft)))}

        return say

    async def queued(self, request: Request) -> object:
        return await inbox.queued_message(self._agents, part(request), part(request, "message"))

    async def edit(self, request: Request) -> None:
        id, message_id, edit = part(request), part(request, "message"), await body(request, shapes.Edit)
        if edit.text is None and edit.target is None:
            raise SetupError("give the new `text`, a `target`, or both", code="INVALID")
        queued = await inbox.queued_message(self._agents, id, message_id)
        if edit.text is None:
            await self._agents.replace(id, message_id, target=edit.target)
        else:
            images = tuple(block for block in queued.content if block.type == "image")
            prompt = Prompt(text=edit.text or None, content=images)
            await inbox.rewrite(self._agents, id, message_id, prompt, edit.target)

    async def remove(self, request: Request) -> None:
        await self._agents.remove(part(request), part(request, "message"))

    async def resend(self, request: Request) -> object:
        return {"ids": await self._agents.resend(part(request), at=(await body(request, shapes.Discard)).at)}

    async def answer(self, request: Request) -> None:
        given = await body(request, Answer)
        if given.id is None:
            raise SetupError("give the `id` of the question", code="INVALID")
        await self._agents.answer(part(request), given.id, **given.model_dump(exclude={"id"}))

    async def configure(self, request: Request) -> None:
        await self._agents.configure(part(request), await body(request, Adjustable))

    async def fork_choices(self, request: Request) -> object:
        status = await self._agents.status(part(request))
        return {"no_worktree": await asyncio.to_thread(choices.why_no_worktree, status)}

    async def fork(self, request: Request) -> object:
        asked = await body(request, shapes.Branch)
        made = asked.new_id and await self._agents.store.session(asked.new_id)
        if made and (made.header.origin, made.header.parent_session) == ("fork", part(request)):
            return {"id": asked.new_id}
        return {"id": await self._agents.fork(part(request), **dict(asked))}

    async def recover(self, request: Request) -> None:
        await self._agents.recover(part(request))

    async def _compose(self, draft: shapes.Draft) -> Prompt:
        return await self._agents.compose(Prompt(id=draft.id, text=draft.text or None), images=draft.images)

    async def _known(self, request: Request) -> str:
        """The session's id. An unknown one is refused before a streamed answer has begun."""
        await self._agents.events(id := part(request), start=-1, limit=1)
        return id
