"""The local stack obeys only its owner."""

import asyncio
import json
import os
import pwd
import signal
import socket
import subprocess
from contextlib import contextmanager

import httpx
import psutil
import pytest
from playwright.async_api import Error as BrowserError
from playwright.async_api import async_playwright
from temporalio.client import Client

from perdure.core import binaries
from perdure.core.errors import SetupError
from perdure.host.gate import pages
from perdure.host.gate.peers import Peers
from perdure.host.local import guard, ports
from perdure.host.local.guard import Guard, works
from perdure.host.local.parts import Part
from perdure.host.local.readiness import until_serving
from perdure.host.local.server import free_port, server_command
from perdure.host.local.stack import Stack, State
from perdure.plugins.sandbox.activities.network import policy_for
from support import stranger
from support.browser import find_chromium
from support.waiting import eventually

GRPC = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
HTTP = b"GET /api/v1/namespaces HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
WORKFLOWS = "/api/v1/namespaces/default/workflows"
START = """([url, mode]) => fetch(url, {
    method: "POST", mode, headers: {"X-CSRF-Token": document.cookie.match(/_csrf=([^;]+)/)?.[1] ?? ""},
    body: '{"workflowType": {"name": "Nothing"}, "taskQueue": {"name": "nobody"}}',
}).then((response) => response.status, () => 0)"""


def allow_only(patch, enclosure):
    patch.setattr(guard, "works", lambda name: name == enclosure and works(name))


@contextmanager
def own_stack(home, enclosure):
    if enclosure != "none" and not works(enclosure):
        pytest.skip(f"this system does not allow the enclosure {enclosure!r}")
    try:
        yield Stack(home)
    finally:
        Stack(home).stop()


async def serve(stack, enclosure):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERDURE_PORT", "0")
        patch.setenv("PERDURE_UI_PORT", "0")
        patch.setattr(pwd, "getpwall", list)
        allow_only(patch, enclosure)
        stack.start(await binaries.find("temporal"), worker=False)
        state = await until_serving(stack, "perdure", worker=False)
    assert state.guard.enclosure == enclosure
    listing = f"http://localhost:{state.ui_port}{WORKFLOWS}"
    await eventually(lambda: httpx.get(listing, timeout=60).is_success, "the UI to serve its owner")
    return state


@pytest.fixture(scope="module")
async def state(request, tmp_path_factory):
    with own_stack(tmp_path_factory.mktemp("gated 100%41"), request.param) as stack:
        yield await serve(stack, request.param)


def ports_of(state):
    """Every port on which a process of the stack listens in the machine's network."""
    leaders = [part.process() for part in state.parts.values()]
    processes = [each for leader in leaders for each in (leader, *leader.children(recursive=True))]
    return {c.laddr.port for p in processes for c in p.net_connections("inet") if c.status == "LISTEN"}


@pytest.mark.parametrize("state", ["namespace", "signed"], indirect=True)
async def test_a_second_user_is_refused_at_every_port(state):
    doors = {state.port, state.ui_port}
    inner = ports_of(state) - doors
    # The frontend, history, matching, worker, HTTP, metrics and UI ports; in a namespace, none is here.
    assert len(inner) == (7 if state.guard.enclosure == "signed" else 0)
    for port in doors:
        for request in (GRPC, HTTP):
            assert b"belongs to another user" in stranger.ask(port, request)
        as_localhost = f"import socket; socket.create_server(('::1', {port}), family=socket.AF_INET6)"
        assert stranger.run(as_localhost).returncode != 0
    tries = [
        asyncio.to_thread(stranger.ask, port, HTTP, source=source, patience=2)
        for port in inner
        for source in ("127.0.0.1", "127.0.0.2")
    ]
    assert not any(await asyncio.gather(*tries))

    listing = subprocess.run([state.program, "workflow", "list", "--address", state.address])
    assert listing.returncode == 0


def test_the_second_user_does_get_answers_from_a_server_with_no_gate(server):
    assert stranger.ask(server.port, GRPC)[3] == stranger.ask(server.port, HTTP)[3] == 4  # A SETTINGS frame.


@pytest.mark.parametrize("state", ["namespace", "signed", "none"], indirect=True)
async def test_a_page_of_another_site_is_refused_at_every_port_and_the_ui_works(state):
    ui, every = f"http://127.0.0.1:{state.ui_port}", ports_of(state)
    if state.guard.enclosure == "signed":  # Its inner ports answer nobody, so a browser would only wait.
        every = {state.port, state.ui_port}
    rules = "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_chromium(), args=[rules])
        # Chromium 161 finds that Temporal's UI breaks its own script policy, with or without a gate.
        own = await browser.new_page(bypass_csp=True)
        await own.goto(f"{ui}{WORKFLOWS}")
        assert await own.evaluate(START, [f"{WORKFLOWS}/mine", "cors"]) == 200
        await own.goto(f"{ui}/namespaces/default/workflows/mine")
        await own.get_by_text("nobody").first.wait_for(timeout=120_000)

        answers = {}
        for port in every:
            page = await browser.new_page()
            try:
                answers[port] = (await page.goto(f"http://rebound.test:{port}{WORKFLOWS}")).status
            except BrowserError:
                await page.close()
        assert answers == {state.ui_port: 403}

        await own.goto(f"http://rebound.test:{state.ui_port}/")
        assert await own.evaluate(START, [f"{WORKFLOWS}/rebound", "cors"]) == 403
        for port in every:
            await own.evaluate(START, [f"http://127.0.0.1:{port}{WORKFLOWS}/blind", "no-cors"])
        await browser.close()
    client = await Client.connect(state.address)
    assert [workflow.id async for workflow in client.list_workflows()] == ["mine"]


