"""A session's own temporary folder and package caches. A shared cache would let it poison other builds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .layout import Layout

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


def private_variables(layout: Layout, environment: Mapping[str, str]) -> dict[str, str]:
    home, cache = Path.home(), layout.cache
    variables = layout.variables | {name: str(cache / folder) for name, folder in _CACHES.items()}
    variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(layout.tmp))
    # What the user has downloaded already can still be read.
    maven = f"-Dmaven.repo.local={cache}/maven -Dmaven.repo.local.tail={home}/.m2/repository"
    variables["MAVEN_OPTS"] = f"{environment.get('MAVEN_OPTS', '')} {maven}".strip()
    browsers = Path(environment.get("XDG_CACHE_HOME") or home / ".cache", "ms-playwright")
    if "PLAYWRIGHT_BROWSERS_PATH" not in environment and browsers.is_dir():
        variables["PLAYWRIGHT_BROWSERS_PATH"] = str(browsers)
    return variables


def prepare_private_folders(layout: Layout) -> None:
    layout.tmp.mkdir(0o700, exist_ok=True)
    # Only a new folder is filled, since a command may have put links in an old one.
    with suppress(FileExistsError):
        layout.cache.mkdir(0o700)
        if (cargo := layout.cargo_config) and cargo.exists():
            (layout.cache / "cargo").mkdir()
            (layout.cache / "cargo" / cargo.name).symlink_to(cargo)
