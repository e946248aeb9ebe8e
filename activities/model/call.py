"""The `call_model` activity: one attempt at the request that a log head implies."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from ...core import blobs
from ...core.activity_types import Aside, CallModel
from ...core.errors import Failure, ModelError, PerdureError, StoreUnavailable
from ...core.messages import Source, Usage
from ...core.records import explain
from ...core.requests import CallConfig, Reply
from ...core.stream import Chunk, Finish, Frame
from ..context import Services, session_id
from ..heartbeat import cancel_requested, heartbeating
from . import asides
from .assembly import Assembly
from .fallbacks import as_learned, send
from .hooks import ASSISTANT_STREAM, LLM_STREAM, Listeners, listeners_at
from .live import broadcast
from .offer import Offer
from .packing import Packed
from .recording import Recorder
from .request import ModelRequest, derive, offer_of
from .room import Size, check_room
from .routes import find_route


async def call_model(services: Services, call: CallModel) -> Reply:
    """A provider's failure is returned. Only a lost store or a departing worker raises."""
    attempt = _Attempt(services, session_id(), call)
    async with heartbeating(lambda: attempt.assembly.tail or None, attempt.recorder.progress):
        try:
            with attempt.recorder.listening():
                return await attempt.run()
        except asyncio.CancelledError:
            if not cancel_requested():
                raise
            return await attempt.keep(attempt.assembly.interrupted())


class _Attempt:
    def __init__(self, services: Services, session: str, call: CallModel) -> None:
        self._services, self._session, self._call = services, session, call
        self.assembly = Assembly(secrets.token_hex(8))
        self.recorder = Recorder(services.store, call.head)
        self._stream = Packed()
        self._offer = Offer(())
        self._spent: Usage | None = None
        """On a reply that was thrown away."""

    async def run(self) -> Reply:
        try:
            return await self.keep(await self._receive())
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
        await self._services.store.put_blobs(stored)
        usage = self._spent + (reply.usage or Usage()) if self._spent else reply.usage
        return reply.replace(message=message, stream=stream, usage=usage, sends=await self.recorder.sends())

    async def _receive(self) -> Reply:
        services, head, aside = self._services, self._call.head, self._call.aside
        async with services.views.at(self._session, head, exact=True) as view:
            header, late, whole, state = view.header, view.late, list(view.surface), view.fold.session
            start = Frame(kind="start", stream=self.assembly.message.id, turn=state.turn, step=state.step)
            middleware = listeners_at(LLM_STREAM, services, head, view.fold)
            watchers = listeners_at(ASSISTANT_STREAM, services, head, view.fold)
            surface = asides.shown_to(aside, whole) if aside else whole
            size = Size.of(state)
            # A request without the conversation runs beside the step's, whose caches it must not evict.
            alone = aside is not None and aside.through_seq is None
            cache = {} if alone else view.cache
            self.recorder.follow(() if alone else whole, cache)
            spare = aside and asides.spare_tokens(aside, state, len(surface))
        if header is None:
            raise PerdureError("The session has made no request yet.", code="NO_MODEL")
        header = header.replace(tools=None) if alone else header
        self._offer = offer_of(header, late, cache)
        source = Source(kind="model", name=header.config.model)
        self.assembly.message = self.assembly.message.replace(source=source)
        async with AsyncExitStack() as stack:
            live = broadcast(services.store, self._session, start, watchers)
            show = None if aside else await stack.enter_async_context(live)
            found = await find_route(services.settings, services.registry, header.config, in_turn=True)
            route = as_learned(found, header.config.model)
            check_room(route, size, aside=bool(aside))
            store, session, instruction = services.store, self._session, aside and aside.instruction
            request = await derive(
                store, session, route, header, surface, instruction, cache=cache, late=late
            )
            if aside:
                configs = asides.configs_for(aside, header, route, whole, spare)
                return await self._ask_aside(aside, middleware, request, configs)
            await self._read(_chain(middleware, request), show)
        return self.assembly.reply(step=start.step)

    async def _ask_aside(
        self, aside: Aside, middleware: Listeners, request: ModelRequest, configs: list[CallConfig]
    ) -> Reply:
        config, *others = configs
        await self._read(_chain(middleware, replace(request, config=config)), None)
        reply = self.assembly.reply()
        if not (others and asides.wants_another(aside, reply)):
            return reply
        self._spent, self._stream = reply.usage, Packed()
        self.assembly = Assembly(reply.message.id)
        self.assembly.message = reply.message.replace(content=(), replay_state=None)
        return await self._ask_aside(aside, middleware, request, others)

    async def _read(self, chunks: AsyncGenerator[Chunk], show: Callable[[Chunk], None] | None) -> None:
        async with aclosing(chunks):
            async for chunk in chunks:
                self.assembly.add(chunk)
                self._stream.add(chunk)
                if show:
                    show(chunk)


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
        async with aclosing(send(request)) as chunks:
            async for chunk in chunks:
                yield chunk
    except Exception as error:
        failure = _failure(error)
        yield Finish(reason="error", failure=failure.replace(message=request.route.redact(failure.message)))


def _failure(error: Exception) -> Failure:
    if isinstance(error, ModelError):
        return error.failure
    return Failure(message=explain(error), code=error.code if isinstance(error, PerdureError) else "UNKNOWN")
