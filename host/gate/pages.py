"""Keeping other sites out of the Temporal UI. Their requests come from the owner's own browser."""

import io
import re
from email.message import Message
from http.client import HTTPException, parse_headers

# Any port, so that an SSH tunnel may use another. A name that merely resolves to loopback is refused.
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
MAX_HEAD_BYTES = 256 * 1024
END_OF_HEAD = b"\r\n\r\n"


class Refused(Exception):
    status = "403 Forbidden"

    def response(self) -> bytes:
        body = f"Perdure: {self}.\n".encode()
        head = f"HTTP/1.1 {self.status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
        return f"{head}Connection: close\r\n\r\n".encode() + body


def admit(received: bytes) -> bytes:
    """What to pass on for the start of a connection. The server then reads no second, unchecked request."""
    _check(*read_request(received))
    head, _, body = received.partition(END_OF_HEAD)
    first, *fields = head.split(b"\r\n")
    kept = [field for field in fields if not field.lower().startswith(b"connection:")]
    return b"\r\n".join([first, *kept, b"Connection: close"]) + END_OF_HEAD + body


def read_request(received: bytes) -> tuple[bytes, Message]:
    """Its method and headers."""
    head, ended, _ = received.partition(END_OF_HEAD)
    first, _, fields = head.partition(b"\r\n")
    if not ended:
        raise Refused(f"a request's headers must end within {MAX_HEAD_BYTES // 1024} KiB")
    try:
        return first.partition(b" ")[0], parse_headers(io.BytesIO(fields + END_OF_HEAD))
    except HTTPException:
        raise Refused("the request has too many headers, or too long a one") from None


def follows_a_link(method: bytes, headers: Message) -> bool:
    return method == b"GET" and headers.get("sec-fetch-dest") == "document"


def _check(method: bytes, headers: Message) -> None:
    if not LOOPBACK_HOST.fullmatch(host := str(headers.get("host", ""))):
        raise Refused("the Temporal UI answers only as 127.0.0.1 or localhost")
    from_here = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    by_a_link = follows_a_link(method, headers)
    if headers.get("origin", f"http://{host}") != f"http://{host}" or not (from_here or by_a_link):
        raise Refused("pages from other origins may not call the Temporal UI")
