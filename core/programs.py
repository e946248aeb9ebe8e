"""Programs that Perdure runs: the user's own where there is one, else conda-forge's build, fetched once."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from . import paths
from .errors import SetupError
from .records import digest_of, one_line

PACKAGES = {"temporal": "temporalio-cli>=1.7,<2", "rg": "ripgrep>=14", "bwrap": "bubblewrap>=0.11"}
FETCH_SECONDS = 900
_OF_A_PROJECT = {".venv", "venv", "node_modules"}


def on_path(name: str, *, outside: Path | None = None) -> Path | None:
    """Like `which`, for a program that runs unconfined: a project's folders are an agent's to write."""
    projects = [Path(path).resolve() for path in (outside, os.environ.get("VIRTUAL_ENV")) if path]
    for folder in map(Path, os.get_exec_path()):
        if _OF_A_PROJECT.intersection(folder.parts) or not folder.is_absolute():
            continue
        found = shutil.which(name, path=folder)
        if found and not any(way.is_relative_to(p) for way in (folder, folder.resolve()) for p in projects):
            return Path(found)
    return None


def installed(name: str) -> Path | None:
    """The program, if it can be had without a download."""
    if found := on_path(name):
        return found
    prefix = _prefix(PACKAGES[name])
    return prefix / "bin" / name if _marker(prefix).exists() else None


async def find(name: str) -> Path:
    """The path of `temporal`, `rg` or `bwrap`."""
    try:
        return installed(name) or await fetch(PACKAGES[name]) / "bin" / name
    except SetupError as error:
        raise SetupError(f"{error}. Put `{name}` on PATH, or run `perdure setup` when online.") from None


async def fetch(spec: str) -> Path:
    """Install a conda-forge package, such as `postgresql>=16`, in the user's cache. Returns its prefix."""
    prefix = _prefix(spec)
    if not _marker(prefix).exists():
        try:
            await asyncio.to_thread(_install_once, spec, prefix)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SetupError(f"Could not fetch {spec} into {prefix.parent}: {error}") from None
    return prefix


def _prefix(spec: str) -> Path:
    package = re.split(r"[^\w.-]", spec, maxsplit=1)[0]
    return paths.cache() / "programs" / f"{package}-{digest_of(spec.encode())[:8]}"


def _marker(prefix: Path) -> Path:
    """Written last. A prefix cannot be built aside and renamed, because its files hold their own path."""
    return prefix / ".complete"


def _install_once(spec: str, prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if _marker(prefix).exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        # In a process of its own, so that a long-lived worker never holds the solver's memory.
        command = [sys.executable, "-P", "-m", __name__, spec, str(prefix)]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=FETCH_SECONDS
        )
        if done.returncode != 0:
            raise SetupError(f"Could not fetch {spec} from conda-forge: {one_line(done.stderr, 300)}")
        _marker(prefix).touch()


async def _install(spec: str, prefix: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as failure:
        sys.exit(str(failure))
