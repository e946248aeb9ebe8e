"""Every request here goes to a server that the test itself runs on loopback."""

import gzip
import inspect
import json
import os
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from perdure.core.config import Settings
from perdure.core.errors import SetupError, ToolError
from perdure.plugins.web.activities import WorkerConfig
from perdure.plugins.web.activities.addresses import is_allowed
from perdure.plugins.web.activities.download import download
from perdure.testing import call, calls

OURS = [ip_network("127.0.0.1")]
HTML = {"Content-Type": "text/html"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.seen.append((url.path, query := parse_qs(url.query), self.headers))
        page = self.server.pages[url.path]
        status, headers, body = page(query) if callable(page) else page
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for part in [body] if isinstance(body, bytes) else body:
                self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:

        def start(pages, host="127.0.0.1", port=0, tls=None):
            server = stack.enter_context(ThreadingHTTPServer((host, port), Handler))
            server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
            server.pages, server.seen, server.url = pages, [], f"http://{host}:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def names(monkeypatch):
    """The addresses that each made-up name resolves to, one for each look-up."""
    answers, real = {}, socket.getaddrinfo

    def resolve(host, *more, **options):
        name = host.decode() if isinstance(host, bytes) else host
        return real(answers[name].pop(0) if name in answers else host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return answers


def test_only_public_addresses_pass_the_guard_unless_their_network_is_opened():
    closed = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 168.63.129.16 169.254.1.1 172.31.0.1 192.0.0.170
        192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1
        64:ff9b::a00:1 64:ff9b:1::1 2001::1 2002:a00:1::1 fd00::1 fe80::1%1 fec0::1 ff0e::1"""
    public = "1.1.1.1 172.32.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101"
    assert [
        text for text in (closed + " " + public).split() if is_allowed(ip_address(text))
    ] == public.split()
    opened = [ip_network("10.1.0.0/16")]
    assert [is_allowed(ip_address(text), opened) for text in ("10.1.2.3", "10.2.0.1")] == [True, False]


async def test_by_default_loopback_is_refused_in_any_spelling_and_search_is_not_listed(world, model, serve):
    site = serve({"/": (200, HTML, b"private")})
    hosts = ["127.0.0.1", "2130706433", "127.1", "[::ffff:127.0.0.1]"]
    model.add(calls(*(call("web_fetch", url=f"http://{host}:{site.server_port}/") for host in hosts)), "No.")
    session = await world.run(using=["web"])
    assert [result.error.code for result in await session.results()] == ["WEB_ADDRESS_REFUSED"] * 4
    assert site.seen == []
    assert model.requests[0].tools == ["web_fetch"]


async def test_pages_come_as_text_within_limits_and_redirects_are_checked(configured, model, serve, tmp_path):
    other = serve({"/": (200, HTML, b"private")}, "127.0.0.2")
    packed = {"Content-Encoding": "gzip"}
    page = (
        b"<h1>Guide</h1><script>evil()</script><a href=next>More</a><img alt=logo src='data:image/png,AAAA'>"
    )
    site = serve(
        {
            "/old": (301, {"Location": "/docs/guide"}, b""),
            "/docs/guide": (200, HTML | packed, gzip.compress(page)),
            "/latin": (404, {"Content-Type": "text/plain; charset=ISO-8859-1"}, "café".encode("latin-1")),
            "/long": (200, {}, b"\xef\xbb\xbf" + b"x" * 100_001),
            "/away": (302, {"Location": other.url}, b""),
            "/file": (302, {"Location": tmp_path.as_uri()}, b""),
            "/loop": (302, {"Location": "/loop"}, b""),
            "/endless": (200, HTML, iter(lambda: b"x" * 65536, None)),
            "/bomb": (200, HTML | packed, gzip.compress(bytes(20_000_000), 1)),
            "/cut": (200, HTML | packed, gzip.compress(page)[:-20]),
            "/binary": (200, {"Content-Type": "image/png"}, b"\x89PNG\0\0"),
        }
    )
    refusals = {
        "/away": "WEB_ADDRESS_REFUSED",
        "/file": "INVALID_ARGS",
        "/loop": "WEB_REDIRECTS",
        "/endless": "TOO_LARGE",
        "/bomb": "TOO_LARGE",
        "/cut": "WEB_BAD_CONTENT",
        "/binary": "WEB_BAD_CONTENT",
        "/" + "x" * 2048: "INVALID_ARGS",
    }
    paths = ["/old", "/latin", "/long", *refusals]
    model.add(calls(*(call("web_fetch", url=site.url + path) for path in paths)), "Read.")
    world = await configured(worker={"web": {"allow_networks": ["127.0.0.1"]}})
    session = await world.run(using=["spill", "web"])
    guide, latin, long = model.requests[1].texts("tool")[:3]
    assert guide.startswith(f"{site.url}/docs/guide (HTTP 200)")
    assert "# Guide" in guide and f"[More]({site.url}/docs/next)" in guide
    assert "evil" not in guide and "AAAA" not in guide
    assert "(HTTP 404)" in latin and latin.endswith("café")
    assert long.endswith("\n\n" + "x" * 100_000 + "\n\n[Cut at 100,000 of 100,001 characters.]")
    assert [result.error.code for result in (await session.results())[3:]] == list(refusals.values())
    assert other.seen == []

    def drip():
        while not threading.Event().wait(0.05):
            yield b"x"

    site.pages["/slow"] = (200, HTML, drip())
    model.add(call("web_fetch", url=f"{site.url}/slow"), "Too slow.")
    session = await world.run(using=[{"plugin": "web", "config": {"fetch_seconds": 0.3}}])
    assert (await session.results())[0].error.code == "TOOL_TIMEOUT"


async def test_the_connection_goes_to_the_address_that_was_checked(serve, names):
    site = serve({"/": (200, HTML, b"checked")})
    other = serve({"/": (200, HTML, b"private")}, "127.0.0.2", site.server_port)
    names["shifty.test"] = ["127.0.0.1", "127.0.0.2"]
    page = await download(f"http://shifty.test:{site.server_port}/", OURS, 1000)
    assert (page.text, other.seen) == ("checked", [])
    assert site.seen[0][2]["Host"] == f"shifty.test:{site.server_port}"


async def test_a_certificate_must_match_the_name_although_the_address_is_pinned(
    serve, names, monkeypatch, tmp_path
):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("right.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "server.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    monkeypatch.setattr(inspect.getmodule(download), "tls", lambda: ssl.create_default_context(cafile=file))
    site = serve({"/": (200, HTML, b"secure")}, tls=tls)
    site.pages["/away"] = (302, {"Location": f"https://wrong.test:{site.server_port}/"}, b"")
    names.update({"right.test": ["127.0.0.1"] * 2, "wrong.test": ["127.0.0.1"]})
    assert (await download(f"https://right.test:{site.server_port}/", OURS, 1000)).text == "secure"
    with pytest.raises(ToolError, match="mismatch"):
        await download(f"https://right.test:{site.server_port}/away", OURS, 1000)


@pytest.mark.parametrize("provider", ["searxng", "brave"])
async def test_searches_are_merged_and_the_key_stays_in_the_worker(
    configured, model, serve, monkeypatch, provider
):
    monkeypatch.setenv("BRAVE_API_KEY", secret := "a-brave-secret")

    def results(query):
        [words] = query["q"]
        if words == "refused":
            return 403, {}, secret.encode()
        field = {"searxng": "content", "brave": "description"}[provider]
        urls = ["https://both.test/", *(f"https://{words[0]}.test/{n}" for n in range(9))]
        found = {"results": [{"url": url, "title": words, field: "About it"} for url in urls]}
        return 200, {}, json.dumps({"web": found} if provider == "brave" else found).encode()

    site = serve({{"searxng": "/search", "brave": "/res/v1/web/search"}[provider]: results})
    world = await configured(worker={"web": {"search": {"provider": provider, "base_url": site.url}}})
    model.add(call("web_search", queries=["a & é", "b", "refused"]), call("web_search", queries=["refused"]))
    model.add("Found.")
    session = await world.run(using=["web"])
    merged, refused = model.requests[-1].texts("tool")
    hosts = [urlsplit(line).hostname for line in merged.splitlines() if line.startswith("https:")]
    assert hosts == ["both.test", *["a.test", "b.test"] * 3, "a.test"]
    assert "1. a & é\nhttps://both.test/\nAbout it" in merged and "'refused' failed" in merged
    assert refused.startswith("Error: the search provider answered with HTTP 403")
    _, query, headers = site.seen[0]
    assert query["format"] == ["json"] if provider == "searxng" else headers["X-Subscription-Token"] == secret
    [history] = await session.histories()
    stored = [
        *(e.to_json() for e in await session.events()),
        *(e.SerializeToString() for e in history.events),
    ]
    assert secret.encode() not in b"".join(stored)


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"search": {"provider": "altavista"}}, "searxng"),
        ({"search": {"provider": "brave", "key_env": "BRAVE"}}, "so that its value is masked"),
        ({"allow_networks": ["intranet"]}, "allow_networks"),
    ],
)
def test_a_bad_web_section_names_the_cause(section, cause):
    with pytest.raises(SetupError, match=cause):
        Settings(worker={"web": section}).section("web", WorkerConfig)
