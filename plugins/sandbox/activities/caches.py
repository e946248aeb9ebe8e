"""A session's temporary folder, and its project's package caches. No project can reach another's."""

import ctypes
import os
import shutil
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ....plugin import digest_of, paths
from .git import repository_of
from .layout import Layout
from .pinning import make_folders, pinned

KEEP_SECONDS = 30 * 86400
SWEEP_SECONDS = 86400
_STATX_BTIME = 0x800
_LIBC = ctypes.CDLL(None)

_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "CONDA_PKGS_DIRS": "conda",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "CARGO_HOME": "cargo",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "COMPOSER_CACHE_DIR": "composer",
    "CCACHE_DIR": "ccache",
}
_READ_IN_PLACE = {"GOMODCACHE": "cache", "CARGO_HOME": "registry"}
"""Builds take their sources from these, and can do so without writing."""


def all_caches() -> Path:
    return paths.cache().resolve() / "packages"


def cache_of(root: Path) -> Path:
    return all_caches() / project_id(root)


def project_id(root: Path) -> str:
    """All folders and working trees of a repository have the same."""
    repository = repository_of(root)
    return _identity(repository.project if repository else root)


def share_caches(layout: Layout, root: Path, *, writable: bool) -> None:
    """A session that may not change its project may not change what the project is built from."""
    caches = all_caches()
    with suppress(OSError):
        caches.mkdir(0o700, parents=True, exist_ok=True)
    if not caches.is_dir():
        return
    layout.rules[caches] = "hide"
    with suppress(OSError):
        folder = cache_of(root)
        if os.access(caches, os.W_OK) and (writable or folder.is_dir()):
            layout.packages, layout.rules[folder] = folder, "write" if writable else "read"


def private_variables(layout: Layout, environment: Mapping[str, str]) -> dict[str, str]:
    home, cache = Path.home(), _writable_cache(layout)
    variables = layout.variables | {name: str(cache / folder) for name, folder in _CACHES.items()}
    for name, downloads in _READ_IN_PLACE.items():
        if layout.packages and os.access(layout.packages / _CACHES[name] / downloads, os.F_OK):
            variables[name] = str(layout.packages / _CACHES[name])
    variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(layout.tmp))
    # Go keeps what it knows of the checksum database in the first of these, and fails if it cannot.
    variables["GOPATH"] = os.pathsep.join(filter(None, [str(cache / "go"), environment.get("GOPATH")]))
    # What the user has downloaded already can still be read.
    maven = f"-Dmaven.repo.local={cache}/maven -Dmaven.repo.local.tail={home}/.m2/repository"
    variables["MAVEN_OPTS"] = f"{environment.get('MAVEN_OPTS', '')} {maven}".strip()
    browsers = Path(environment.get("XDG_CACHE_HOME") or home / ".cache", "ms-playwright")
    if "PLAYWRIGHT_BROWSERS_PATH" not in environment and browsers.is_dir():
        variables["PLAYWRIGHT_BROWSERS_PATH"] = str(browsers)
    return variables


def prepare_private_folders(layout: Layout) -> None:
    for folder in (layout.tmp, layout.cache):
        folder.mkdir(0o700, exist_ok=True)


def prepare_caches(layout: Layout) -> None:
    prepare_private_folders(layout)
    if layout.packages:
        layout.packages.with_suffix(".used").touch()
        layout.packages.mkdir(0o700, exist_ok=True)
        _sweep_if_due(layout.packages.parent)
    with suppress(OSError):
        _copy_cargo_config(layout)


def sweep(caches: Path) -> None:
    """A cache is first renamed, so that a session never finds half of one."""
    for used in caches.glob("*.used"):
        with suppress(OSError):
            if _is_older(used, KEEP_SECONDS):
                with suppress(FileNotFoundError):
                    used.with_suffix("").rename(caches / f"{os.urandom(6).hex()}.old")
                used.unlink()
    for old in caches.glob("*.old"):
        # Go makes its folders read-only.
        with suppress(OSError):
            for *_, folder in os.fwalk(old):
                os.fchmod(folder, 0o700)
        shutil.rmtree(old, ignore_errors=True)


def _sweep_if_due(caches: Path) -> None:
    if not (swept := caches / "swept").exists() or _is_older(swept, SWEEP_SECONDS):
        swept.touch()
        threading.Thread(target=sweep, args=[caches], daemon=True).start()


def _is_older(path: Path, seconds: float) -> bool:
    return path.stat().st_mtime < time.time() - seconds


def _writable_cache(layout: Layout) -> Path:
    return layout.packages if layout.packages and layout.mode(layout.packages) == "write" else layout.cache


def _copy_cargo_config(layout: Layout) -> None:
    """Cargo reads it only from the folder of its cache, where a command may have put links."""
    folder = _writable_cache(layout) / _CACHES["CARGO_HOME"]
    make_folders(folder, 0o700)
    with pinned(folder) as held:
        config, mark = held / "config.toml", held / "config.copied"
        if layout.cargo_config and layout.cargo_config.is_file():
            with (fresh := held / os.urandom(6).hex()).open("xb") as file:
                file.write(layout.cargo_config.read_bytes())
            fresh.replace(config)
            mark.mkdir(exist_ok=True)
        elif mark.exists():
            mark.rmdir()
            config.unlink()


def _identity(folder: Path) -> str:
    """It stays when the folder is moved. A new folder has another, even with an old one's name and inode."""
    found = folder.stat()
    born = getattr(found, "st_birthtime", None) or _birth_on_linux(folder)
    return digest_of(repr((found.st_ino, born or str(folder))).encode())[:16]


def _birth_on_linux(folder: Path) -> bytes | None:
    """Python has no `statx`. None where the file system keeps no such time."""
    statx, found = getattr(_LIBC, "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(-1, os.fsencode(folder), 0, _STATX_BTIME, found) != 0:
        return None
    is_known = int.from_bytes(found.raw[:4], sys.byteorder) & _STATX_BTIME
    return found.raw[80:92] if is_known and any(found.raw[80:92]) else None
