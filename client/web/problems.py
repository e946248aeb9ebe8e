"""Errors as HTTP answers."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from ...core.errors import PerdureError, SetupError
from ...core.records import explain

_STATUSES = {
    "UNKNOWN_SESSION": 404,
    "UNKNOWN_BLOB": 404,
    "TOO_LARGE": 413,
    "UNREACHABLE": 503,
    "STACK_DOWN": 503,
    "STORE_UNAVAILABLE": 503,
}


def problem(status: int, code: str, message: str) -> JSONResponse:
    return JSONResponse({"error": {"code": code, "message": message}}, status)


async def answer_error(_: Request, error: Exception) -> JSONResponse:
    match error:
        case PerdureError(code=code):
            return problem(
                _STATUSES.get(code, 400 if isinstance(error, SetupError) else 409), code, str(error)
            )
        case HTTPException(status_code=status):
            return problem(status, HTTPStatus(status).name, error.detail)
        case _:
            return problem(400, "INVALID", explain(error))
