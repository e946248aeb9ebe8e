"""A tool call as an editor's card: its kind, the places that it touches, and its diff or output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from acp import schema
from pydantic import JsonValue

from ...core.records import shorten
from ...core.tools import parse_arguments
from ..chat.painting import as_overwritten, excerpt
from ..cli.terminal import printable
from ..items import Call, text_in
from .markdown import fenced, in_card

RESULT_LINES = 200
_LINE_CHARS = 2000
_TAIL_CHARS = 4000
_TOOLS: dict[schema.ToolKind, tuple[str, ...]] = {
    "read": ("read", "read_image", "skill", "job_output", "terminal_read"),
    "edit": ("write", "edit", "str_replace_editor", "rename_symbol"),
    "search": ("grep", "glob", "lsp"),
    "execute": ("bash", "run_code", "terminal_open", "terminal_send"),
    "fetch": ("web_fetch", "web_search"),
    "think": ("todo_write", "subagent", "subagent_fork", "workflow"),
    "switch_mode": ("exit_plan_mode",),
}
_KINDS: dict[str, schema.ToolKind] = {name: kind for kind, names in _TOOLS.items() for name in names}
_HUNK = re.compile(r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@")

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
Edit = tuple[schema.FileEditToolCallContent, schema.ToolCallLocation]


@dataclass
class Card:
    id: str
    folder: str
    _tail: str = ""

    def start(self, call: Call) -> schema.ToolCallStart:
        """An edit shows what it means to do, since it may have to be approved."""
        parsed = parse_arguments(call.arguments or "{}")
        given = parsed if isinstance(parsed, dict) else {}
        viewing = call.name == "str_replace_editor" and given.get("command") == "view"
        kind = "read" if viewing else _KINDS.get(call.name, "other")
        card = schema.ToolCallStart(
            tool_call_id=self.id,
            title=printable(call.title),
            kind=kind,
            status="in_progress",
            raw_input=parsed,
        )
        if kind in ("read", "edit") and (name := _text(given, "file_path", "path")):
            path, line = self._whole(name), given.get("offset")
            line = line if type(line) is int and 0 < line < 2**32 else None
            card.locations = [schema.ToolCallLocation(path=path, line=line)]
            new = _text(given, "new_string", "new_str", "content", "file_text")
            if new is not None and not call.blob:
                old = _text(given, "old_string", "old_str")
                card.content = [schema.FileEditToolCallContent(path=path, old_text=old, new_text=new)]
        return card

    def output(self, text: str) -> schema.ToolCallProgress:
        self._tail = (self._tail + text)[-_TAIL_CHARS:]
        return schema.ToolCallProgress(tool_call_id=self.id, content=[_shown(self._tail, end=True)])

    def end(self, call: Call) -> schema.ToolCallProgress:
        content: list[Content] = []
        card = schema.ToolCallProgress(tool_call_id=self.id, status="failed" if call.failure else "completed")
        if call.diff and (edits := list(self._edits(call.diff, call.path or ""))):
            content += [edit for edit, _ in edits]
            card.locations = [place for _, place in edits]
        elif call.diff:
            content.append(in_card(fenced(call.diff, "diff")))
        elif call.failure or not call.path:
            text = text_in(call.content) or call.failure
            content += [_shown(text, end=call.terminal)] if text else []
        card.content = content
        return card

    def _edits(self, diff: str, path: str) -> Iterator[Edit]:
        """One for each hunk. None if the diff was cut short, since a part would pass for the whole."""
        lines = iter([] if diff.endswith("…") else diff.split("\n"))
        for line in lines:
            if not (hunk := _HUNK.fullmatch(line)):
                path = line.removeprefix("--- ") if line.startswith("--- ") else path
                continue
            old_start, old_count, start, count = map(int, hunk.groups())
            old: list[str] = []
            new: list[str] = []
            unchanged: int | None = None
            while (len(old) < old_count or len(new) < count) and (row := next(lines, None)) is not None:
                if unchanged is None and row.startswith(("+", "-")):
                    unchanged = len(new)
                old += [] if row.startswith("+") else [f"{row[1:]}\n"]
                new += [] if row.startswith("-") else [f"{row[1:]}\n"]
            whole, before = self._whole(path), "".join(old) if old_start else None
            yield (
                schema.FileEditToolCallContent(path=whole, old_text=before, new_text="".join(new)),
                schema.ToolCallLocation(path=whole, line=max(1, start + (unchanged or 0))),
            )

    def _whole(self, path: str) -> str:
        return str(PurePosixPath(self.folder, path))


def _text(arguments: dict[str, JsonValue], *names: str) -> str | None:
    return next((value for value in map(arguments.get, names) if isinstance(value, str)), None)


def _shown(output: str, *, end: bool) -> schema.ContentToolCallContent:
    lines = excerpt(as_overwritten(output), RESULT_LINES, end=end)
    return in_card(fenced(printable("\n".join(shorten(line, _LINE_CHARS) for line in lines))))
