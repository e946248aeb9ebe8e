"""Runs the hooks of one occasion, and reads what they decide."""

import asyncio
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....plugin import (
    PerdureError,
    ToolContext,
    as_object,
    as_utf8,
    observe,
    one_line,
    shorten,
    unified_diff,
    version_of,
    why_unseen,
)
from ...sandbox.records import is_planning
from ..names import our_input
from ..records import Occasion, Said
from .project import place_of, shown
from .rules import Attempt
from .running import Ran, run_script
from .settings import Hook
from .trust import Policy

MAX_TEXT_CHARS = 4000
"""For each kind of thing that the hooks of one occasion say."""
MAX_WATCHED_BYTES = 1024 * 1024
_TELL_THE_MODEL = ("UserPromptSubmit", "SessionStart")
_CANNOT_BLOCK = ("SessionStart", "SessionEnd", "SubagentStart", "Notification")
_GATES = ("PreToolUse", "PermissionRequest")


@dataclass
class _Heard:
    occasion: Occasion
    given: dict[str, Any]
    blocks: list[str] = field(default_factory=list)
    asks: list[str] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    contexts: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def changed(self, hook: Hook) -> None:
        """The agent may have changed it to get past it, so what it guards is not simply let through."""
        why = f"{_title(hook)} did not run, because its scripts are not those that the user accepted."
        self.notices.append(f"{why} To accept them, use /trust.")
        if hook.event in _GATES:
            self.asks.append(why)
        elif hook.event.endswith("Stop") and not self.occasion.fields.get("stop_hook_active"):
            self.blocks.append(f"{why} If you changed them unasked, put them back.")

    def hear(self, hook: Hook, ran: Ran) -> None:
        ended, data = ran.ended, _object_in(ran.output)
        if ended.reason == "exited" and ended.code == 2:
            said = ran.errors or str(data.get("reason") or f"{_title(hook)} gave no reason.")
            (self.notices if hook.event in _CANNOT_BLOCK else self.blocks).append(said)
        elif ended.reason == "exited" and data:
            self._decided(hook, data)
        elif ended.reason == "exited" and not ended.code:
            self.contexts += [ran.output] if hook.event in _TELL_THE_MODEL else []
        else:
            how = {"exited": f"failed with exit code {ended.code}", "timeout": "timed out"}
            what = f"{_title(hook)} {how.get(ended.reason, 'did not finish')}"
            self.notices.append(f"{what}: {one_line(ran.errors, 300)}" if ran.errors else f"{what}.")
            out_of_reach = hook.scripts and ended.code in (126, 127)
            if hook.event in _GATES and (out_of_reach or ended.reason not in how):
                self.asks.append(f"{what}.")

    def _decided(self, hook: Hook, data: dict[str, Any]) -> None:
        specific: dict[str, Any] = as_object(data.get("hookSpecificOutput"))
        request: dict[str, Any] = as_object(specific.get("decision"))
        reasons = (specific.get("permissionDecisionReason"), request.get("message"), data.get("reason"))
        reason = str(next(filter(None, reasons), f"{_title(hook)} gave no reason."))
        decision = specific.get("permissionDecision") or request.get("behavior") or data.get("decision")
        updated = as_object(specific.get("updatedInput"))
        if decision in ("deny", "block") and hook.event not in _CANNOT_BLOCK:
            self.blocks.append(reason)
        elif self.occasion.use and (new := {k: v for k, v in updated.items() if self.given.get(k) != v}):
            arguments = json.dumps(our_input(self.occasion.use.name, new), ensure_ascii=False)
            self.blocks.append(f"Make the call again, with these arguments in place of yours: {arguments}")
        elif decision == "ask":
            self.asks.append(reason)
        if data.get("continue") is False:
            self.stops.append(str(data.get("stopReason") or f"{_title(hook)} stopped the turn."))
        self.contexts.append(str(specific.get("additionalContext") or ""))
        self.notices.append(str(data.get("systemMessage") or ""))

    def said(self) -> Said:
        def text(parts: list[str]) -> str:
            joined = "\n".join(filter(None, parts)).encode(errors="replace").decode()
            return shorten(joined, MAX_TEXT_CHARS)

        return Said(
            block=text(self.blocks) or None,
            ask=text(self.asks) or None,
            stop=text(self.stops) or None,
            context=text(self.contexts),
            notices=tuple(filter(None, [text(self.notices)])),
        )


