"""What in a push needs a person's approval: changes to CI definitions, and secrets."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from ....plugin import digest_of, is_dotenv, one_line, printable_path, shorten
from ..job import Concern
from .mirror import Mirror

MAX_DIFF_CHARS = 100_000
_BATCH_BYTES = 2**20
_RUNS_IN_CI = r"""
    \.(github|gitea|forgejo)/workflows/.*
    | \.(circleci|buildkite|woodpecker|gitlab|semaphore|teamcity|tekton)/.*\.\w+
    | \.(gitlab-ci|woodpecker|drone|travis|cirrus|appveyor)\.(ya?ml|star|jsonnet)
    | (azure-pipelines.*|bitbucket-pipelines|appveyor|cloudbuild|buildspec)\.ya?ml | Jenkinsfile.*
"""
_WORKFLOW = re.compile(_RUNS_IN_CI, re.VERBOSE | re.IGNORECASE | re.DOTALL)
_DEFINITION = re.compile(
    _RUNS_IN_CI
    + r"""| \.(github|gitea|forgejo)(/workflows|/(actions|scripts)(/.*)?)? | \.(ci|azure-pipelines)(/.*)?
    | \.(circleci|buildkite|woodpecker)(/.*)? | (.*/)?(action\.ya?ml|Jenkinsfile)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-renames", "--text")


def defines_ci(path: str) -> bool:
    """A folder's own name counts, since a link there would bring in any files."""
    return _DEFINITION.fullmatch(path) is not None


async def has_ci(mirror: Mirror, commit: str) -> bool:
    paths = await mirror.git.text("ls-tree", "-r", "-z", "--name-only", commit)
    return any(map(_WORKFLOW.fullmatch, paths.split("\0")))


async def ci_changes(mirror: Mirror, commit: str, tip: str | None, shared: str) -> Concern | None:
    """Against the branch as it would be with only the base merged in, up to the commit `shared`."""
    expected = (await mirror.merged(tip, shared))[0] if tip else shared
    rows = (await mirror.git.text("diff-tree", "-r", "-z", "--no-renames", expected, commit)).split("\0")[:-1]
    changed = {path: row for row, path in zip(rows[::2], rows[1::2], strict=True) if defines_ci(path)}
    if not changed:
        return None
    names = [f":(literal){path}" for path in changed]
    diff = await mirror.git.text("diff-tree", "-p", *_PLAIN, expected, commit, "--", *names[:500])
    diff = os.fsencode(diff).decode(errors="replace")
    if len(diff) > MAX_DIFF_CHARS or names[500:]:
        diff = f"# Too long to show whole. See: git show {commit}\n{shorten(diff, MAX_DIFF_CHARS)}"
    files = one_line(", ".join(printable_path(Path(path)) for path in changed), 200)
    return Concern(
        id=digest_of(ascii(changed).encode()),
        title=f"Push changes to {files}? CI runs them with the repository's secrets.",
        detail=diff,
    )


async def secrets(
    mirror: Mirror, commit: str, public: list[str], mask: Callable[[str], str]
) -> Concern | None:
    """In any commit that the forge lacks: one that a later commit takes out again is pushed all the same."""
    with TemporaryFile() as log:
        arguments = (
            "log",
            "-p",
            "--cc",
            "-U0",
            *_PLAIN,
            "--format=%x01%n%w(0,1,1)%B",
            commit,
            "--not",
            *public,
        )
        await mirror.git.run(*arguments, into=log)
        log.seek(0)
        found = sorted(await asyncio.to_thread(lambda: set(_findings(log, mask))))
    if not found:
        return None
    detail = shorten("\n".join(found), MAX_DIFF_CHARS)
    title = f"Push what looks like a secret? {one_line('; '.join(found), 300)}"
    return Concern(id=digest_of("\n".join(found).encode()), title=title, detail=detail)


def _findings(log: IO[bytes], mask: Callable[[str], str]) -> Iterator[str]:
    for path, data in _additions(log):
        place, text = (
            printable_path(Path(path)) if path else "a commit message",
            data.decode(errors="replace"),
        )
        if is_dotenv(Path(path).name):
            yield f"{place} is a file of secrets"
        if (masked := mask(text)) != text:
            yield from (f"{place} has {name}" for name in re.findall(r"\[masked:([\w.-]+)", masked))


def _additions(log: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """The added lines by file, in batches. A commit's message has no path."""
    path, part, parents, lines, size = "", "message", 1, list[bytes](), 0
    for line in log:
        starts = line == b"\x01\n" or line.startswith(b"diff --")
        if lines and (starts or size > _BATCH_BYTES):
            yield path, b"".join(lines)
            lines, size = [], 0
        if starts:
            path, part = "", "message" if line == b"\x01\n" else "header"
        elif part == "header" and line.startswith(b"+++ "):
            path = os.fsdecode(line[4:].strip().strip(b'"').removeprefix(b"b/"))
        elif part != "message" and line.startswith(b"@@"):
            part, parents = "hunk", len(line) - len(line.lstrip(b"@")) - 1
        elif part == "message" or (part == "hunk" and line.startswith(b"+" * parents)):
            lines.append(line)
            size += len(line)
    if lines:
        yield path, b"".join(lines)
