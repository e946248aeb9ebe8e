"""`make eval`: small tasks with hidden checks, for Perdure and for mini-swe-agent. Prints Markdown."""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import agents
from speed import show
from tasks import HERE, Attempt, Task, load_tasks

from perdure.core import endpoints, local_model
from perdure.core.config import load_settings
from perdure.core.errors import PerdureError, SetupError
from perdure.core.options import Options
from perdure.core.providers import LOCAL
from perdure.plugins.local_model.activities import launch_of
from perdure.plugins.local_model.activities.llama import Server

AGENTS = ("perdure", "mini-swe-agent")
TRANSCRIPTS = HERE.parents[1] / "build" / "eval"
LOCAL_CAPS, OTHER_CAPS = (4, 128), (30, 8192)
"""Steps for a task, and tokens for a reply. A CPU needs the smaller ones."""


@dataclass(frozen=True)
class Result:
    attempt: Attempt
    fault: str | None
    seconds: float


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@asynccontextmanager
async def served(asked: argparse.Namespace, scratch: Path) -> AsyncGenerator[agents.Terms]:
    """The model that is named, else the configured one, else the local one."""
    settings, options = load_settings(), Options(model=asked.model, base_url=asked.base_url)
    try:
        endpoints.choose(settings, options)
    except SetupError:
        if asked.model or asked.base_url or settings.model:
            raise
        options = Options(model=LOCAL)
    if (options.model or settings.model) == LOCAL:
        local_model.prepare(None, note)
    config = endpoints.choose(settings, options)
    endpoint, local = endpoints.endpoint_of(settings, config), config.provider == LOCAL
    steps, tokens = LOCAL_CAPS if local else OTHER_CAPS
    terms = agents.Terms(endpoint, config.model, asked.steps or steps, asked.reply_tokens or tokens, scratch)
    if not local:
        yield terms
        return
    server = Server(launch_of(config.model))
    await server.start()
    try:
        route = endpoint.settings.replace(protocol="chat-completions")
        yield replace(
            terms, endpoint=replace(endpoint, settings=route, base_url=server.base_url, key=server.key)
        )
    finally:
        server.stop()


async def one_pass(name: str, agent: agents.Agent, tasks: list[Task], scratch: Path) -> list[Result]:
    (TRANSCRIPTS / name).mkdir(parents=True, exist_ok=True)
    results = []
    for task in tasks:
        # The prompt names the folder. With one name for all, a local server reads that prompt only once.
        folder, began = task.lay_out(scratch / name / "project"), time.monotonic()
        attempt = await agent(task, folder)
        seconds = time.monotonic() - began
        fault = await asyncio.to_thread(task.fault, folder, attempt.answer)
        folder.rename(folder.with_name(task.name))
        verdict = f"{name} {task.name} ({attempt.ending}): {fault or 'solved'}"
        note(verdict)
        (TRANSCRIPTS / name / f"{task.name}.md").write_text(f"{verdict}\n\n{attempt.transcript}", "utf-8")
        results.append(Result(attempt, fault, seconds))
    return results


def figures(tasks: list[Task], results: list[Result]) -> Counter[str]:
    rows = Counter({f"Solved, of {len(tasks)}": sum(not result.fault for result in results)})
    kinds = Counter(task.kind for task in tasks)
    for task, result in zip(tasks, results, strict=True):
        rows[f"Solved: {task.kind}, of {kinds[task.kind]}"] += not result.fault
    for result in results:
        rows["Steps"] += result.attempt.steps
        rows["Input tokens, cached or not"] += result.attempt.input_tokens
        if result.attempt.cacheable_tokens is not None:
            rows["Of those, a repeat of the request before"] += result.attempt.cacheable_tokens
        rows["Output tokens"] += result.attempt.output_tokens
    rows["Seconds"] = round(sum(result.seconds for result in results))
    for result in results:
        rows.update({f"Error: {kind}": count for kind, count in result.attempt.errors.items()})
    return rows


async def main(asked: argparse.Namespace, tasks: list[Task]) -> None:
    columns: dict[str, Counter[str]] = {}
    with tempfile.TemporaryDirectory(prefix="perdure-eval-") as folder:
        scratch = Path(folder).resolve()
        async with served(asked, scratch) as terms:
            for name in asked.agent or AGENTS:
                ours = name == "perdure"
                async with (
                    agents.perdure(terms, asked.preset) if ours else agents.mini_swe_agent(terms) as agent
                ):
                    columns[name] = figures(tasks, await one_pass(name, agent, tasks, scratch))
    print(f"{terms.model}, with at most {terms.steps} steps and {terms.reply_tokens} tokens a reply\n")
    labels = dict.fromkeys(label for column in columns.values() for label in column)
    cells = {
        name: [f"{each[name]:,}" if name in each else "" for each in columns.values()] for name in labels
    }
    show(["", *columns], ([label, *row] for label, row in cells.items()))
    note(f"The transcripts are in {TRANSCRIPTS}")


if __name__ == "__main__":
    known = {task.name: task for task in load_tasks()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="as for `perdure run`")
    parser.add_argument("--base-url", help="as for `perdure run`")
    parser.add_argument("--preset", help="by default, the one that a session on this model gets")
    parser.add_argument("--agent", action="append", choices=AGENTS, help="only this agent")
    parser.add_argument("--task", action="append", choices=known, help="only this task; repeatable")
    parser.add_argument("--steps", type=int, help="the most steps for one task")
    parser.add_argument("--reply-tokens", type=int, help="the most tokens in one reply")
    arguments = parser.parse_args()
    if min(arguments.steps or 1, arguments.reply_tokens or 1) < 1:
        parser.error("--steps and --reply-tokens must be positive")
    try:
        asyncio.run(main(arguments, [known[name] for name in dict.fromkeys(arguments.task or known)]))
    except PerdureError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
