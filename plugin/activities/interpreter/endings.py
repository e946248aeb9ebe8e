"""What the model is told when a program ends."""

import re
from collections import Counter

import pydantic_monty as monty
from pydantic import JsonValue
from pydantic_core import from_json, to_json

from ....core.messages import Text
from ....core.records import shorten
from ....core.stepping import PROGRAM_FAILED, ProgramLimits
from ....core.tools import ToolFault, ToolOutput
from .progress import Halted, Printed, Progress

MAX_LOOPS_NAMED = 10
_PRELUDE_FRAME = re.compile(r'^  File "<python-input-0>".*\n(?:    .*\n)*', re.MULTILINE)


def returned(progress: Progress, result: object) -> ToolOutput:
    try:
        value: JsonValue = from_json(to_json(result, fallback=repr, inf_nan_mode="strings"))
    except ValueError:
        value = repr(result)
    shown = "" if value is None else value if isinstance(value, str) else to_json(value).decode()
    never_run = _never_run(progress, "Await every call that should run.")
    text = _joined(str(progress.printed), _clipped(shown, progress.printed.keep), never_run)
    content = (Text(text=text or "The program printed and returned nothing."), *progress.images)
    return ToolOutput(content=content, value=value)


def failed(progress: Progress, error: monty.MontyError | Halted, limits: ProgramLimits) -> ToolOutput:
    ran = progress.calls - sum(not call.dispatched for call in progress.waiting.values())
    text = _joined(
        "Error: the program failed.",
        _clipped(_trouble(progress, error, limits), 4000),
        f"Calls that ran before this: {ran:,}. Their effects stand." if ran else "",
        _never_run(progress, ""),
        f"It had printed:\n{progress.printed}" if progress.printed.size else "",
    )
    return ToolOutput(content=(Text(text=text),), error=ToolFault(name="ProgramError", code=PROGRAM_FAILED))


def _trouble(progress: Progress, error: monty.MontyError | Halted, limits: ProgramLimits) -> str:
    if isinstance(error, Halted):
        return _joined(f"It was stopped because {error}.", _loops(progress.code))
    if not isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
        return f"The interpreter stopped: {error}"
    traceback = _PRELUDE_FRAME.sub("", error.display()).replace('"<python-input-1>"', '"<program>"')
    if isinstance(error.exception(), TimeoutError) and "time limit exceeded" in str(error):
        budget = f"A program may compute for {limits.compute_seconds:g} s in all."
        return _joined(traceback, budget, "" if error.traceback() else _loops(progress.code))
    return traceback


def _loops(code: str) -> str:
    """The interpreter does not always know where a program was when a limit stopped it."""
    found = [
        f"  line {number}: {shorten(line.strip(), 200)}"
        for keyword in ("while", "for")
        for number, line in enumerate(code.split("\n"), 1)
        if re.search(rf"\b{keyword}\b", line)
    ]
    return "\n".join(["Check its loops:", *found[:MAX_LOOPS_NAMED]]) if found else ""


def _never_run(progress: Progress, advice: str) -> str:
    counts = Counter(call.target for call in progress.waiting.values() if not call.dispatched)
    listed = ", ".join(f"{count:,} of {name}" for name, count in counts.items())
    return (
        f"[Calls that never ran, because it ended first: {listed}. {advice}".strip() + "]" if counts else ""
    )


def _clipped(text: str, keep: int) -> str:
    ends = Printed(keep=keep)
    ends.add(text)
    return str(ends)


def _joined(*parts: str) -> str:
    return "\n".join(part.removesuffix("\n") for part in parts if part)
