"""Grants, against this file's own servers. Rules for other addresses are checked without connecting."""

import os
import signal
import socket
import subprocess
import sys
import threading
from ipaddress import ip_address

import psutil
import pytest

from perdure.activities.workspace.cleanup import discard_all
from perdure.activities.workspace.folders import SessionFolder
from perdure.core.environment import scrub
from perdure.core.errors import SetupError
from perdure.plugins.sandbox.activities import network
from perdure.plugins.sandbox.activities.companion import proxy, roll
from perdure.plugins.sandbox.records import Access
from support.waiting import eventually

SERVE = """
import socket
server = socket.create_server(("127.0.0.1", 0))
with open("port", "w") as file:
    file.write(str(server.getsockname()[1]))
while True:
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nserved")
"""


def fetch(url, *flags):
    return f"curl -sS --fail-with-body --noproxy '' {' '.join(flags)} {url}"


async def test_only_named_hosts_are_reached_and_never_perdures_own(box, sites, monkeypatch):
    named, other, temporal, store = sites("127.0.0.2"), sites(), sites(), sites()
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"localhost:{temporal.server_port}")
    monkeypatch.setenv("PERDURE_STORE", f"postgresql://me:pw@{store.host}/log")
    await box.under(allow_hosts=(named.host, temporal.host, store.host))
    assert await box.succeeds(f"curl -sS {named.url}") == "hello from the site"
    assert await box.succeeds(fetch(named.url, "--proxytunnel")) == "hello from the site"
    assert named.requests == ["/page", "/page"]
    assert "is not granted" in await box.fails(fetch(other.url))
    assert "[Sandbox: a.test is not among the hosts" in await box.fails("curl -s https://a.test 2>/dev/null")
    await box.fails(f"curl -sS -m 0.5 --noproxy '*' {named.url}")
    for site in (temporal, store):
        assert "Perdure's own services" in await box.fails(fetch(site.url))
        await box.fails(f"curl -sS -m 0.5 {site.url}")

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
    site = sites("127.0.0.2")
    pip = (
        f"{sys.executable} -m pip --isolated --disable-pip-version-check download --retries 0 -i {site.url} x"
    )
    pip = f"PIP_CONFIG_FILE=/dev/null {pip}"
    assert f"[Sandbox: {site.host} is local to this machine" in await box.fails(pip)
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
    commands = network.Network.of(SessionFolder.of(box.session)).folder / "commands"
    mine = [psutil.Process(int(here.read_text().split()[2])) for here in commands.glob("*/here")]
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
    assert (await attempt).text.startswith("b'lo\\x00'\nfor good\n[Sandbox: this proxy takes only")


def test_a_port_that_perdure_listens_on_is_closed_even_if_named(tmp_path):
    (tmp_path / "perdure").write_text(
        "import socket\ns = socket.create_server(('127.0.0.1', 0))\n"
        "print(s.getsockname()[1], flush=True)\ninput()"
    )
    with subprocess.Popen([sys.executable, "-S", tmp_path / "perdure"], stdin=-1, stdout=-1) as web:
        port = int(web.stdout.readline())
        assert ("localhost", port) in network.policy_for([f"localhost:{port}"])["forbidden"]
        web.send_signal(signal.SIGKILL)


@pytest.mark.parametrize(
    ("address", "least"),
    [
        *((address, "any") for address in ("93.184.216.34", "2606:2800:220:1::1")),
        *((address, "name") for address in ("10.1.2.3", "192.168.0.1", "100.64.0.1", "fc00::1", "224.0.0.1")),
        *((address, "port") for address in ("127.0.0.2", "0.0.0.0", "::", "::1")),
        *((address, "port") for address in ("::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::")),
        *((address, "none") for address in ("169.254.169.254", "fe80::1", "168.63.129.16")),
    ],
)
def test_the_nearer_an_address_the_more_exactly_it_must_be_named(address, least):
    grants = {"any": ("*", None), "name": ("a.test", None), "port": ("a.test", 443)}

    def outcome(grant):
        try:
            proxy.check_address("a.test", 443, ip_address(address), [grant], own=False)
        except proxy.Refused as refusal:
            return getattr(refusal, "pattern", "never")
        return "open"

    assert (
        list(map(outcome, grants.values()))
        == {
            "any": ["open", "open", "open"],
            "name": ["a.test", "open", "open"],
            "port": ["a.test:443", "a.test:443", "open"],
            "none": ["never", "never", "never"],
        }[least]
    )


