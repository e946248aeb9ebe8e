"""Programs that Perdure runs: the user's own if it is new enough, else conda-forge's, fetched once."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from . import paths
from .errors import SetupError
from .records import digest_of, one_line


@dataclass(frozen=True)
class Program:
    package: str
    """What to fetch from conda-forge."""
    oldest: str
    """The oldest version of the user's own that is taken."""
    version: str
    """A regex that finds the version in the output of `--version`."""


PROGRAMS = {
    # conda-forge's build calls itself 0.0.0-DEV, and it is the server in it that matters.
    "temporal": Program("temporalio-cli>=1.7,<2", "1.31", r"Server (\d[\d.]*)"),
    # Before 14, `--sortr=modified` sorts each folder by itself.
    "rg": Program("ripgrep>=14", "14", r"ripgrep (\d[\d.]*)"),
    "bwrap": Program("bubblewrap>=0.11", "0.6", r"bubblewrap (\d[\d.]*)"),
    # Before 2.36 there is no `core.fsync`, so a power cut could take a checkpoint.
    "git": Program("git>=2.36", "2.36", r"git version (\d[\d.]*)"),
    # Later releases have a version of their own, and name the build after it.
    "llama-server": Program("llama.cpp >=9222 cpu*", "9222", r"(?:version:|build) b?(\d{4,})"),
}
PACKAGES = {name: PROGRAMS[name].package for name in ("temporal", "rg", "bwrap")}
"""What `perdure setup` fetches ahead of need."""
VERSION_SECONDS = 30
FETCH_SECONDS = 900
_OF_A_PROJECT = {".venv", "venv", "node_modules"}


def on_path(name: str, *, outside: Path | None = None) -> Path | None:
    """Like `which`, for a program that runs unconfined: a project's folders are an agent's to write."""
    found = shutil.which(name, path=path_without(os.get_exec_path(), [outside] if outside else []))
    return Path(found) if found else None


def path_without(folders: Iterable[str], writable: Iterable[Path]) -> str:
    """A `PATH` of those folders that are not a project's, nor within one that an agent can write."""
    projects = [Path(path).resolve() for path in (*writable, os.environ.get("VIRTUAL_ENV")) if path]
    return os.pathsep.join(
        str(folder)
        for folder in map(Path, folders)
        if folder.is_absolute()
        and not _OF_A_PROJECT.intersection(folder.parts)
        and not any(
            Path(way).is_relative_to(p) for way in (folder, os.path.realpath(folder)) for p in projects
        )
    )


def installed(name: str, *, outside: Path | None = None) -> Path | None:
    """The program, if a version that is new enough can be had without a download."""
    found = on_path(name, outside=outside)
    if found and _is_new_enough(name, found):
        return found
    prefix = _prefix(PROGRAMS[name].package)
    return prefix / "bin" / name if _marker(prefix).exists() else None


def require(name: str, *, outside: Path | None = None) -> Path:
    """The path of one of `PROGRAMS`. This may wait for a download."""
    program = PROGRAMS[name]
    try:
        return installed(name, outside=outside) or fetch(program.package) / "bin" / name
    except SetupError as error:
        version = f"with a server of {program.oldest}" if name == "temporal" else program.oldest
        raise SetupError(f"{error}. Put `{name}` on PATH, {version} or later, or try again online.") from None


async def find(name: str) -> Path:
    """As `require`, for a coroutine."""
    return await asyncio.to_thread(require, name)


def _is_new_enough(name: str, path: Path) -> bool:
    """One that does not say its version is taken for too old."""
    try:
        found = re.search(PROGRAMS[name].version, _version_text(path, path.stat().st_ctime_ns))
    except (OSError, subprocess.TimeoutExpired):
        return False
    return found is not None and _numbers(found[1]) >= _numbers(PROGRAMS[name].oldest)


@lru_cache(maxsize=32)
def _version_text(path: Path, changed: int) -> str:
    done = subprocess.run(
        [path, "--version"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=VERSION_SECONDS,
    )
    return done.stdout + done.stderr


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def fetch(spec: str) -> Path:
    """Install a conda-forge package, such as `postgresql>=16`, in the user's cache. Returns its prefix."""
    prefix = _prefix(spec)
    if not _marker(prefix).exists():
        try:
            _install_once(spec, prefix)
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
        print(failure, file=sys.stderr, flush=True)
        os._exit(1)
    # rattler's threads can abort an interpreter that is shutting down, after all went well.
    os._exit(0)
