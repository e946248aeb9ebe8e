"""Turns a command and its arguments into the message that the model gets."""

import re
import shlex
from contextlib import suppress

from ....plugin import PerdureError, ToolContext, holds_secrets, is_dotenv, printable_path, shorten
from .documents import SHELL, Template
from .rules import Attempt
from .running import run_script
from .trust import Policy

TIMEOUT_SECONDS = 120
MAX_OUTPUT_CHARS = 30_000
MAX_FILE_BYTES = 64 * 1024
MAX_FILES = 10
_PLACEHOLDER = re.compile(r"(\\?)\$(?:ARGUMENTS\[(\d{1,3})\]|(\d{1,2})(?!\w|[.,]\d)|(\w+)|\{(CLAUDE_\w+)\})")
_MENTION = re.compile(r"(?<![^\s(])@([\w./-]*\w)")


class Arguments:
    def __init__(self, template: Template, text: str, known: dict[str, str]) -> None:
        try:
            self._words = shlex.split(text)
        except ValueError:
            self._words = text.split()
        # Claude Code counts from 0, and once counted from 1. A file that has no $0 is of that time.
        self._first = 0 if re.search(r"\$0(?!\w|[.,]\d)|\$ARGUMENTS\[", template.body) else 1
        named = {name: self._word(at) for at, name in enumerate(template.argument_names)}
        self._named = named | known | {"ARGUMENTS": text}
        self.used = False

    def in_text(self, text: str) -> str:
        def fill(found: re.Match[str]) -> str:
            value = self._value(found)
            return found[0] if value is None else found[0][1:] if found[1] else value

        return _PLACEHOLDER.sub(fill, text)

    def in_script(self, script: str) -> tuple[str, dict[str, str]]:
        """Each value goes in as a variable, so that the shell never reads it as code."""
        variables: dict[str, str] = {}

        def fill(found: re.Match[str]) -> str:
            before = script[: found.start()]
            quoted = re.sub(r"\\.|\"(?:\\.|[^\"\\])*\"|'[^']*'", "", before).partition('"')[0].count("'")
            # In single quotes, `$1` is awk's.
            if found[1] or (quoted and found[3]) or (value := self._value(found)) is None:
                return found[0]
            variables[name := f"ARGUMENT_{len(variables)}"] = value.replace("\0", "")
            return f"'\"${name}\"'" if quoted else f"${{{name}}}"

        return _PLACEHOLDER.sub(fill, script), variables

    def _value(self, found: re.Match[str]) -> str | None:
        index, position, name = found[2], found[3], found[4] or found[5]
        value = (
            self._named.get(name) if name else self._word(int(index or position) - (not index) * self._first)
        )
        self.used |= value is not None and not (found[1] or (name or "").startswith("CLAUDE_"))
        return value

    def _word(self, at: int) -> str:
        return self._words[at] if 0 <= at < len(self._words) else ""


async def expand(ctx: ToolContext, policy: Policy, template: Template, args: str, *, may_run: bool) -> str:
    folder, (base, scripts) = printable_path(template.path.parent), template.place
    known = {
        "CLAUDE_SKILL_DIR": folder,
        "CLAUDE_PROJECT_DIR": printable_path(base),
        "CLAUDE_SESSION_ID": ctx.session.session.id,
    }
    arguments, pieces = Arguments(template, args, known), SHELL.split(template.body)
    prose = [arguments.in_text(piece) for piece in pieces[::3]]
    text = prose[0]
    for number, (script, after) in enumerate(zip(template.commands, prose[1:], strict=True)):
        script, variables = arguments.in_script(script)
        ruling = Attempt(policy, ("Bash",), {"command": script}).ruling()
        if not may_run or ruling.kind:
            why = f"the rule {ruling.rule} names it" if may_run else "the user has not accepted it"
            text += f"[`{template.commands[number]}` was not run: {why}]{after}"
            continue
        ran = await run_script(
            ctx, number, script, base, scripts=scripts, timeout=TIMEOUT_SECONDS, env=variables
        )
        ended = f"exit code: {ran.ended.code}" if ran.ended.reason == "exited" else ran.ended.reason
        parts = [ran.output, ran.errors, f"[{ended}]" if ran.ended.code != 0 else ""]
        text += shorten("\n".join(filter(None, parts)), MAX_OUTPUT_CHARS) + after
    text += f"\n\nARGUMENTS: {args}" if args and not arguments.used else ""
    # What the user names with @ is attached to their own message.
    attached = _MENTION.findall(args) if ctx.session.composition.entry("attachments") else ()
    names = [name for name in dict.fromkeys(_MENTION.findall("\n".join(prose))) if name not in attached]
    files = [shown for name in names[:100] if (shown := await _file(ctx, name))][:MAX_FILES]
    return "\n\n".join([f'<command name="/{template.name}" folder="{folder}">\n{text}\n</command>', *files])


async def _file(ctx: ToolContext, name: str) -> str | None:
    """Only the project's, since a repository wrote the name. The model can ask to read any other."""
    workspace = ctx.workspace
    with suppress(OSError, PerdureError, UnicodeDecodeError):
        path = await workspace.resolve(name)
        if path.is_relative_to(workspace.root) and not (holds_secrets(path) or is_dotenv(path.name)):
            data = await workspace.read(path, 0, MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                return f"[{name} is too long to attach. Read it.]"
            return f'<file path="{name}">\n{data.decode("utf-8-sig").rstrip()}\n</file>'
    return None
