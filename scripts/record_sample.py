"""Records a sample of what users store, which every later version must open: `make record-sample`.

Agents work in a small project. The archive has that, their home, the store again with encryption and
as a dump of PostgreSQL, and the events as they read today. Only `unreleased` is ever written.
"""

import asyncio
import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from PIL import Image

from perdure.client.agents import AgentClient
from perdure.core import binaries
from perdure.core.encryption import KEY_VARIABLE
from perdure.core.options import Options
from perdure.store import open_store
from perdure.store.copy import copy_sessions
from perdure.testing import ScriptedModel, call, calls, error
from support.postgres import Postgres
from support.processes import Server
from support.sample import HOME, KEY, PLACE, PROJECT, SAMPLES, SCHEMA, agents, empty_place, logs_in
from support.waiting import eventually

ROOT = Path(__file__).absolute().parents[1]
FILES = {
    HOME / "config.toml": """\
model = "sample/scripted"
bundles = ["brief"]

[providers.sample]
base_url_env = "SAMPLE_URL"
context_window = 200000
price = { input = 1.0, output = 2.0 }

[profiles.review]
preset = "reader"
permission = "read-only"

[worker.sandbox]
hide = ["~/private"]
""",
    HOME / "presets/reader.toml": 'extends = "standard"\n\n[[patch]]\nid = "shell"\ndisabled = true\n',
    HOME / "bundles/brief.toml": '[[patch]]\nid = "files"\nconfig = { max_lines = 500 }\n',
    PROJECT / "AGENTS.md": "Answer briefly.\n",
    PROJECT / "menu.txt": "tea\ncoffee\n",
}


async def edit_the_project(client: AgentClient, model: ScriptedModel) -> None:
    picture = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(picture, "PNG")
    model.add(
        error(500),
        calls(
            call("todo_write", todos=[{"content": "Add to the menu", "status": "in_progress"}]),
            call("read", file_path="menu.txt"),
        ),
        call("edit", file_path="menu.txt", old_string="coffee", new_string="café crème"),
        call("bash", command="echo cake > sweets.txt"),
        call("subagent", description="count", prompt="Count the drinks.", run_in_background=False),
        "There are two.",
        "The menu is done.",
        "That is long.",
    )
    await client.start(id="edits", options=Options(cwd=str(PROJECT), max_steps=100))
    await client.ask("edits", "Improve the menu.", images=[picture.getvalue()])
    await client.ask("edits", "Remember this: " + "very " * 60_000 + "last words")
    await client.command("edits", "rename", "The menu")
    await client.fork("edits", new_id="compacted")
    model.add("The menu was improved.")
    await client.command("compacted", "compact")


async def use_other_presets(client: AgentClient, model: ScriptedModel) -> None:
    model.add(call("run_code", code="print(await read(file_path='menu.txt'))"), "It has two lines.")
    await client.start("Read the menu.", id="program", options=Options(cwd=str(PROJECT), preset="code"))
    await client.wait("program")
    model.add(call("ask_user_question", questions=[{"id": "drink", "question": "Which drink?"}]))
    await client.start("Ask me.", id="interrupted", options=Options(cwd=str(PROJECT), profile="review"))

    async def asked() -> bool:
        return any(event.type == "person/asked" for event in await client.events("interrupted"))

    await eventually(asked, "the question")
    await client.followup("interrupted", "This one was still queued.")

    async def queued() -> bool:
        stored = await client.store.session("interrupted")
        return bool(stored and stored.status.queued)

    await eventually(queued, "the followup")


async def run_agents(scratch: Path) -> None:
    server = Server(await binaries.find("temporal"), scratch, durable=False)
    await server.start()
    try:
        with ScriptedModel() as model:
            async with agents(server.address, model, scratch / "worker.log") as client:
                await edit_the_project(client, model)
                await use_other_presets(client, model)
                await client.close("edits")
                await client.wait("edits")
                await client.search("menu")
            assert model.remaining == 0 and not model.violations
    finally:
        server.kill()


async def copy_the_store() -> None:
    source = await open_store(str(HOME / "store.db"))
    logs = {id: [event.to_data() for event in log] for id, log in (await logs_in(source)).items()}
    (PLACE / "events.json").write_text(json.dumps(logs))
    with mock.patch.dict(os.environ, {KEY_VARIABLE: KEY}):
        encrypted = await open_store(str(PLACE / "encrypted.db"))
    async with Postgres() as server:
        postgres = await open_store(server.new_store(SCHEMA))
        for target in (encrypted, postgres):
            await copy_sessions(source, target)
            await target.close()
        (PLACE / "postgres.sql").write_text(server.dump(SCHEMA))
    await source.close()


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leaves out what tells of the machine: owners, and commands with their environments and network."""
    if {"processes", "environments", "network"} & set(Path(entry.name).parts):
        return None
    content = (PLACE / entry.name).read_bytes() if entry.isfile() else b""
    if any(bytes(place) in content for place in (ROOT, Path.home())):
        sys.exit(f"{entry.name} names a folder of this machine")
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    with empty_place(), tempfile.TemporaryDirectory() as scratch:
        for path, text in FILES.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        with mock.patch.dict(os.environ, {"PERDURE_HOME": str(HOME)}):
            asyncio.run(run_agents(Path(scratch)))
            asyncio.run(copy_the_store())
        with tarfile.open(draft := Path(scratch, "sample"), "w:xz") as archive:
            archive.add(PLACE, ".", filter=anonymous)
        SAMPLES.mkdir(exist_ok=True)
        print(f"Wrote {shutil.copy(draft, SAMPLES / 'unreleased.tar.xz')}.")


if __name__ == "__main__":
    main()
