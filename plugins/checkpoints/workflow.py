"""Records what each call changes in the folder, to be reviewed with /diff and taken back with /undo."""

import shlex
from typing import Any

from temporalio import workflow

from ...plugin import Call, Folded, PerdureError, Plugin, ToolOutput, command, hook, hooks, new_id
from ...plugin import events as ev
from .records import NOTICES, REVERT, REVIEW, Config, Report, Revert, Selection

REMEMBERED_NOTICES = 20
_NEWER_FLAGS = ("--turn", "--uncertain", "--only", "--expect")
_USAGE = (
    "the arguments are [--turn NUMBER] [--to SEQ] [--uncertain] [PATH...], where SEQ is an event's number"
)
_FIRST_USAGE = "the arguments are [--to SEQ] [PATH...], where SEQ is an event's number"


class Told(Folded):
    notices: list[str] = []

    def apply(self, event: ev.Event) -> None:
        if isinstance(event.body, ev.Notice) and event.body.source == NOTICES:
            self.notices = [*self.notices, event.body.text][-REMEMBERED_NOTICES:]


class Checkpoints(Plugin):
    config: Config
    state: Told

    @hook(hooks.RESULT)
    def tell_the_user(self, call: Call, output: ToolOutput) -> None:
        notices = (output.meta or {}).get(NOTICES)
        for text in map(str, notices if isinstance(notices, list) else ()):
            if text not in self.state.notices:
                self.agent.log.emit(ev.Notice(source=NOTICES, text=text))

    @command("diff")
    async def diff(self, args: str) -> str:
        """/diff [--turn N] [PATH...]: list the files that the agent has changed."""
        asked, as_blob = _parse(args)
        selection = Selection(to=asked.to, turn=asked.turn, paths=asked.paths)
        return _answer(await self.run(REVIEW, selection), as_blob)

    @command("undo")
    async def undo(self, args: str) -> str:
        """/undo [--turn N] [--uncertain] [PATH...]: take back the agent's changes, and keep your own."""
        asked, as_blob = _parse(args)
        return _answer(await self._revert(asked.replace(id=new_id())), as_blob)

    @command("redo")
    async def redo(self, args: str) -> str:
        """/redo: bring back what the last /undo took."""
        asked, as_blob = _parse(args)
        if asked != Revert(id=""):
            raise PerdureError("/redo takes no arguments")
        return _answer(await self._revert(Revert(id=new_id(), redo=True)), as_blob)

    async def _revert(self, request: Revert) -> Report:
        async def revert(_: object) -> Report:
            # Not under the job's scope: a cancel must not leave the files half restored.
            report = await self.run(REVERT, request)
            if report.touched:
                news = self.text("redone" if request.redo else "undone", files=report.touched)
                self.agent.inject(self.message(news))
            return report

        if self.agent.phase != "idle":
            raise PerdureError("the agent is at work. Wait for it, or cancel it first", code="BUSY")
        return await self.agent.run_maintenance(revert)


def _parse(args: str) -> tuple[Revert, bool]:
    """With `--blob`, which clients use, the answer is the digest of the whole report."""
    words, as_blob = iter(shlex.split(args)), False
    paths: list[str] = []
    fields: dict[str, Any] = {}
    for word in words:
        is_newer = word in _NEWER_FLAGS and workflow.patched("review-flags")
        if word == "--":
            paths += words
        elif word == "--blob":
            as_blob = True
        elif (word == "--to" or (is_newer and word == "--turn")) and (number := next(words, "")).isdecimal():
            fields[word[2:]] = int(number)
        elif is_newer and word == "--uncertain":
            fields["uncertain"] = True
        elif is_newer and word in ("--only", "--expect") and (value := next(words, "")):
            fields[word[2:]] = (*fields.get("only", ()), value) if word == "--only" else value
        elif word.startswith("-"):
            raise PerdureError(_USAGE if workflow.patched("review-flags") else _FIRST_USAGE)
        else:
            paths.append(word)
    return Revert(id="", paths=tuple(paths), **fields), as_blob


def _answer(report: Report, as_blob: bool) -> str:
    return report.whole.digest if as_blob else report.summary
