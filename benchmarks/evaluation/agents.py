"""The two agents. Each is a context that yields a function from a task and its folder to an attempt."""

import asyncio
import json
import os
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from speed import environment
from tasks import HERE, Attempt, Task, confined
from temporalio.client import Client

from perdure import AgentClient, Options, worker
from perdure.core import binaries
from perdure.core import events as ev
from perdure.core.config import Settings
from perdure.core.endpoints import Endpoint
from perdure.core.providers import ModelConfig
from perdure.store import open_store
from perdure.store.base import Store
from perdure.store.bodies import read_body
from support.processes import Server

Agent = Callable[[Task, Path], Awaitable[Attempt]]
KEY = "PERDURE_EVAL_API_KEY"
NOBODY = "Nobody is here to answer. Go on by yourself."


@dataclass(frozen=True)
class Terms:
    """What both agents are given."""

    endpoint: Endpoint
    model: str
    steps: int
    reply_tokens: int
    scratch: Path


@asynccontextmanager
async def perdure(terms: Terms, preset: str | None) -> AsyncGenerator[Agent]:
    """On a Temporal server, a home and a store of its own, with none of the user's patches."""
    endpoint = terms.endpoint
    os.environ.update({"PERDURE_HOME": str(terms.scratch / "home"), KEY: endpoint.key or ""})
    os.environ.pop("PERDURE_CONFIG", None)
    own = {"base_url": endpoint.base_url, "key_env": KEY if endpoint.key else ""}
    route = endpoint.settings.replace(**own, models={terms.model: ModelConfig(max_tokens=terms.reply_tokens)})
    settings = Settings(providers={endpoint.provider: route}, worker={"sandbox": {"hide": [str(HERE)]}})
    server = Server(await binaries.find("temporal"), terms.scratch, durable=False)
    store = await open_store(str(terms.scratch / "log.db"))

    async def attempt(task: Task, folder: Path) -> Attempt:
        model = f"{endpoint.provider}/{terms.model}"
        options = Options(
            cwd=str(folder), model=model, preset=preset, max_steps=terms.steps, approvals="never"
        )
        id = await agents.start(options=options)
        async with asyncio.TaskGroup() as answers:

            def decline(update: object) -> None:
                match update:
                    case ev.Event(body=ev.PersonAsked(kind="question", id=question)):
                        answers.create_task(agents.answer(id, question, text=NOBODY))

            outcome = await agents.ask(id, task.prompt, on_update=decline)
        events = [event async for event in agents.read(id)]
        await agents.close(id)
        return Attempt(
            answer=outcome.answer,
            ending=outcome.reason.kind,
            steps=sum(event.type == "step/start" for event in events),
            input_tokens=outcome.usage.total_tokens - outcome.usage.output_tokens,
            output_tokens=outcome.usage.output_tokens,
            cacheable_tokens=await _cacheable(store, events),
            errors=Counter(filter(None, map(_error_in, events))),
            transcript="".join([piece async for piece in agents.export(id)]),
        )

    try:
        await server.start()
        temporal = await Client.connect(server.address)
        agents = AgentClient(temporal, store)
        async with worker.running(temporal, worker.services_for(store, settings)):
            yield attempt
    finally:
        server.kill()
        await store.close()


async def _cacheable(store: Store, events: list[ev.Event]) -> int:
    """The input tokens of each request that the next one, as it was sent, starts with."""
    replies = [event.body for event in events if isinstance(event.body, ev.AssistantMessage)]
    sent: list[tuple[int, dict[str, Any]]] = []
    for reply in replies:
        if reply.usage and reply.sends and (record := reply.sends[-1].record):
            _, pieces = await read_body(store, record.digest)
            sent.append((reply.usage.total_tokens - reply.usage.output_tokens, json.loads(b"".join(pieces))))
    return sum(tokens for (tokens, earlier), (_, later) in pairwise(sent) if _starts_with(later, earlier))


def _starts_with(later: dict[str, Any], earlier: dict[str, Any]) -> bool:
    name = "messages" if "messages" in earlier else "input"
    same_start = all(later.get(part) == earlier.get(part) for part in ("tools", "system", "instructions"))
    return same_start and _unmarked(later[name][: len(earlier[name])]) == _unmarked(earlier[name])


def _unmarked(messages: list[Any]) -> list[Any]:
    """Anthropic's cache marks move along with the conversation's end."""
    return json.loads(json.dumps(messages), object_hook=lambda each: each | {"cache_control": None})


def _error_in(event: ev.Event) -> str | None:
    match event.body:
        case ev.ToolAnswered(error=error) if error:
            return error.code
        case ev.ToolAnswered(meta=meta) if meta and meta.get("exit_code"):
            return "command failed"
        case ev.AssistantMessage(dropped_calls=dropped) if dropped:
            return "reply cut off"
        case _:
            return f"{event.data['cause']} reply" if event.type == "nudge/sent" else None


@asynccontextmanager
async def mini_swe_agent(terms: Terms) -> AsyncGenerator[Agent]:
    endpoint, pipe = terms.endpoint, asyncio.subprocess.PIPE
    quiet = {"MSWEA_SILENT_STARTUP": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    driver = await asyncio.create_subprocess_exec(
        environment("mini-swe-agent"),
        HERE.parent / "drivers" / "with_mini_swe_agent.py",
        env=os.environ | quiet | {"MSWEA_GLOBAL_CONFIG_DIR": str(terms.scratch / "mini")},
        stdin=pipe,
        stdout=pipe,
        limit=2**26,
    )
    request = {
        "api_base": endpoint.base_url,
        "api_key": endpoint.key or "none",
        "extra_headers": dict(endpoint.headers),
        "max_tokens": terms.reply_tokens,
        "temperature": endpoint.settings.temperature,
    }
    speaks = "anthropic" if endpoint.settings.protocol == "anthropic" else "openai"

    async def attempt(task: Task, folder: Path) -> Attempt:
        assert driver.stdin and driver.stdout
        job = {"prompt": task.prompt, "folder": str(folder), "prefix": confined(folder), "steps": terms.steps}
        job |= {"model": f"{speaks}/{terms.model}", "request": request}
        driver.stdin.write(json.dumps(job).encode() + b"\n")
        if not (line := await driver.stdout.readline()):
            raise RuntimeError(f"mini-swe-agent exited with {await driver.wait()}")
        fields = json.loads(line)
        return Attempt(**fields | {"errors": Counter(fields["errors"])})

    try:
        yield attempt
    finally:
        if driver.returncode is None:
            driver.kill()
        await driver.wait()
