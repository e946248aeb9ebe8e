"""The `call_model` activity: one attempt at the request that a log head implies."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing
from itertools import takewhile

from ...core import blobs
from ...core.calls import Aside, CallModel
from ...core.errors import Failure, ModelError, PerdureError, StoreUnavailable
from ...core.messages import Source
from ...core.records import explain
from ...core.requests import Header, Reply
from ...core.stream import Chunk, Finish, Frame
from ..context import Services, session_id
from ..heartbeat import cancel_requested, heartbeating
from ..views import Shown
from .assembly import Assembly
from .hooks import ASSISTANT_STREAM, LLM_STREAM, Listeners, listeners_at
from .live import broadcast
from .offer import Offer
from .packing import Packed
from .request import ModelRequest, derive, offer_of
from .routes import resolve


async def call_model(services: Services, call: CallModel) -> Reply:
    """A provider's failure is returned. Only a lost store or a departing worker raises."""
    attempt = _Attempt(services, session_id(), call)
    async with heartbeating(lambda: attempt.assembly.tail or None):
        try:
            return await attempt.run()
        except asyncio.CancelledError:
            if not cancel_requested():
                raise
            return await attempt.keep(attempt.assembly.interrupted())


class _Attempt:
    def __init__(self, services: Services, session: str, call: CallModel) -> None:
        self._services, self._session, self._call = services, session, call
        self.assembly = Assembly(secrets.token_hex(8))
        self._stream = Packed()
        self._offer = Offer(())

    async def run(self) -> Reply:
        try:
            await self._receive()
            return await self.keep(self.assembly.reply())
        except StoreUnavailable:
            raise
        except Exception as error:
            reply = self.assembly.failed(_failure(error))
            if isinstance(error, _MiddlewareError):
                reply = reply.replace(fatal=True)
            return await self.keep(reply)

    async def keep(self, reply: Reply) -> Reply:
        """Store what is too large to travel, and the stream of a reply that did not come whole."""
        stored: blobs.Blobs = {}
        message = blobs.offload(self._offer.restored(reply.message), stored)
        whole = reply.finish in ("stop", "tool-calls")
        stream = blobs.keep(self._stream.to_json(), stored) if self._stream and not whole else None
        if stored:
            await self._services.store.put_blobs(stored)
        return reply.replace(message=message, stream=stream)

    async def _receive(self) -> None:
        services, head, aside = self._services, self._call.head, self._call.aside
        async with services.views.at(self._session, head, exact=True) as view:
            header, surface, state = view.header, list(view.surface), view.fold.session
            start = Frame(kind="start", stream=self.assembly.message.id, turn=state.turn, step=state.step)
            middleware = listeners_at(LLM_STREAM, services, head, view.fold)
            watchers = listeners_at(ASSISTANT_STREAM, services, head, view.fold)
        if header is None:
            raise PerdureError("The session has made no request yet.", code="NO_MODEL")
        self._offer = offer_of(header, view.cache)
        if aside:
            header, surface = _set_aside(header, surface, aside)
        source = Source(kind="model", name=header.config.model)
        self.assembly.message = self.assembly.message.replace(source=source)
        async with AsyncExitStack() as stack:
            live = broadcast(services.store, self._session, start, watchers)
            show = None if aside else await stack.enter_async_context(live)
            route, instruction = resolve(services, header.config), aside and aside.instruction
            store, session = services.store, self._session
            request = await derive(store, session, route, header, surface, instruction, cache=view.cache)
            await self._read(await stack.enter_async_context(aclosing(_chain(middleware, request))), show)

    async def _read(self, chunks: AsyncGenerator[Chunk], show: Callable[[Chunk], None] | None) -> None:
        async for chunk in chunks:
            self.assembly.add(chunk)
            self._stream.add(chunk)
            if show:
                show(chunk)


def _set_aside(header: Header, surface: list[Shown], aside: Aside) -> tuple[Header, list[Shown]]:
    # A replacement has a later seq than the nodes after it, so the cut is by position.
    before = len(list(takewhile(lambda shown: shown.event.seq != aside.through_seq, surface)))
    if before == len(surface):
        raise PerdureError(f"Event {aside.through_seq} is not on the surface.", code="INVALID_REQUEST")
    cap = min(filter(None, (aside.max_tokens, header.config.max_tokens)), default=None)
    return header.replace(config=header.config.replace(max_tokens=cap)), surface[: before + 1]


class _MiddlewareError(PerdureError):
    pass


async def _chain(middleware: Listeners, request: ModelRequest) -> AsyncGenerator[Chunk]:
    """Each layer's generators are closed with it, so that a connection never waits for the collector."""
    async with AsyncExitStack() as stack:

        def opened(chunks: AsyncGenerator[Chunk]) -> AsyncGenerator[Chunk]:
            stack.push_async_callback(chunks.aclose)
            return chunks

        if not middleware:
            async for chunk in opened(_dispatch(request)):
                yield chunk
            return
        (context, listener), *inner = middleware
        try:
            outer = listener(context, request, lambda other=None: opened(_chain(inner, other or request)))
            async for chunk in opened(outer):
                yield chunk
        except (StoreUnavailable, _MiddlewareError):
            raise
        except Exception as error:
            failure = _failure(error)
            message = request.route.redact(f"{context.entry.id}: {failure.message}")
            raise _MiddlewareError(message, code=failure.code) from None


async def _dispatch(request: ModelRequest) -> AsyncGenerator[Chunk]:
    """The adapter's chunks. Its failure is the last of them."""
    try:
        async with aclosing(request.route.adapter(request)) as chunks:
            async for chunk in chunks:
                yield chunk
    except Exception as error:
        failure = _failure(error)
        yield Finish(reason="error", failure=failure.replace(message=request.route.redact(failure.message)))


def _failure(error: Exception) -> Failure:
    if isinstance(error, ModelError):
        return error.failure
    return Failure(message=explain(error), code=error.code if isinstance(error, PerdureError) else "UNKNOWN")