@pytest.mark.parametrize("line", ["CONNECT mirror.test:443", "GET http://mirror.test/simple?a"])
def test_a_companys_proxy_gets_the_name_and_the_login(line, monkeypatch):
    def only_the_company_knows(host):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    def company_answers():
        with company.accept()[0] as connection:
            heard.extend(proxy.read_head(connection)[0])
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\nfrom the mirror")

    def ask(proxies):
        command, ours = socket.socketpair()
        with command, ours:
            command.sendall(f"{line} HTTP/1.1\r\nProxy-Authorization: forged\r\n\r\n".encode())
            with proxy.Request(ours).open(policy, proxies) as upstream:
                proxy.copy(upstream, ours)
            return command.makefile("rb").read()

    policy, heard = network.policy_for(["mirror.test"]) | {"forbidden": []}, []
    monkeypatch.setattr(proxy, "resolve", only_the_company_knows)
    with socket.create_server(("127.0.0.1", 0)) as company:
        address = f"127.0.0.1:{company.getsockname()[1]}"
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://ada:p%40ss@{address}")
        threading.Thread(target=company_answers, daemon=True).start()
        proxies = network.company_proxies(
            scrub({name: os.environ[name] for name in ("http_proxy", "https_proxy")})
        )
        assert ask(proxies).endswith(b"\r\n\r\nfrom the mirror")
    assert heard[0] == f"{line} HTTP/1.1"
    assert [field for field in heard if "Authorization" in field] == [
        "Proxy-Authorization: Basic YWRhOnBAc3M="
    ]
    for exempt in ("*", "other.test, .test", "*.test", "MIRROR.test"):
        with pytest.raises(OSError, match="cannot find mirror"):
            ask(proxies | {"no": exempt})
    assert proxy.company_proxy("10.1.2.3", 443, "https", proxies | {"no": "10.0.0.0/8"}) is None


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_the_users_proxy_variable_reaches_the_companion(box, sites, monkeypatch):
    site = sites("127.0.0.2")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:port")
    await box.under(allow_hosts=(site.host,))
    assert "HTTP_PROXY is not a usable proxy address" in await box.fails(fetch(site.url))


async def test_a_sessions_commands_share_servers_but_no_grant(box, sites, backend):
    database, python = sites(), f"{sys.executable} -S"
    box.put("serve.py", SERVE)
    started = await box.sh(f"{python} serve.py &")
    assert started.meta == {"exit_code": 0, "left_running": True}
    port = int(await eventually(lambda: box.text("port"), "the server"))
    assert await box.succeeds(f"curl -sS localhost:{port}") == "served"

    grant, waiting = f"port:{database.server_port}", "until [ -e go ]; do sleep 0.02; done"
    direct = f"curl -sS --noproxy '*' {database.url}"
    holders = [
        box.attempt("bash", box.request(command=script).replace(grants={"sandbox": grant}))
        for script in (f"echo $http_proxy >{name}; {waiting}; {direct}; {direct}" for name in "ab")
    ]
    await eventually(lambda: box.text("a") and box.text("b"), "both commands")
    await box.fails(f"{direct} -m 0.5")
    await box.fails(fetch(database.url, "-m 0.5 -x $(cat a)"))
    assert database.connections == 0
    box.put("go", "")
    assert [(await holder).text for holder in holders] == ["hello from the site" * 2] * 2

    mine, folder = box.session, str(network.Network.of(SessionFolder.of(box.session)).folder)
    await box.under()
    failure = await box.fails(f"curl -sS --connect-timeout 0.5 127.0.0.1:{port}")
    assert "served" not in failure
    assert ("perdure doctor" in failure) == (backend == "landlock")
    if backend == "landlock":
        with pytest.raises(TimeoutError):
            socket.create_connection(("127.0.0.1", port), 0.3)

    (server,) = (psutil.Process(pid) for command in roll.living(folder) for pid in command.processes())
    await discard_all(SessionFolder.of(mine).path.parents[1])
    await eventually(lambda: not server.is_running(), "the server to end with its session")


@pytest.mark.parametrize("backend", ["landlock"])
async def test_under_landlock_a_command_cannot_drop_its_sessions_key(box):
    box.put(
        "drop.py",
        "import socket\nfor n in 14, 32:\n"
        " try: socket.socket().setsockopt(6, n, bytes(216))\n except PermissionError: print(n)",
    )
    assert await box.succeeds(f"{sys.executable} -S drop.py; echo $PERDURE_SIGNATURE") == "14\n32\n\n"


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
