"""Running a hook's or a command's script: in the sandbox, and once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ....plugin import UNATTENDED, Command, Exit, ToolContext, masked, repository_root
from .project import with_scripts_from

MAX_OUTPUT_BYTES = 1024 * 1024
_APART = r"""{ errors=$(bash -c "$@" 2>&1 >&3 3>&-); code=$?; } 3>&1; printf '\0%s' "$errors"; exit $code"""
"""A command's output and errors are one stream, so the errors come last, after a NUL."""


@dataclass(frozen=True)
class Ran:
    ended: Exit
    output: str
    errors: str


async def run_script(
    ctx: ToolContext,
    number: int,
    script: str,
    base: Path,
    *,
    scripts: Collection[str] = (),
    timeout: float,
    input: bytes | None = None,
    env: Mapping[str, str] = {},
) -> Ran:
    """`number` tells it from the call's other scripts. A later attempt attaches to it.

    If `base` is another working tree, only the `scripts` come from there.
    """
    if not (root := ctx.workspace.root).is_relative_to(base):
        script = with_scripts_from("MAIN_TREE", script, scripts) if scripts else script
        env = {**env, "MAIN_TREE": str(base)}
        base = await repository_root(ctx.workspace, root) or root
    variables = {**UNATTENDED, "CLAUDE_PROJECT_DIR": str(base), **env}
    argv, key = ["bash", "-c", _APART, "bash", script], f"{ctx.key}-{number}"
    process = ctx.workspace.process(key)
    if not ctx.cancelled:
        await ctx.workspace.start(
            key, Command(argv, base, variables, timeout, input, max_output=MAX_OUTPUT_BYTES)
        )
    ended = await process.stop() if ctx.cancelled else await process.wait()
    assert ended is not None
    output, mark, errors = (await masked(ctx, await process.read(0, ended.size))).rpartition(b"\0")
    texts = (output, errors) if mark else (errors, b"")
    return Ran(ended, *(text.decode(errors="replace").strip() for text in texts))
