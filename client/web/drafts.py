"""The page's drafts. The server keeps them, since a browser's storage is lost with the port."""

from pydantic import Base64Bytes
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...core.records import Typed
from ..agents import AgentClient
from ..drafts import Draft, Drafts, Name
from ..errors import unknown_session
from .routing import route
from .shapes import body, query


class Place(Typed):
    session: str


class ImagePlace(Place):
    name: Name


class Upload(ImagePlace):
    data: Base64Bytes


class Saving(Draft):
    replaces: dict[Name, int] = {}
    """The drafts that this one took over: the stamp of each, by its writer. One changed since then stays."""


def routes(agents: AgentClient) -> list[Route]:
    drafts = Drafts(agents.store)

    async def listing(request: Request) -> list[Draft]:
        if not (session := query(request, Place).session):
            await drafts.sweep()
        return [draft for draft in drafts.of(session) if draft.writer.startswith("page-")]

    async def save(request: Request) -> object:
        saving = await body(request, Saving)
        if saving.session and not await agents.head(saving.session):
            raise unknown_session(saving.session)
        drafts.write(Draft(**saving.model_dump(exclude={"replaces"})))
        for other in drafts.of(saving.session):
            if other.writer != saving.writer and other.stamp <= saving.replaces.get(other.writer, -1):
                drafts.drop(other)
        return {"missing": sorted(drafts.settle_images(saving.session) & set(saving.images))}

    async def put_image(request: Request) -> None:
        upload = await body(request, Upload)
        drafts.put_image(upload.session, upload.name, upload.data)

    async def image(request: Request) -> Response:
        place = query(request, ImagePlace)
        if (data := drafts.image(place.session, place.name)) is None:
            raise HTTPException(404, "no draft has that image")
        headers = {"Content-Disposition": "attachment"}
        return Response(data, media_type="application/octet-stream", headers=headers)

    return [
        route("GET", "/drafts", listing),
        route("PUT", "/drafts", save),
        route("GET", "/drafts/image", image),
        route("PUT", "/drafts/image", put_image),
    ]
