"""The bodies and query strings that the API accepts."""

from typing import Annotated, Literal, TypeVar

from pydantic import Base64Bytes, BaseModel, Field
from starlette.requests import Request

from ...core.errors import TooLarge
from ...core.events import Target
from ...core.options import Options
from ...core.records import Typed
from ..rewinding import Scope

M = TypeVar("M", bound=BaseModel)

MAX_BODY_BYTES = 64 * 2**20
MAX_PAGE = 5000
MAX_SEQ = 2**53

Seq = Annotated[int, Field(ge=0, le=MAX_SEQ)]
Start = Annotated[int, Field(ge=-MAX_SEQ, le=MAX_SEQ)]


class Draft(Typed):
    id: str = Field(default="", max_length=200)
    text: str = ""
    images: tuple[Base64Bytes, ...] = ()


class NewSession(Typed):
    id: str | None = None
    options: Options = Options()
    message: Draft | None = None


class Edit(Typed):
    text: str | None = None
    target: Target | None = None


class Stop(Typed):
    keep_inbox: bool = False


class Slash(Typed):
    name: str
    args: str = ""
    command_id: str | None = Field(default=None, min_length=1, max_length=200)


class Discard(Typed):
    at: Seq | None = None


class Branch(Typed):
    at: Seq | None = None
    worktree: bool = False
    new_id: str | None = None


class Point(Typed):
    to: Seq


class Rewind(Point):
    scope: Scope = "both"
    expect: str | None = None


class Removal(Typed):
    discard: tuple[str, ...] = ()


class Deletion(Typed):
    subagents: bool = False


class Listing(Typed):
    limit: int = Field(default=200, ge=1, le=MAX_PAGE)


class Search(Typed):
    q: str = Field(max_length=500)
    limit: int = Field(default=50, ge=1, le=200)


class Page(Typed):
    start: Start = 0
    limit: int = Field(default=1000, ge=1, le=MAX_PAGE)


class Following(Typed):
    start: Start = 0
    follow: bool = True
    items: bool = False


class Step(Typed):
    before: Seq


class Export(Typed):
    format: Literal["markdown", "jsonl"] = "markdown"


class Completion(Typed):
    path: str = Field(max_length=4096)


def query(request: Request, shape: type[M]) -> M:
    return shape.model_validate(dict(request.query_params))


async def body(request: Request, shape: type[M]) -> M:
    """An empty body is `{}`."""
    refusal = TooLarge(f"the request is over the limit of {MAX_BODY_BYTES // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise refusal
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY_BYTES:
            raise refusal
    return shape.model_validate_json(data or b"{}")
