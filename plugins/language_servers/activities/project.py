"""What a server must hear about the files that it was not shown. Commands find out, within the sandbox."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ....plugin import Command, Workspace, binaries

MAX_LISTING_BYTES = 32 * 1024 * 1024
LISTING_SECONDS = 60
_MANIFESTS = ("*.toml", "*config*.json", "package.json", "go.mod", "go.sum", "go.work", "Cargo.lock")
_SURVEY = """
ls .venv/lib/*/site-packages venv/lib/*/site-packages "$VIRTUAL_ENV"/lib/*/site-packages \
    "$CONDA_PREFIX"/lib/*/site-packages node_modules node_modules/@* 2>/dev/null | cksum
"$@" | xargs -0 cksum 2>/dev/null
"""


@dataclass(frozen=True)
class Snapshot:
    packages: bytes
    """Differs once a package was installed or removed."""
    files: dict[bytes, bytes]
    """A checksum for each source file and manifest, by its relative path."""


async def snapshot(workspace: Workspace, extensions: Iterable[str]) -> Snapshot:
    files = await _ripgrep([*(f"*{extension}" for extension in extensions), *_MANIFESTS])
    output = await _output(workspace, ["sh", "-c", _SURVEY, "sh", *files, "--files", "."])
    packages, _, rest = output.partition(b"\n")
    rows = (line.partition(b" ./") for line in rest.split(b"\n"))
    return Snapshot(packages, {name: checksum for checksum, _, name in rows if name})


async def mentioning(workspace: Workspace, extensions: Iterable[str], name: str) -> list[Path]:
    search = await _ripgrep([f"*{extension}" for extension in extensions])
    options = ["--files-with-matches", "--fixed-strings", "--word-regexp", f"--regexp={name}", "."]
    found = (await _output(workspace, [*search, *options])).split(b"\0")[:-1]
    return sorted(workspace.root / os.fsdecode(each) for each in found)


async def _ripgrep(names: Sequence[str]) -> list[str]:
    """As types, since a `--glob` would bring back the files that git ignores."""
    return [
        *(str(await binaries.find("rg")), "--no-config", "--no-messages", "--no-require-git", "--null"),
        *("--glob=!node_modules", "--glob=!site-packages"),
        *(f"--type-add=wanted:{name}" for name in names),
        "--type=wanted",
    ]


async def _output(workspace: Workspace, argv: Sequence[str]) -> bytes:
    key = f"listing-{os.urandom(8).hex()}"
    try:
        command = Command(argv, workspace.root, timeout=LISTING_SECONDS, max_output=MAX_LISTING_BYTES)
        process = await workspace.start(key, command)
        await process.wait()
        return await process.read(0, MAX_LISTING_BYTES)
    finally:
        await workspace.process(key).discard()