@pytest.mark.parametrize("state", ["namespace", "signed"], indirect=True)
def test_no_grant_opens_the_gate_to_a_sandboxed_command(state):
    """Its proxy runs as the owner, so the gate would let it in."""
    doors = [("localhost", state.port), ("localhost", state.ui_port)]
    assert set(doors) <= set(policy_for([f"{host}:{port}" for host, port in doors])["forbidden"])


def head_of(request):
    method, _, fields = request.partition(" ")
    return f"{method} / HTTP/1.1|{fields}|".replace("|", "\r\n").encode()


@pytest.mark.parametrize(
    "asked",
    [
        "GET Host: LOCALHOST:9",
        "POST Host: [::1]:9|Origin: http://[::1]:9|Sec-Fetch-Site: same-origin",
        "GET Host: localhost:9|Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document",
    ],
)
def test_the_uis_own_requests_and_links_reach_it_one_to_a_connection(asked):
    passed = pages.admit(head_of(asked) + b"connection: keep-alive\r\n\r\nbody")
    assert passed == head_of(asked) + b"Connection: close\r\n\r\nbody"


@pytest.mark.parametrize(
    "asked",
    [
        "GET Host: localhost:9|Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: iframe",
        "GET Host: localhost:9|Sec-Fetch-Site: same-site|Sec-Fetch-Dest: script",
        "POST Host: localhost:9|Sec-Fetch-Site: same-site|Sec-Fetch-Dest: document",
        "POST Host: localhost:9|Origin: http://localhost:3000",
        "POST Host: localhost:9|Origin: null",
        "GET Host: localhost.example.com",
        "GET Host: localhöst",
        "GET Accept: */*",
        pytest.param("GET Host: localhost" + "|A: b" * 200, id="too many headers"),
    ],
)
def test_other_requests_do_not_reach_the_ui(asked):
    with pytest.raises(pages.Refused):
        pages.admit(head_of(asked) + b"\r\n")


def test_a_user_who_sends_and_hangs_up_is_not_taken_for_root():
    peers = Peers()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        stranger.run(f"import socket; socket.create_connection({listener.getsockname()}).send(b'x')")
        accepted, peer = listener.accept()
        with accepted:
            assert not peers.is_own(peer, accepted.getsockname())
    peers.close()


def test_a_second_user_cannot_take_the_port_of_a_dead_gate_and_the_next_gate_can():
    take = "import socket, sys; socket.create_server(('127.0.0.1', int(sys.argv[1])), reuse_port=%s)"
    with ports.listen(0) as first:
        port = first.number
        holder = ports.reserve.__wrapped__(port)
        with ports.listen(port) as of_another_home:
            assert of_another_home.number != port
    with holder:
        for sharing in (False, True):
            assert b"Address already in use" in stranger.run(take % sharing, port).stderr
        with ports.listen(port) as second, ports.listen(port) as of_another_home:
            assert second.number == port != of_another_home.number
    assert stranger.run(take % False, port).returncode == 0


def test_a_system_that_can_enclose_nothing_is_refused_if_other_people_use_it(monkeypatch):
    def account(name, uid, shell):
        return pwd.struct_passwd((name, "x", uid, uid, "", "/", shell))

    accounts = [account("me", os.geteuid(), "/bin/sh"), account("daemon", 2, "/bin/sh")]
    accounts += [account("nobody", 65534, "/bin/sh"), account("builder", 30001, "/sbin/nologin")]
    allow_only(monkeypatch, "none")
    monkeypatch.setattr(pwd, "getpwall", lambda: accounts)
    assert "every account" in Guard.choose(trusting=False).describe()
    accounts.append(account("ada", 54321, "/bin/zsh"))
    with pytest.raises(SetupError, match=r"other users \(ada\).*PERDURE_TRUST_USERS=1"):
        Guard.choose(trusting=False)
    assert Guard.choose(trusting=True) == Guard(enclosure="none", trusting=True)


async def test_an_open_stack_is_replaced_with_its_workflows_and_the_server_dies_with_its_gate(tmp_path):
    program, port = await binaries.find("temporal"), free_port()
    with own_stack(tmp_path, "signed") as stack:
        stack.folder.mkdir()
        command = server_command(program, port=port, database=stack.folder / "temporal.db")
        old = Part.spawn(command, os.environ, stack.log("server"))
        record = {"program": str(program), "port": port, "ui_port": 0, "parts": {"server": old.to_data()}}
        (stack.folder / "state.json").write_text(json.dumps(record))
        old.release()
        await eventually(lambda: port in ports_of(State(**record)), "the open server")
        client = await Client.connect(f"127.0.0.1:{port}")
        kept = await client.start_workflow("Nothing", id="kept", task_queue="nobody")

        state = await serve(stack, "signed")
        assert not old.alive and state.port == port
        assert (await kept.describe()).status.name == "RUNNING"
        assert b"belongs to another user" in stranger.ask(port, GRPC)

        inside = state.parts["server"].process().children()
        os.kill(state.parts["server"].pid, signal.SIGKILL)
        await eventually(lambda: not any(map(is_running, inside)), "the server to end")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_server_is_told_to_flush_the_drive():
    assert "fullfsync=ON" in server_command("temporal", port=1, database="temporal.db")
