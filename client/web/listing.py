"""The routes that list sessions and search them."""

from typing import Any

from pydantic import Field
from starlette.requests import Request
from starlette.routing import Route

from ...core.records import Typed, one_line
from ...store.base import Query, StoredSession
from ..agents import AgentClient
from ..places import place_of, short_names
from ..stages import job_in, wanted_of_user, works_between_turns
from . import shapes
from .routing import part, route
from .shapes import Seq, query

_SUMMARY = {"id", "title", "cwd", "workspace", "model", "status", "phase", "steps", "last_reason"}


class GroupedSearch(Typed):
    q: str = Field(max_length=500)
    start: Seq = 0
    limit: int = Field(default=20, ge=1, le=shapes.MAX_PAGE)
    session: str | None = None
    skip: Seq = 0
    hits: int = Field(default=3, ge=1, le=shapes.MAX_PAGE)


def routes(agents: AgentClient) -> list[Route]:
    async def sessions(request: Request) -> object:
        return list(map(_summary, await agents.sessions(limit=query(request, shapes.Listing).limit)))

    async def overview(request: Request) -> object:
        total = await agents.store.count()
        listed = await agents.overview(limit=query(request, shapes.Listing).limit)
        names = short_names(place_of(stored.status) for stored in listed)
        summaries = [_summary(stored) | {"folder": names[place_of(stored.status)]} for stored in listed]
        return {"total": total, "sessions": summaries}

    async def subagents(request: Request) -> object:
        return list(map(_summary, await agents.subagents(part(request))))

    async def search(request: Request) -> object:
        asked = query(request, shapes.Search)
        return await agents.search(asked.q, limit=asked.limit)

    async def search_sessions(request: Request) -> object:
        asked = query(request, GroupedSearch)
        within = None if asked.session is None else {asked.session}
        found = await agents.store.search_sessions(
            Query(asked.q, asked.start, asked.limit, asked.skip, asked.hits, within)
        )
        groups = [
            matches.to_data() | {"summary": _summary(stored)}
            for matches in found.sessions
            if (stored := await agents.store.session(matches.session))
        ]
        return {"total": found.total, "sessions": groups}

    return [
        route("GET", "/sessions", sessions),
        route("GET", "/overview", overview),
        route("GET", "/sessions/{id}/subagents", subagents),
        route("GET", "/search", search),
        route("GET", "/search/sessions", search_sessions),
    ]


def _summary(stored: StoredSession) -> dict[str, Any]:
    wanted = wanted_of_user(stored.status)
    asked: dict[str, object] = {"question": one_line(wanted, 200)} if wanted else {}
    if works_between_turns(stored.status):
        asked["busy"] = True
    if job := job_in(stored.status):
        asked["job"] = job.line
    facts = {"header": stored.header, "updated_at": stored.updated_at, "waiting": bool(wanted)}
    return stored.status.model_dump(include=_SUMMARY, exclude_none=True) | facts | asked
