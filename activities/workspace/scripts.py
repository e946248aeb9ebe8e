"""What the shell tools share: the checks before a script, and the report after it."""

from pydantic import JsonValue

from ...core.errors import ToolError
from ...core.tools import INVALID_ARGS, TOOL_TIMEOUT, ToolOutput, aborted, outcome_unknown
from .base import Exit

UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
"""Keeps programs from waiting for a person."""


def check_script(script: str) -> None:
    """Raise `ToolError` for a script that no shell could run."""
    if not script.strip() or "\0" in script:
        raise ToolError("command must not be empty or contain a NUL character", code=INVALID_ARGS)


def report_exit(text: str, ended: Exit, timeout_ms: int) -> ToolOutput:
    """A command's output and its end, as the model reads them. A non-zero exit is not an error."""
    value: JsonValue = {"output": text, "exit_code": ended.code}
    match ended.reason:
        case "exited":
            status = f"[exit code: {ended.code}]" if ended.code else ""
            shown = text + ("\n" if status and text and not text.endswith("\n") else "") + status
            return ToolOutput.of(shown or "(no output)", value=value, meta={"exit_code": ended.code})
        case "unstarted":
            return aborted(dispatched=False)
        case "stopped":
            failure = aborted(dispatched=True)
        case "lost":
            failure = outcome_unknown()
        case "timeout":
            message = f"the command timed out after {timeout_ms:,} ms and was stopped."
            failure = ToolOutput.failed(message, TOOL_TIMEOUT)
        case "full":
            failure = ToolOutput.failed("the command printed too much and was stopped.", "TOO_LARGE")
    shown = f"{failure.text}\nIts output until then:\n{text}" if text else failure.text
    return ToolOutput.of(shown).replace(error=failure.error)
