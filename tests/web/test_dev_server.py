"""A session's server, reached by its next command and by a browser."""

import os
import socket
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.async_api import expect

from perdure.testing import call
from support.plugins import needs
from support.waiting import eventually

SERVER = r"""
import base64, hashlib, http.server

PAGE = '''<body><script>
new WebSocket(`ws://${location.host}/`).onmessage = (event) => (document.body.textContent = event.data);
</script>'''

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
            status, body = 101, b"\x81\x08reloaded"
            headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
            headers["Sec-WebSocket-Accept"] = base64.b64encode(digest).decode()
        else:
            status, body = 200, PAGE.encode()
            headers = {"Content-Type": "text/html", "Content-Length": len(body)}
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

http.server.ThreadingHTTPServer(("127.0.0.1", 3000), Handler).serve_forever()
"""
FETCH = "curl -sS localhost:3000"


def status_of(link, *, user=None, **headers):
    """Root can make a socket that is another user's."""
    url = urlsplit(link)
    with socket.socket() as client:
        if user:
            os.fchown(client.fileno(), user, user)
        client.connect(("127.0.0.1", url.port))
        fields = "".join(f"{name}: {value}\r\n" for name, value in ({"Host": url.netloc} | headers).items())
        client.sendall(f"GET / HTTP/1.1\r\n{fields}\r\n".encode())
        return int(client.recv(4096).split()[1])


@needs("sandbox", "jobs")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives a session a network")
async def test_a_dev_server_answers_the_next_call_and_a_browser_after_a_kill(mortal, model, tab):
    (mortal.cwd / "server.py").write_text(SERVER)
    model.add(
        call("bash", command=f"{sys.executable} -S server.py", run_in_background=True),
        call("bash", command=f"until {FETCH} 2>/dev/null; do sleep 0.05; done; echo kept >/tmp/note"),
        "It runs.",
        *[call("bash", command=f"cat /tmp/note; {FETCH}"), "Done."] * 2,
    )
    session = await mortal.run()
    chat = await tab(session.id)
    link = chat.locator(".note a")
    await expect(link.locator("..")).to_contain_text("Port 3000")
    url = await link.get_attribute("href")

    mortal.worker.kill()
    async with chat.context.expect_page() as opened:
        await link.click()
    page = await opened.value
    await expect(page.locator("body")).to_have_text("reloaded")
    assert await page.evaluate("[opener, localStorage.length, location.hostname.split('.')[0]]") == [
        None,
        0,
        "3000",
    ]

    assert status_of(url) == 200
    assert status_of(url.replace("//3000.", "//3001.")) == 502
    for host in ("localhost", "3000.rebound.test", "3000.guessed.localhost"):
        assert status_of(url, Host=f"{host}:{urlsplit(url).port}") == 403
    assert status_of(url, Origin="https://elsewhere.test") == 403
    assert status_of(url, **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}) == 403
    if os.geteuid() == 0:
        assert status_of(url, user=12345) == 403

    mortal.worker.start()
    await session.ask()
    other = await mortal.run()
    _, before, after = (result.message.text for result in await session.results())
    assert "new WebSocket" in before
    assert after == f"kept\n{before}"
    (refused,) = await other.results()
    assert refused.meta["exit_code"] == 7
    assert "kept" not in refused.message.text
    assert len(await session.events("sandbox/port-opened")) == 1

    listening = (one for one in psutil.net_connections("tcp") if one.status == "LISTEN")
    (door,) = (one for one in listening if one.laddr == ("127.0.0.1", urlsplit(url).port))
    await session.signal("close")
    await eventually(lambda: door not in psutil.net_connections("tcp"), "the link to close with the session")
