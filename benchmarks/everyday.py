"""What a user waits and pays for, through the `perdure` command at its default settings.

Usage: everyday.py [MEASURE...]. Each prints rows of a Markdown table.
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checkpoints import call_times
from desk import Desk, desk
from rig import HERE, rig
from speed import CROWD, CROWD_STEPS, ROUNDS, environment

from perdure.testing import ScriptedModel

STEPS = 100
LONG_STEPS = int(os.environ.get("STEPS", 10_000))
WINDOW = 32_000
LARGE_STEPS = 350


def row(work: str, figure: str) -> None:
    print(f"| {work} | {figure} |", flush=True)


def step_ms(arrivals: list[float]) -> float:
    """From the second request on, since the first step has a row of its own."""
    return (arrivals[-1] - arrivals[1]) / (len(arrivals) - 2) * 1000


def against(ours: list[float], theirs: list[float], name: str) -> str:
    one, other = statistics.median(ours), statistics.median(theirs)
    return f"{one:.0f} ms, {one / other:.2f} times {name} {other:.0f} ms"


def shell() -> None:
    driver = (environment("deepseek-harness"), HERE / "drivers" / "with_deepseek_harness.py")
    with desk(10_000) as here:
        rounds = []
        for _ in range(ROUNDS):
            ours = [here.run(tool, STEPS) for tool in ("bash", "edit")]
            assert here.call(*driver, here.model_url, f"steps={STEPS}") == "done"
            rounds.append([*ours, here.arrivals()])
    reads, edits, theirs = ([step_ms(each) for each in runs] for runs in zip(*rounds, strict=True))
    row("A `bash` step, repository of 10,000 files", against(reads, theirs, "DeepSeek Harness's"))
    row("The same, if the command changes a file", f"{statistics.median(edits):.0f} ms")
    first, *later = (arrivals[1] - arrivals[0] for runs in rounds for arrivals in runs[:2])
    row("The first `bash` step", f"{first:.2f} s on a new stack, then {statistics.median(later):.2f} s")


def read() -> None:
    async def floor() -> float:
        async with rig() as bench:
            return step_ms((await bench.drive("floor", str(STEPS)))[0]["arrivals"])

    with desk() as here:
        rounds = [(step_ms(here.run("read", STEPS)), asyncio.run(floor())) for _ in range(ROUNDS)]
    row("A `read` step", against(*map(list, zip(*rounds, strict=True)), "the floor's"))


def checkpoints() -> None:
    for count in (20_000, 200_000):
        with tempfile.TemporaryDirectory() as name:
            times = call_times(Path(name).resolve(), count, 20)
        figures = (f"{statistics.median(each):.0f} ms if it {case}" for case, each in times.items())
        row(f"Checkpoints for a call, {count:,} files", ", ".join(figures))


def crowd() -> None:
    async def rates() -> list[float]:
        case = f"{CROWD}x{CROWD_STEPS}"
        async with rig() as bench:
            runs = [await bench.drive("floor", case)]
            runs += [await bench.drive("with_perdure", case, TOOL=tool) for tool in ("read", "fetch")]
        return [1000 / run["ms_a_step"] for (run,) in runs]

    floor, brief, full = asyncio.run(rates())
    row(
        f"{CROWD} agents at once, against the floor's {floor:.0f} steps a second",
        f"{brief / floor:.2f} with `read`, {full / floor:.2f} with a full activity",
    )


def command() -> None:
    with desk() as here:
        seconds = []
        for _ in range(8):
            began = time.monotonic()
            here.run("read", 0)
            seconds.append(time.monotonic() - began)
    row("`perdure run`, one step, running stack", f"{statistics.median(seconds[1:]):.2f} s")


def waiting() -> None:
    with desk() as here, ThreadPoolExecutor() as pool:
        here.run("bash", 1)
        turn = pool.submit(here.run, "sleep", 1)
        time.sleep(8)
        before = here.cpu_seconds()
        time.sleep(span := 50)
        shares = {name: (used - before.get(name, 0)) / span for name, used in here.cpu_seconds().items()}
        turn.result()
    parts = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
    row("The stack's CPU during `sleep 60`", f"{sum(shares.values()):.1%} of a core: {parts}")


def prompt() -> None:
    with desk() as here, ScriptedModel(otherwise="Done.") as model:
        here.perdure("run", "hi", "--model", "scripted", "--base-url", model.base_url)
    row("Prompt and tools of an empty standard session", f"{model.requests[0].tokens:,} tokens")


def long_session() -> None:
    with desk(1000) as here:
        here.run("mixed", STEPS, "--id", "short", window=WINDOW)
        with ThreadPoolExecutor() as pool:
            turn = pool.submit(here.run, "mixed", LONG_STEPS, "--id", "long", window=WINDOW)
            memory = []
            while not turn.done():
                memory.append(here.worker_megabytes())
                time.sleep(2)
        times, (runs, size) = turn.result(), here.history("long")
        tenth = LONG_STEPS // 10
        paces = [(times[at + tenth] - times[at]) / tenth * 1000 for at in range(0, 10 * tenth, tenth)]
        row(f"One turn of {LONG_STEPS:,} steps, ms a step by tenths", ", ".join(f"{ms:.0f}" for ms in paces))
        row("Its history", f"{runs} runs, {size / LONG_STEPS:,.0f} bytes a step")
        row("Its worker's memory", f"{memory[len(memory) // 10]} MB after a tenth, {max(memory)} MB at most")
        cold = [[first_request_ms(here, id) for id in ("long", "short")] for _ in range(ROUNDS)]
    row(
        f"First request from a cold worker, session of {LONG_STEPS:,} steps",
        against(*map(list, zip(*cold, strict=True)), f"that of {STEPS} steps,"),
    )


def long_crowd() -> None:
    """Together the 50 have more tokens than a worker keeps of sessions at rest, and the 10 have fewer."""
    with desk() as here:
        here.run("read", LARGE_STEPS, "--id", "large")
        tokens = json.loads(here.perdure("status", "large", "--json"))["context_tokens"]
        figures = []
        for count in (10, 50):
            here.call(sys.executable, HERE / "drivers" / "forks.py", "large", str(count), "10")
            times = here.arrivals()[2 * count :]
            pace = (times[-1] - times[0]) / (len(times) - 1) * 1000
            figures.append(f"{pace:.0f} ms with {count} ({here.worker_megabytes()} MB)")
    row(f"A step, among sessions of {tokens:,} tokens that all work", ", ".join(figures))


def first_request_ms(here: Desk, id: str) -> float:
    here.perdure("down")
    here.perdure("up")
    here.run("read", 0)  # The worker loads its libraries for another session.
    asked = float(here.call(sys.executable, HERE / "drivers" / "ask.py", id))
    return (here.arrivals()[0] - asked) * 1000


if __name__ == "__main__":
    every = (shell, read, checkpoints, crowd, command, waiting, prompt, long_session, long_crowd)
    measures = {measure.__name__: measure for measure in every}
    print("| Work | Figure |\n|---|---|")
    for name in sys.argv[1:] or measures:
        measures[name]()
