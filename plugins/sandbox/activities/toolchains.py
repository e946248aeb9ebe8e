"""Where programs and their libraries lie in a user's home folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_USUAL = """
    bin .local/bin .local/lib .local/include .local/libexec .local/share/virtualenvs .virtualenvs
    .pyenv .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx
    .local/share/pypoetry/venv .cache/pypoetry/virtualenvs .local/share/hatch/env .local/share/pdm
    .rye/py .pixi/bin .pixi/envs Library/Python
    .conda/envs miniconda3 anaconda3 miniforge3 mambaforge micromamba .local/share/mamba
    .nvm .config/nvm .fnm .local/share/fnm .volta .nodenv .npm-global .local/share/pnpm Library/pnpm .yarn/bin
    .config/yarn/global .bun/bin .bun/install/global .deno/bin .cache/node/corepack .cache/node-gyp
    .cache/ms-playwright Library/Caches/ms-playwright .cache/puppeteer .cache/Cypress
    .rustup .cargo/bin .cargo/env .cargo/registry go/bin go/pkg sdk .goenv .gvm
    .sdkman .jdks .jenv .m2/repository .m2/wrapper .gradle/jdks .ivy2/cache .cache/coursier Library/Java
    Android/Sdk Library/Android/sdk .konan .pub-cache/bin .pub-cache/hosted .nuget/packages
    .dotnet/dotnet .dotnet/host .dotnet/packs .dotnet/sdk .dotnet/sdk-manifests .dotnet/shared .dotnet/tools
    .rbenv .rvm .rubies .gem/ruby .local/share/gem/ruby perl5 .composer/vendor .config/composer/vendor
    .ghcup .cabal/bin .cabal/store .stack/programs .opam .elan .juliaup .julia/juliaup .julia/packages
    .julia/artifacts .julia/environments .mix/archives R .swiftly .local/share/swiftly
    .asdf .local/share/mise .local/state/mise .nix-profile .local/state/nix .guix-profile .linuxbrew
    .cache/huggingface/hub .cache/torch .terminfo .fonts .local/share/fonts .agents/skills
"""
_NAMED_BY = """
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT UV_PYTHON_INSTALL_DIR UV_TOOL_DIR PIPX_HOME PYTHONPATH NVM_DIR FNM_DIR
    VOLTA_HOME PNPM_HOME NODE_PATH PLAYWRIGHT_BROWSERS_PATH RUSTUP_HOME GOROOT JAVA_HOME SDKMAN_DIR MAVEN_HOME
    GRADLE_HOME ANDROID_HOME ANDROID_SDK_ROOT CLASSPATH GEM_HOME RBENV_ROOT PERL5LIB R_LIBS_USER ASDF_DIR
    ASDF_DATA_DIR MISE_DATA_DIR CUDA_HOME LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT GIT_SSL_CAINFO
"""
_BESIDE_BIN = "lib lib64 libexec include"
_OF_A_DISTRIBUTION = """
    share pkg src api conf boot jmods release VERSION go.env pyvenv.cfg conda-meta ssl packages versions
"""
USUAL = tuple(_USUAL.split())
"""Relative to the home."""


def named_toolchains(environment: Mapping[str, str]) -> Iterator[Path]:
    for name in _NAMED_BY.split():
        yield from absolute_paths(environment.get(name, ""))
    yield from (path / "pkg" for path in absolute_paths(environment.get("GOPATH", "")))


@lru_cache(maxsize=256)
def absolute_paths(listed: str) -> tuple[Path, ...]:
    return tuple(Path(entry) for entry in dict.fromkeys(listed.split(os.pathsep)) if entry.startswith("/"))


def installed_with(folder: Path, home: Path) -> tuple[Path, ...]:
    """What the programs in a folder need: the libraries beside it, and the same for those that are links."""
    try:
        return _installed_with(folder, folder.stat().st_mtime_ns, home)
    except OSError:
        return ()


@lru_cache(maxsize=256)
def _installed_with(folder: Path, _changed: int, home: Path) -> tuple[Path, ...]:
    found = [*_beside(folder, home)]
    with suppress(OSError), os.scandir(folder) as entries:
        for link in [Path(entry.path) for entry in entries if entry.is_symlink()]:
            if link.is_file() and os.access(link, os.X_OK) and (real := link.resolve()).is_relative_to(home):
                found += [link, *([real.parent] if real.parent.name == "bin" else ())]
                found += _beside(real.parent, home)
    return tuple(dict.fromkeys(found))


def _beside(folder: Path, home: Path) -> list[Path]:
    """Never the whole parent, which may be a project, someone's dotfiles or `~/.cargo`."""
    if folder.name not in ("bin", "sbin", "shims"):
        return []
    shared = folder.parent in (home, home / ".local")
    names = _BESIDE_BIN if shared else f"{_BESIDE_BIN} {_OF_A_DISTRIBUTION}"
    return [path for name in names.split() if os.access(path := folder.parent / name, os.F_OK)]
