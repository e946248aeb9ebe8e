"""Checks a plugin: by reading it before a person does, and by importing it once they have allowed that."""

import ast
import asyncio
import os
import sys
import traceback
import unicodedata

from ....plugin import (
    INVALID_ARGS,
    LOCATE,
    PLUGINS_LOADED,
    SERVER_LACKS,
    WORKSPACE,
    Adapts,
    Listens,
    PluginDefinition,
    ProvidesWorkspace,
    Record,
    Settings,
    SetupError,
    ToolError,
    event_bodies,
    for_commands,
)
from ..records import Work
from .versions import MODULE_PREFIX, define

IMPORT_SECONDS = 60
EFFECT_PREFIX = "authored_"
"""Effects and tools share one space of activity names, across all sessions."""
_RESERVED_HOOKS = ("tools/approval", WORKSPACE.name, LOCATE.name, PLUGINS_LOADED.name, SERVER_LACKS.name)
_HIDING = ("Cc", "Cf", "Zl", "Zp")
_REPORT_CHARS = 3500
_PASSED = b"\npassed\n"


class Rehearsal(Record):
    work: Work
    taken: set[str]
    """The event types that the worker knows."""


def read_through(work: Work) -> None:
    """What a person sees must be what will run, so nothing invisible is allowed."""
    for number, line in enumerate(work.source.split("\n"), 1):
        for character in line:
            if character != "\t" and unicodedata.category(character) in _HIDING:
                problem = f"line {number} has the invisible character U+{ord(character):04X}. Escape it."
                raise ToolError(problem, code=INVALID_ARGS)
    try:
        ast.parse(work.source, f"{work.version}.py")
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ToolError("".join(traceback.format_exception_only(error)).strip(), code=INVALID_ARGS) from None


async def rehearse(work: Work, settings: Settings) -> None:
    """Import it in another process, where hanging, exiting or clashing with other plugins does no harm."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", f"from {__name__} import main; main()"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        env=for_commands(os.environ, settings),
    )
    try:
        async with asyncio.timeout(IMPORT_SECONDS):
            _, report = await process.communicate(Rehearsal(work=work, taken=set(event_bodies())).to_json())
    except TimeoutError:
        raise ToolError(f"importing the plugin took more than {IMPORT_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode or not report.endswith(_PASSED):
        problem = report.decode(errors="replace")[-_REPORT_CHARS:].strip() or "it ended the process"
        raise ToolError(f"the plugin failed its check, and was not stored:\n{problem}", code=INVALID_ARGS)


def main() -> None:
    rehearsal = Rehearsal.model_validate_json(sys.stdin.buffer.read())
    try:
        _check(define(rehearsal.work), rehearsal.taken)
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if rehearsal.work.version in frame.filename]
        sys.exit("".join(report.format()))
    sys.stderr.write(_PASSED.decode())


def _check(definition: PluginDefinition, taken: set[str]) -> None:
    """Refuse what would reach other sessions, or decide on permissions."""
    if not (definition.half or definition.functions or definition.prompts):
        raise SetupError("the module defines no tool, Plugin class or PROMPTS")
    for mark, _ in (*definition.marked(Listens), *definition.marked_methods(Listens)):
        if mark.hook.name in _RESERVED_HOOKS:
            raise SetupError(f"an authored plugin cannot listen at {mark.hook.name}")
    if [*definition.marked(Adapts), *definition.marked(ProvidesWorkspace)]:
        raise SetupError("an authored plugin cannot be a model adapter or a workspace provider")
    for name in definition.effects:
        if not name.startswith(EFFECT_PREFIX):
            raise SetupError(f"the name of the effect {name!r} must start with {EFFECT_PREFIX}")
    for name, body in event_bodies().items():
        if name in taken and body.__module__.startswith(MODULE_PREFIX):
            raise SetupError(f"the worker has the event type {name!r} already. Use another, such as {name}-2")
