import asyncio
import json
import re

import pytest

from perdure.core.events import Question
from perdure.core.extension import hook, tool
from perdure.core.tools import ToolOutput
from perdure.testing import call, calls
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin
from support.gates import Gates, notes, reached, release
from support.invariants import check_log
from support.waiting import eventually


def program(code):
    return call("run_code", code=code)


def limited(**limits):
    return {"plugin": "code", "config": limits}


async def texts(session):
    return [result.message.text for result in await session.results()]


async def test_a_program_uses_the_tools_and_the_model_sees_only_its_output(world, model):
    for index in range(6):
        (world.cwd / f"{index}.txt").write_text("old café\n" if index % 2 else "private\n")
    model.add(
        call("read", file_path="0.txt"),
        program(
            "paths = sorted(await glob('*.txt'))\n"
            "files = await asyncio.gather(*[read(path) for path in paths])\n"
            "hits = [path for path, file in zip(paths, files) if 'old' in file['text']]\n"
            "await asyncio.gather(*[edit(p, 'old', new_string='new', replace_all=None) for p in hits])\n"
            "try:\n"
            "    await read('missing.txt')\n"
            "except ToolError as error:\n"
            "    print(str(error)[:26])\n"
            "await write('big.md', 'é' * 1_500_000)\n"
            "print(await bash('wc -c < big.md; exit 3'))\n"
            "return {'hits': hits, 'first': (await grep('new', include='*.txt'))[0]}"
        ),
        "Done.",
    )
    session = await world.run(preset="code")

    direct, result = await session.results()
    assert direct.error.code == "UNKNOWN_TOOL"
    assert result.error is None, result.message.text
    failure, counted, value = result.message.text.splitlines()
    assert failure == "read failed (FS_NOT_FOUND)"
    assert "3000000" in counted and "'exit_code': 3" in counted
    assert json.loads(value) == {
        "hits": ["1.txt", "3.txt", "5.txt"],
        "first": {"path": "1.txt", "line": 1, "text": "new café"},
    }
    system = model.requests[0].texts("system")[0]
    parameters = "file_path: str, offset: int = 1, limit: int = 2000, page: int = None"
    assert f"async def read({parameters}) -> {{'path': str" in system
    assert len(model.requests[0].tools) == 1
    assert "private" not in model.requests[-1].text
    inner = await session.events("tool/code-dispatch-start", "tool/code-dispatch")
    assert len(inner) == 2 * 14 and all(event.surface_op is None for event in inner)
    check_log(await session.events())


async def test_the_sandbox_approvals_and_undo_apply_inside_a_program(world, model):
    model.add(
        program(
            "print((await bash('touch made'))['exit_code'])\n"
            "return (await bash('touch made', sandbox_permissions='workspace-write'))['exit_code']"
        ),
        "Done.",
    )
    session = await world.start("Go.", preset="code", permission="read-only")
    assert (await session.until("person/asked")).body.detail == "touch made"
    assert not (world.cwd / "made").exists()
    await session.signal("answer", "once")
    await session.rest()

    assert await texts(session) == ["1\n0"]
    assert (world.cwd / "made").exists()
    await world.client.undo(session.id)
    assert not (world.cwd / "made").exists()


FAULTS = {
    "x = 1\ndef f():\n    return x / 0\nf()": r'File "<program>", line 3, in f.*ZeroDivisionError',
    "x = (": "SyntaxError",
    "print('before')\nwhile True:\n    pass": r"TimeoutError.*line 2.*printed:\nbefore",
    "x = []\nwhile True:\n    x.append('a' * 1_000_000)": "MemoryError",
    "while True:\n    print('x' * 1000)": r"printed more than 100,000 bytes.*line 1.*bytes left out",
    "def f():\n    return f()\nf()": "RecursionError",
    "while True:\n    try:\n        await echo()\n    except Exception:\n        pass": "more than 3 calls",
    "open('notes.txt').read()": "PermissionError: a program cannot use open",
    "await asyncio.sleep(1)": "cannot use asyncio.sleep",
    "await run_code('1')": "NameError",
    "await echo('a', text='b')": "TypeError: echo.. got multiple values",
    "await echo(b'\\xff')": "must be JSON data",
    "await echo()\nawait echo(text=5)": r"line 2.*echo failed \(INVALID_ARGS\).*ran before this: 2",
}


async def test_whatever_goes_wrong_in_a_program_is_a_tool_error_that_says_where(world, model):
    model.add(calls(*map(program, FAULTS), program("echo('forgotten')")), "Done.")
    code = limited(compute_seconds=2, memory_bytes=20_000_000, output_bytes=100_000, max_calls=3)
    session = await world.run(using=[Gates, code])

    *failures, forgotten = await session.results()
    for expected, result in zip(FAULTS.values(), failures, strict=True):
        assert result.error.code == "PROGRAM_FAILED"
        assert re.search(expected, result.message.text, re.DOTALL), result.message.text
        assert len(result.message.text) < 60_000
    assert "never ran, because it ended first: 1 of echo" in forgotten.message.text
    assert "echo forgotten" not in await notes(session)