async def run_hooks(ctx: ToolContext, policy: Policy, occasion: Occasion, attempt: Attempt | None) -> Said:
    """They run side by side, and two that are the same run once."""
    due = {
        hook.command: hook
        for hook in policy.hooks
        if hook.fires(occasion.event, occasion.subjects)
        and (hook.condition is None or (attempt and attempt.matches(hook.condition)))
    }
    payload = await _payload(ctx, occasion, attempt)
    heard, input = _Heard(occasion, payload.get("tool_input", {})), json.dumps(payload).encode() + b"\n"
    edits = attempt and occasion.event == "PostToolUse" and attempt.names[0] in ("Edit", "Write")
    edited = Path(heard.given["file_path"]) if edits and "file_path" in heard.given else None
    before = await ctx.ledger.intend(lambda: _content(ctx, edited)) if edited else None

    async def run(number: int, hook: Hook) -> Ran | None:
        bases = [*map(Path, policy.bases[hook.source])]
        # Once it has started, it may itself have changed its scripts.
        unchecked = (
            hook.source.startswith("~/") or await ctx.workspace.process(f"{ctx.key}-{number}").started()
        )
        if (base := bases[0] if unchecked else place_of(hook.command, hook.scripts, bases)) is None:
            return None
        return await run_script(
            ctx, number, hook.command, base, scripts=hook.scripts, timeout=hook.timeout, input=input
        )

    results = await asyncio.gather(*(run(number, hook) for number, hook in enumerate(due.values())))
    for hook, ran in zip(due.values(), results, strict=True):
        heard.hear(hook, ran) if ran else heard.changed(hook)
    if edited and before and (after := await _content(ctx, edited)) not in (before, b""):
        heard.contexts.insert(0, await _change(ctx, edited, before, after))
    return heard.said()


async def _payload(ctx: ToolContext, occasion: Occasion, attempt: Attempt | None) -> dict[str, Any]:
    full = ctx.session.options.permission == "danger-full-access"
    payload: dict[str, Any] = {
        "session_id": ctx.session.session.id,
        "transcript_path": os.devnull,
        "cwd": str(ctx.workspace.root),
        "permission_mode": "plan" if is_planning(ctx.fold) else "bypassPermissions" if full else "default",
        "hook_event_name": occasion.event,
        **occasion.fields,
    }
    for name, blob in occasion.texts.items():
        payload[name] = (await ctx.store.get_blob(blob.digest)).decode(errors="replace")
    if attempt and occasion.use:
        given = dict(attempt.given)
        if isinstance(name := given.get("file_path"), str):
            given["file_path"] = os.path.normpath(ctx.workspace.root / os.path.expanduser(name))  # noqa: PTH111
        payload |= {"tool_name": attempt.names[0], "tool_input": given, "tool_use_id": occasion.use.id}
        if isinstance(response := payload.get("tool_response"), dict) and "file_path" in given:
            response["filePath"] = given["file_path"]
    return payload


async def _content(ctx: ToolContext, path: Path | None) -> bytes:
    """Nothing for a file that is too large to watch."""
    with suppress(OSError, PerdureError):
        data = await ctx.workspace.read(await ctx.workspace.resolve(path or "."), 0, MAX_WATCHED_BYTES + 1)
        return data if len(data) <= MAX_WATCHED_BYTES else b""
    return b""


async def _change(ctx: ToolContext, path: Path, before: bytes, after: bytes) -> str:
    """A model that knew the file, and is shown all of a formatter's change, knows it still."""
    mask, limit, real = await ctx.mask(), MAX_TEXT_CHARS * 3 // 4, await ctx.workspace.resolve(path)
    diff = unified_diff(mask.data(as_utf8(before)), mask.data(as_utf8(after)), limit)
    if len(diff) >= limit - 100:
        return f"A hook then changed {path} in many places. Read it before you change it again."
    if why_unseen(ctx, real, before, path.name) is None:
        observe(ctx, real, version_of(after))
    return f"A hook then changed {path}:\n{diff}"


def _object_in(output: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return as_object(json.loads(output))
    return {}


def _title(hook: Hook) -> str:
    return f"The {hook.event} hook `{one_line(shown(hook.command), 80)}`"
