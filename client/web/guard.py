"""Who may talk to the server, and what a browser may do with its answers."""

import secrets
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...host.gate.pages import LOOPBACK_HOST
from ...host.gate.peers import TRUST_VARIABLE, Peers, trusts_users
from .problems import problem

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class Guard:
    """The token travels in a header. A cookie would also be sent to every other port of this host."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()
        # The token alone would not do: Linux shows every user the address that a browser is started with.
        self._peers = None
        with suppress(OSError):
            self._peers = None if trusts_users() else Peers()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        private = scope["path"].startswith("/api")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-store" if private else "no-cache"
                MutableHeaders(scope=message).update({**HEADERS, "Cache-Control": caching})
            await send(message)

        await (self._refusal(scope, private) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope, private: bool) -> Response | None:
        if self._peers and not self._peers.is_own(scope["client"], scope["server"]):
            return problem(403, "BAD_USER", f"this server obeys only its owner, unless {TRUST_VARIABLE}=1")
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not LOOPBACK_HOST.fullmatch(host):
            return problem(403, "BAD_HOST", "this server answers only as 127.0.0.1 or localhost")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return problem(403, "BAD_ORIGIN", "pages from other origins may not call this server")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if private and not (
            scheme.lower() == "bearer" and secrets.compare_digest(token.encode(), self._token)
        ):
            return problem(401, "BAD_TOKEN", "this needs the token in the address that `perdure web` printed")
        return None
