"""One task in the standard and the code preset: search 200 files, and edit the 20 that match.

The replies are scripted and instant, so the times are Perdure's own.
"""

import asyncio
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import structlog
from rig import rig
from temporalio.client import Client

from perdure import worker
from perdure.store import open_store
from perdure.testing import ScriptedModel, call, calls

FILES, EVERY, LINES = 200, 10, 80
ROUNDS = int(os.environ.get("ROUNDS", 3))
OLD, NEW = "legacy_fetch(", "fetch("
MATCHING = [f"src/module_{number:03}.py" for number in range(0, FILES, EVERY)]
PROGRAM = (Path(__file__).parents[1] / "examples" / "programs" / "rename.py").read_text()

SEARCH = call("grep", pattern="legacy_fetch", include="*.py")
READS = [call("read", file_path=path) for path in MATCHING]
EDITS = [call("edit", file_path=path, old_string=OLD, new_string=NEW) for path in MATCHING]
CASES = {
    "standard, one call a reply": ("standard", [SEARCH, *READS, *EDITS]),
    "standard, 20 calls a reply": ("standard", [SEARCH, calls(*READS), calls(*EDITS)]),
    "code": ("code", [call("run_code", code=PROGRAM)]),
}


def text_of(number: int, fetch: str) -> str:
    lines = [f"value_{line} = compute({number}, {line}, scale=SCALE)" for line in range(LINES)]
    return "\n".join([*lines, f"result = {fetch if number % EVERY == 0 else 'load('}URL)", ""])


def each_file(folder: Path, fetch: str, act: Callable[[Path, str], object]) -> list[object]:
    return [act(folder / "src" / f"module_{n:03}.py", text_of(n, fetch)) for n in range(FILES)]


async def run_once(client: Client, folder: Path, case: str) -> tuple[int, int, float]:
    preset, replies = CASES[case]
    (folder / "src").mkdir(parents=True)
    each_file(folder, OLD, Path.write_text)
    with ScriptedModel([*replies, "Done."], context_window=1_000_000) as model:
        input = {"cwd": str(folder), "model": "scripted", "base_url": model.base_url, "preset": preset}
        input |= {"prompt": "Replace legacy_fetch with fetch.", "once": True, "context_window": 1_000_000}
        started = time.perf_counter()
        await client.execute_workflow("Agent", input, id=folder.name, task_queue="bench", local=True)
        seconds = time.perf_counter() - started
    if not all(each_file(folder, NEW, lambda path, text: path.read_text() == text)):
        raise RuntimeError(f"{case}: the files are not as they should be")
    return len(model.requests), sum(request.tokens for request in model.requests), seconds


async def main() -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    results: dict[str, list[tuple[int, int, float]]] = {case: [] for case in CASES}
    async with rig() as place:
        os.environ["PERDURE_HOME"] = place.env["PERDURE_HOME"]
        client, store = await Client.connect(place.server.address), await open_store()
        async with worker.running(client, worker.services_for(store), task_queue="bench"):
            await run_once(client, place.folder / "warm-up", "code")
            for number, case in enumerate([*CASES] * ROUNDS):
                results[case].append(await run_once(client, place.folder / f"run-{number:02}", case))
        await store.close()
    print("| Preset | Requests | Tokens sent | Median time | Range |\n|---|---|---|---|---|")
    for case, rows in results.items():
        (requests, tokens, _), times = rows[-1], [seconds for *_, seconds in rows]
        spread = f"{min(times):.1f} to {max(times):.1f} s"
        print(f"| {case} | {requests} | {tokens:,} | {statistics.median(times):.1f} s | {spread} |")
    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    asyncio.run(main())
