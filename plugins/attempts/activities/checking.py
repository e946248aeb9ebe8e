"""Runs a project's check for a session, with no model involved."""

from ....plugin import (
    UNATTENDED,
    Command,
    Services,
    ToolContext,
    ToolOutput,
    check_script,
    head_and_tail,
    masked,
    performs,
    run_as_call,
)
from ..records import RUN_CHECK, Check, Checked

OUTPUT_BYTES = 16_000


@performs(RUN_CHECK)
async def run_check(services: Services, check: Check, *, stop: bool = False) -> Checked:
    output = await run_as_call(
        services, check.session, "check", check.key, lambda ctx: _run(ctx, check), stop=stop
    )
    meta = output.meta or {}
    found = {name: meta[name] for name in ("exit_code", "timed_out") if name in meta}
    return Checked.model_validate(found | {"output": output.text})


async def _run(ctx: ToolContext, check: Check) -> ToolOutput:
    check_script(check.command)
    workspace, key = ctx.workspace, ctx.key
    command = Command(["bash", "-c", "--", check.command], workspace.root, UNATTENDED, check.timeout_seconds)
    while True:
        process = workspace.process(key) if ctx.cancelled else await workspace.start(key, command)
        ended = await (process.stop() if ctx.cancelled else process.wait())
        if ended and ended.reason != "lost":
            break
        key += "r"  # It died with its machine, and so told nothing.
    await process.stop()  # A server that it left behind would hold its port against the next check.
    text = head_and_tail(await masked(ctx, await process.read(0, ended.size)), OUTPUT_BYTES, None)
    if ended.reason == "exited":
        return ToolOutput.of(text, meta={"exit_code": ended.code})
    timed_out = ended.reason == "timeout"
    why = f"timed out after {check.timeout_seconds:g} s" if timed_out else "was stopped"
    return ToolOutput.of(f"{text}\n[The check {why}.]".lstrip(), meta={"timed_out": timed_out})
