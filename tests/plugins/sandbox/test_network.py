"""Grants, against this file's own servers. Rules for other addresses are checked without connecting."""

import signal
import socket
import subprocess
import sys
from ipaddress import ip_address

import psutil
import pytest

from perdure.core.errors import SetupError
from perdure.plugins.sandbox.activities import network, proxy
from perdure.plugins.sandbox.records import Access
from support.waiting import eventually


def fetch(url, *flags):
    return f"curl -sS --fail-with-body --noproxy '' {' '.join(flags)} {url}"


async def test_only_named_hosts_are_reached_and_never_perdures_own(box, sites, monkeypatch):
    named, other, temporal, store = sites(), sites(), sites(), sites()
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"localhost:{temporal.server_port}")
    monkeypatch.setenv("PERDURE_STORE", f"postgresql://me:pw@{store.host}/log")
    await box.under(allow_hosts=(named.host, temporal.host, store.host))
    assert await box.succeeds(f"curl -sS {named.url}") == "hello from the site"
    assert await box.succeeds(fetch(named.url, "--proxytunnel")) == "hello from the site"
    assert named.requests == ["/page", "/page"]
    assert "not among the hosts" in await box.fails(fetch(other.url))
    await box.fails(f"curl -sS --noproxy '*' {named.url}")
    for site in (temporal, store):
        assert "Perdure's own services" in await box.fails(fetch(site.url))

    for url in (
        other.url,
        f"http://localhost:{other.server_port}/",
        f"http://[::ffff:127.0.0.1]:{other.server_port}/",
    ):
        assert "local to this machine" in await box.fails(fetch(url), "network")
    await box.fails(fetch(other.url, "--proxytunnel"), "network")

    box.ceiling["allow_hosts"] = []
    await box.fails(fetch(named.url), "danger-full-access")
    assert (named.connections, other.connections, temporal.connections, store.connections) == (2, 0, 0, 0)


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_pip_is_told_to_ask_and_then_reaches_its_index(box, sites):
    site = sites()
    pip = (
        f"{sys.executable} -m pip --isolated --disable-pip-version-check download --retries 1 -i {site.url} x"
    )
    pip = f"PIP_CONFIG_FILE=/dev/null {pip}"
    assert "network is closed" in await box.fails(pip)
    await box.under(allow_hosts=(site.host,))
    await box.sh(pip)
    assert site.requests == ["/page/x/"]


async def test_the_proxy_outlives_the_worker_and_ends_with_its_command(box, sites):
    site = sites()
    await box.under(allow_hosts=(site.host,))
    request = box.request(command=f"echo >begun; until [ -e go ]; do sleep 0.02; done; {fetch(site.url)}")
    first = box.attempt("bash", request)

    async def gone():
        return not [process for process in mine if process.is_running() and process.status() != "zombie"]

    await eventually(lambda: box.text("begun"), "the command")
    await first.give_up()
    lines = {process: " ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])}
    mine = [process for process, line in lines.items() if "proxy.py" in line and site.url in line]
    assert mine
    assert psutil.Process() not in mine[0].parents()
    box.put("go", "")
    assert (await box.attempt("bash", request, 2)).text == "hello from the site"
    await eventually(gone, "the proxy to end")


@pytest.mark.parametrize("backend", ["landlock"])
async def test_no_other_host_is_reached_on_the_proxys_port(box, sites):
    await box.under(allow_hosts=(sites().host,))
    script = box.put(
        "direct.py",
        "import socket\n"
        "print(socket.socket().getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))\n"
        "try: socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'')\n"
        "except PermissionError: print('for good')\n",
    )
    command = (
        "echo ${http_proxy##*:} >port; until [ -e go ]; do sleep 0.02; done; "
        f"{sys.executable} -S {script}; curl -sS -m 20 --noproxy '*' http://127.0.0.2:$(cat port)/"
    )
    attempt = box.attempt("bash", box.request(command=command))
    port = int(await eventually(lambda: box.text("port"), "the proxy's port"))
    with pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.2", port))
    box.put("go", "")
    assert (await attempt).text.startswith("b'lo\\x00'\nfor good\nPerdure sandbox: this proxy takes only")


def test_a_port_that_perdure_listens_on_is_closed_even_if_named(tmp_path):
    (tmp_path / "perdure").write_text(
        "import socket\ns = socket.create_server(('127.0.0.1', 0))\n"
        "print(s.getsockname()[1], flush=True)\ninput()"
    )
    with subprocess.Popen([sys.executable, "-S", tmp_path / "perdure"], stdin=-1, stdout=-1) as web:
        port = int(web.stdout.readline())
        assert ("localhost", port) in network.proxy_for([f"localhost:{port}"]).forbidden
        web.send_signal(signal.SIGKILL)


@pytest.mark.parametrize(
    ("address", "least"),
    [
        *((address, "any") for address in ("93.184.216.34", "2606:2800:220:1::1")),
        *((address, "name") for address in ("10.1.2.3", "192.168.0.1", "100.64.0.1", "fc00::1", "224.0.0.1")),
        *(
            (address, "port")
            for address in ("127.0.0.2", "0.0.0.0", "::", "::1", "169.254.169.254", "fe80::1")
        ),
        *(
            (address, "port")
            for address in ("::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::", "168.63.129.16")
        ),
    ],
)
def test_the_nearer_an_address_the_more_exactly_it_must_be_named(address, least):
    grants = {"any": ("*", None), "name": ("a.test", None), "port": ("a.test", 443)}

    def opens(grant):
        try:
            proxy.check_address("a.test", 443, ip_address(address), [grant], own=False)
        except proxy.Refused:
            return False
        return True

    opened = [name for name, grant in grants.items() if opens(grant)]
    assert opened == list(grants)[list(grants).index(least) :]


def test_a_pattern_matches_whole_labels_and_its_own_port():
    allowed = [("*.example.org", None), ("packages.example.com", 443)]
    hosts = [
        ("a.example.org", 80),
        ("packages.example.com", 443),
        ("packages.example.com", 22),
        ("badexample.org", 80),
        ("xpackages.example.com", 443),
    ]
    assert [bool(proxy.matches(*host, allowed)) for host in hosts] == [True, True, False, False, False]


def test_a_ceiling_keeps_only_the_hosts_that_both_sides_name():
    def left(wanted, ceiling):
        return Access("workspace-write", wanted).under("workspace-write", ceiling).hosts

    assert left(("Packages.Example.com.", "b.test"), ["packages.example.com"]) == ("packages.example.com",)
    assert left(("*",), ["packages.example.com", "*.corp.test"]) == ("packages.example.com", "*.corp.test")
    assert left(("a.corp.test", "localhost:80"), ["*.corp.test", "localhost"]) == ("a.corp.test",)
    assert left(("*", "localhost:80"), ["*"]) == ("*",)
    assert left((), ["packages.example.com"]) == left(("*",), []) == ()
    with pytest.raises(SetupError, match="is not a host"):
        left(("https://packages.example.com/simple",), None)