async def test_inner_calls_overlap_by_the_rules_of_the_scheduler(world, model):
    model.add(program("return await asyncio.gather(shared('a'), shared('b'), alone('c'))"), "Done.")
    session = await world.start("Go.", using=[Gates, "code"])
    await reached(session, "a", "b")
    await release(session, "b", "c")
    await release(session, "a")
    await session.rest()

    assert await notes(session) == ["at a", "at b", "past b", "past a", "at c", "past c"]
    assert await texts(session) == ['["a","b","c"]']


async def test_a_cancel_stops_a_program_that_computes_and_one_that_waits(world, model):
    model.add(
        program("await echo()\nwhile True:\n    pass"),
        program("await asyncio.gather(bash('touch began; sleep 600'), bash('touch second'))"),
    )
    session = await world.start("Go.", using=[Gates, "local", "shell", limited(compute_seconds=3600)])
    await session.until("tool/code-dispatch")

    async def computing():
        pending = (await session.handle.describe()).raw_description.pending_activities
        return any(activity.HasField("last_heartbeat_time") for activity in pending)

    await eventually(computing, "the loop to run")
    await session.signal("cancel")
    await session.rest()
    await session.signal("followup", "Again.")
    await eventually((world.cwd / "began").exists, "the command to start")
    await session.signal("cancel")
    await session.rest()

    assert await session.endings() == ["aborted", "aborted"]
    assert [result.error.code for result in await session.results()] == ["ABORTED", "ABORTED"]
    assert not (world.cwd / "second").exists()


class Asking(Plugin):
    @hook(hooks.PRE_EXECUTE)
    async def ask(self, call, next):
        return hooks.Ask() if call.name == "echo" and "risky" in call.arguments["text"] else await next()

    @hook(hooks.APPROVAL)
    async def approve(self, call, ask, next):
        question = Question(id=call.key, kind="approval", title=call.summary, choices=("yes", "no"))
        return (
            "allowed-once" if (await self.agent.questions.ask(call, question)).choice == "yes" else "rejected"
        )


async def test_a_program_waits_for_approvals_across_runs_and_the_wait_does_not_count(world, model):
    model.add(
        program(
            "print(await asyncio.gather(echo('first'), echo('risky one'), echo('last')))\n"
            "await echo('risky two')"
        ),
        "Done.",
    )
    using = [Gates, Asking, limited(compute_seconds=1)]
    session = await world.start("Go.", using=using, history={"idle_seconds": 1.5})
    await session.until("person/asked")
    runs = len(await session.histories())

    async def continued():
        return len(await session.histories()) > runs

    await eventually(continued, "the waiting run to continue as new")
    await session.signal("answer", "yes")
    await session.until("person/asked", 2)
    await session.signal("answer", "no")
    await session.rest()

    assert await notes(session) == ["echo first", "echo risky one", "echo last"]
    [text] = await texts(session)
    assert "echo failed (DENIED)" in text and "['first', 'risky one', 'last']" in text
    assert len(await session.events("tool/code-dispatch-start")) == 4


@tool(parallel=True, read_only=True, place="agent")
async def square(number: int, padding: int = 0) -> ToolOutput:
    """Squares a number."""
    return ToolOutput.of("A square.", value={"square": number**2, "padding": "x" * padding})


async def test_a_program_goes_on_through_pages_and_runs_with_each_call_made_once(world, model):
    model.add(
        program(
            "print('start')\n"
            "print(len((await square(1, 3_000_000))['padding']))\n"
            "await asyncio.gather(*[echo(str(n)) for n in range(60)])\n"
            "return sum([(await square(n))['square'] for n in range(4)])"
        ),
        "Done.",
    )
    session = await world.run(using=[Gates, square, "code"], history={"events": 50})

    assert await texts(session) == ["start\n3000000\n14"]
    assert await notes(session) == [f"echo {n}" for n in range(60)]
    assert len(await session.histories()) > 2


async def test_fifty_effects_happen_once_each_when_the_worker_is_killed_after_the_25th(mortal, model):
    model.add(
        program(
            "for n in range(1, 51):\n"
            "    hold = '; until [ -e go ]; do sleep 0.05; done' if n == 25 else ''\n"
            "    await bash(f'echo {n} >> effects{hold}')\n"
            "return n"
        ),
        "Done.",
    )
    effects = mortal.cwd / "effects"
    session = await mortal.start("Go.", using=["local", "shell", "code"])
    await session.until("tool/code-dispatch", 12)
    await eventually(lambda: len(effects.read_text().split()) == 25, "the 25th effect")
    await asyncio.to_thread(mortal.worker.restart)
    (mortal.cwd / "go").touch()
    await session.until("tool/code-dispatch", 35)
    await session.rest()

    assert effects.read_text().split() == [str(n) for n in range(1, 51)]
    assert await texts(session) == ["50"]


@pytest.mark.soak
@pytest.mark.timeout(3600)
async def test_one_gather_of_five_thousand_calls_keeps_every_history_small(world, model):
    code = "return sum(r['square'] for r in await asyncio.gather(*[square(n, 2000) for n in range(5000)]))"
    model.add(program(code), "Done.")
    session = await world.start("Go.", using=[square, "code"], once=True)
    await session.handle.result()

    assert await texts(session) == [str(sum(n**2 for n in range(5000)))]
    histories = await session.histories()
    events = max(len(history.events) for history in histories)
    size = max(sum(event.ByteSize() for event in history.events) for history in histories)
    print(f"{len(histories)} runs; the largest history has {events:,} events and {size:,} bytes")
    assert events < 4000 and size < 10_000_000
