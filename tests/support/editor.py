"""An editor: the protocol library's client, on the pipes of a real `perdure acp`."""

import asyncio
import json
import socket
import tempfile
from contextlib import suppress

import acp
from acp import schema

from perdure.testing import call
from support import forking
from support.waiting import eventually

FORMS = schema.ClientCapabilities.model_validate({"elicitation": {"form": {}}})


def outside(command):
    """A call that needs approval."""
    return call("bash", command=command, sandbox_permissions="danger-full-access", justification="It must.")


def thread(updates):
    """What an editor shows for these updates, as (who, text) or ("card", title, status)."""
    shown, cards = [], {}
    for update in updates:
        kind = update["sessionUpdate"]
        if kind.endswith("_chunk"):
            who = {"user_message_chunk": "user", "agent_thought_chunk": "thought"}.get(kind, "agent")
            text = update["content"].get("text", "[image]")
            if shown and shown[-1][0] == who:
                shown[-1][1] += text
            else:
                shown.append([who, text])
        elif kind == "tool_call":
            assert update["toolCallId"] not in cards
            shown.append(cards.setdefault(update["toolCallId"], ["card", update["title"], update["status"]]))
        elif kind == "tool_call_update" and "status" in update:
            cards[update["toolCallId"]][2] = update["status"]
    return [(who, text.strip(), *rest) for who, text, *rest in shown]


class Request:
    """A dialog that is open."""

    def __init__(self, **fields):
        vars(self).update(fields)
        self.response = asyncio.get_running_loop().create_future()

    def choose(self, option):
        outcome = schema.AllowedOutcome(option_id=option) if option else schema.DeniedOutcome()
        self.response.set_result(schema.RequestPermissionResponse(outcome=outcome))


class Editor:
    def __init__(self, env, cwd, *flags):
        self.cwd, self.id, self.received = str(cwd), None, []
        self._requests = asyncio.Queue()
        (self._input, stdin), (self._output, stdout) = socket.socketpair(), socket.socketpair()
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        with stdin, stdout:
            streams = {"stdin": stdin, "stdout": stdout, "stderr": self._errors}
            self.process = forking.popen([*forking.PERDURE, "acp", *flags], env=env, cwd="/", **streams)

    async def connect(self, abilities=None):
        _, self._writer = await asyncio.open_connection(sock=self._input)
        reader, self._reading = await asyncio.open_connection(sock=self._output, limit=2**24)
        self.agent = acp.connect_to_agent(
            self, self._writer, _Tap(reader, self.received), use_unstable_protocol=True
        )
        await self.agent.initialize(acp.PROTOCOL_VERSION, abilities)
        return self

    async def close(self):
        """Hang up, and return the exit code."""
        with suppress(ConnectionError):
            await self.agent.close()
        self._writer.close()
        code = await asyncio.to_thread(self.process.wait, 60)
        self._reading.close()
        if not self._errors.closed:
            with self._errors:
                self._errors.seek(0)
                assert "Traceback" not in (errors := self._errors.read()), errors
        return code

    async def new(self, **more):
        opened = await self.agent.new_session(self.cwd, **{"mcp_servers": []} | more)
        self.id = opened.session_id
        return opened

    async def load(self, id):
        self.id = id
        return await self.agent.load_session(self.cwd, id, mcp_servers=[])

    def send(self, *parts):
        """A task that gives the stop reason."""

        async def prompt():
            blocks = [schema.TextContentBlock(text=one) if isinstance(one, str) else one for one in parts]
            return (await self.agent.prompt(self.id, blocks)).stop_reason

        return asyncio.create_task(prompt())

    def updates(self, kind=None):
        sent = [one["params"]["update"] for one in self.received if one.get("method") == "session/update"]
        return [update for update in sent if kind in (None, update["sessionUpdate"])]

    @property
    def thread(self):
        return thread(self.updates())

    async def shows(self, text):
        await eventually(lambda: text in json.dumps(self.updates()), f"the editor to show {text!r}", 60)

    async def request(self):
        return await asyncio.wait_for(self._requests.get(), 60)

    async def session_update(self, **_):
        pass

    async def request_permission(self, **fields):
        self._requests.put_nowait(request := Request(**fields))
        return await request.response

    create_elicitation = request_permission


class _Tap(asyncio.StreamReader):
    """Keeps every line in order. One that is not JSON ends the connection."""

    def __init__(self, reader, lines):
        super().__init__()
        self._reader, self._lines = reader, lines

    async def readuntil(self, separator=b"\n"):
        line = await self._reader.readuntil(separator)
        self._lines.append(json.loads(line))
        return line
