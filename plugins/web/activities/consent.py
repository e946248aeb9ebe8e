"""Which URLs a session may fetch. A URL can carry data out, so one that the model wrote needs a grant."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import httpx

from ....plugin import ApprovalRequest, Head, NeedsApproval, ToolContext, ToolError
from ....plugin.events import ToolAnswered, UserMessage
from ...approvals.records import SessionGrants
from ...sandbox.records import SANDBOX_DENIED, Probed, WorkerConfig, access_of, allows, lasting_grants

_PREFIX = "fetch:"
_URL = r"""(?i)(https?://|(?<![\w@/.-])(?=[\w-]+(\.[\w-]+)+/))[^\s<>"`]+"""
_CLOSING = ".,;:!?)]}'*"


@dataclass
class Consent:
    """For one call, with its redirects."""

    ctx: ToolContext
    vouched: bool | None = None
    """The first URL came from the user or a search, so the model chose no part of it or of its redirects."""
    inherited: set[str] = field(default_factory=set)

    async def require(self, url: httpx.URL) -> None:
        """Before the host is looked up, which would itself carry its name out."""
        ctx, host = self.ctx, url.raw_host.decode().lower().removesuffix(".")
        port = url.port or (443 if url.scheme == "https" else 80)
        if (probed := ctx.state(Probed)) is None:
            return
        ceiling = ctx.services.settings.section("sandbox", WorkerConfig)
        limits = (ceiling.allow_hosts, probed.readiness.hosts)
        if not all(hosts is None or allows(hosts, host, port) for hosts in limits):
            message = f"this worker's allow_hosts do not include {host}, so nobody can approve it."
            raise ToolError(message, code=SANDBOX_DENIED)
        grants = (lasting_grants(ctx.fold) - {"danger-full-access"}) | ctx.approved
        # Plan mode suspends grants so that nothing is changed, and reading a page changes nothing.
        access = access_of(ctx.session.options, planning=False, grants=grants)
        access = access.under(ceiling.highest, None).under(probed.readiness.highest, None)
        if self.vouched or not access.confined:
            return
        if self.vouched is None:
            self.vouched = _plain(url) in await self._given_urls()
        if not (
            self.vouched or allows(access.hosts, host, port) or _PREFIX + host in grants | self.inherited
        ):
            reason = f"web_fetch asks to open pages of {host}, now and for the rest of the session."
            raise NeedsApproval(ApprovalRequest(grant=_PREFIX + host, reason=reason, lasting=True))

    async def _given_urls(self) -> set[str]:
        """A subagent cannot ask, so it also has those of the sessions above it, and their hosts."""
        store, header = self.ctx.store, self.ctx.session.session
        given, _ = await self._read(self.ctx.head)
        while header.origin == "subagent" and (parent := await store.session(header.parent_session or "")):
            urls, grants = await self._read(parent.head)
            given, header = given | urls, parent.header
            self.inherited |= grants
        return given

    async def _read(self, head: Head) -> tuple[set[str], set[str]]:
        urls, lasting = set[str](), SessionGrants()
        async for event in self.ctx.store.read(head):
            lasting.apply(event)
            match event.body:
                case UserMessage(source=source) as typed if (
                    source.kind == "user" and event.surface_op == "append"
                ):
                    urls.update(url for found in re.finditer(_URL, typed.text) for url in _readings(found[0]))
                case ToolAnswered(name="web_search", meta={"urls": list(found)}):
                    urls.update(map(str, found))
        plain = set[str]()
        for url in urls:
            with suppress(httpx.InvalidURL, ValueError):
                plain.add(_plain(httpx.URL(url)))
        return plain, set(lasting.grants)


def _readings(text: str) -> list[str]:
    """The marks at the end may belong to the sentence, and people leave the scheme out."""
    url = text if text.lower().startswith(("http://", "https://")) else f"https://{text}"
    shortest = len(url.rstrip(_CLOSING))
    return [url[:end] for end in range(shortest, min(len(url), shortest + 4) + 1)]


def _plain(url: httpx.URL) -> str:
    """What is sent of it."""
    return f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
