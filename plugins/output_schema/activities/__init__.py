"""Checks schemas, and answers against them."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from ....plugin import Context, Draft, Message, Nothing, Text, blobs, implements, on_compose
from ..records import CHECK_ANSWER, CHECK_SCHEMA, BadSchema, Config, Verdict, ensure_usable

VALIDATOR = Path(__file__).with_name("validator.py")
FENCE = re.compile(r"^[ \t]*```+[\w-]*|```+[ \t\r]*$", re.MULTILINE)


@on_compose
def refuse_bad_schema(draft: Draft) -> None:
    if draft.options.output_schema is not None:
        ensure_usable(draft.options.output_schema)


@implements(CHECK_SCHEMA)
def check_schema(ctx: Context, _: Nothing) -> Nothing:
    ensure_usable(ctx.session.options.output_schema or {})
    return Nothing()


@implements(CHECK_ANSWER)
async def check_answer(ctx: Context, _: Nothing) -> Verdict:
    schema, blocks = ctx.session.options.output_schema or {}, ctx.session.answer
    await asyncio.to_thread(ensure_usable, schema)
    try:
        answer = _json_in((await ctx.store.in_full(Message(content=blocks))).text)
    except ValueError as error:
        return Verdict(problems=(f"It is not valid JSON: {error}",))
    if problems := await _problems(schema, answer, ctx.config(Config).timeout):
        return Verdict(problems=problems)
    stored: blobs.Blobs = {}
    content = blobs.offload_blocks([Text(text=answer)], stored)
    await ctx.store.put_blobs(stored)
    return Verdict(answer=content)


def _json_in(text: str) -> str:
    """The text itself if it is JSON, or else its last code block."""
    try:
        from_json(text, allow_inf_nan=False)
    except ValueError:
        if len(pieces := FENCE.split(text)) < 3:
            raise
        from_json(text := pieces[-2], allow_inf_nan=False)
    return text.strip()


async def _problems(schema: Mapping[str, Any], answer: str, timeout: int) -> tuple[str, ...]:
    pipe = asyncio.subprocess.PIPE
    env = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "HOME", "LD_"))}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", VALIDATOR, str(timeout), stdin=pipe, stdout=pipe, stderr=pipe, env=env
    )
    try:
        output, errors = await process.communicate(b"[%b,%b]" % (to_json(schema), answer.encode()))
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode == -signal.SIGALRM:
        raise BadSchema(f"checking the answer took more than {timeout} s. Simplify its patterns.")
    if process.returncode:
        raise BadSchema(errors.decode(errors="replace").strip().rpartition("\n")[2] or "the check was killed")
    return tuple(from_json(output))
