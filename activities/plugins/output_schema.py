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

from ...core import blobs
from ...core.calls import Nothing
from ...core.drafts import Draft, on_compose
from ...core.errors import SetupError
from ...core.extension import implements
from ...core.messages import Text
from ...core.plugins.output_schema import CHECK_ANSWER, CHECK_SCHEMA, Config, Verdict
from ...core.records import one_line
from ..context import Context

VALIDATOR = Path(__file__).parent.parent / "validator.py"
MAX_SCHEMA_BYTES = 128 * 1024
FENCE = re.compile(r"^[ \t]*```+[\w-]*|```+[ \t\r]*$", re.MULTILINE)


class BadSchema(SetupError):
    code = "BAD_SCHEMA"

    def __init__(self, problem: str) -> None:
        super().__init__(f"the output schema cannot be used: {one_line(problem, 500)}")


@on_compose
def refuse_bad_schema(draft: Draft) -> None:
    if draft.options.output_schema is not None:
        _check(draft.options.output_schema)


@implements(CHECK_SCHEMA)
def check_schema(ctx: Context, _: Nothing) -> Nothing:
    _check(ctx.session.options.output_schema or {})
    return Nothing()


@implements(CHECK_ANSWER)
async def check_answer(ctx: Context, _: Nothing) -> Verdict:
    schema, blocks = ctx.session.options.output_schema or {}, ctx.session.answer
    await asyncio.to_thread(_check, schema)
    parts = [(await ctx.store.get_blob(one.blob.digest)).decode() if one.blob else one.text for one in blocks]
    try:
        answer = _json_in("".join(parts))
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


def _check(schema: Mapping[str, Any]) -> None:
    # These take a fifth of a second to import, which most workers need never spend.
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    def follow_references(resource: Any, resolver: Any) -> None:
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(resource.contents, dict) and (target := resource.contents.get(keyword)):
                try:
                    resolver.lookup(target)
                except (Unresolvable, ValueError):
                    raise BadSchema(f"{keyword} {target!r} is not in it, and nothing is fetched") from None
        for inner in resource.subresources():
            follow_references(inner, resolver.in_subresource(inner))

    if len(to_json(schema)) > MAX_SCHEMA_BYTES:
        raise BadSchema(f"it is larger than {MAX_SCHEMA_BYTES // 1024} KiB")
    if not isinstance(schema.get("$schema", ""), str):
        raise BadSchema("$schema must be a string")
    try:
        validator_for(schema, Draft202012Validator).check_schema(dict(schema))
        root = Resource.from_contents(schema, DRAFT202012)
        follow_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        raise BadSchema(f"at {error.json_path}, {error.message}") from None
    except RecursionError:
        raise BadSchema("it is nested too deeply") from None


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
