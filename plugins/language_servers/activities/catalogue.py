"""Which servers there are for a file, on the worker that has it."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ....plugin import ToolContext, load_environment
from ..records import Config, Server

PROJECT_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")
"""These come first, so that a server also finds the project's own interpreter and packages."""

_PYTHON = {".py": "python", ".pyi": "python"}
_TYPESCRIPT = {
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
    ".tsx": "typescriptreact",
    ".jsx": "javascriptreact",
}
BUILT_IN = (
    Server(command=("basedpyright-langserver", "--stdio"), languages=_PYTHON),
    Server(command=("pyright-langserver", "--stdio"), languages=_PYTHON),
    Server(command=("ty", "server"), languages=_PYTHON),
    Server(command=("pylsp",), languages=_PYTHON),
    # From TypeScript 7 on, the compiler is the server. An older one exits at once.
    Server(
        command=("tsc", "--lsp", "--stdio"),
        languages=_TYPESCRIPT,
        settings={"typescript": {"disableAutomaticTypeAcquisition": True}},
    ),
    Server(
        command=("typescript-language-server", "--stdio"),
        languages=_TYPESCRIPT,
        # Its second, syntax-only process would answer for one file while the project loads.
        options={"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}},
    ),
    Server(command=("gopls",), languages={".go": "go"}, options={"pullDiagnostics": True}),
    Server(
        command=("rust-analyzer",),
        languages={".rs": "rust"},
        # Its builds must not take the lock of the agent's.
        options={"checkOnSave": False, "cargo": {"targetDir": True}},
    ),
)


@dataclass(frozen=True)
class Choice:
    name: str
    server: Server
    configured: bool = False


def search_path(root: Path, environment: Mapping[str, str]) -> str:
    own = [str(root / folder) for folder in PROJECT_PROGRAMS]
    return os.pathsep.join([*own, environment.get("PATH", os.defpath)])


def search_path_of(ctx: ToolContext) -> str:
    environment = load_environment(ctx.session.options.environment, ctx.services.settings)
    return search_path(ctx.workspace.root, environment)


def found_for(ctx: ToolContext, file: Path) -> list[Choice]:
    if not (known := known_for(ctx.config(Config), file)):
        return []
    path = search_path_of(ctx)
    return [one for one in known if one.configured or is_installed(one.server, path)]


def is_installed(server: Server, path: str) -> bool:
    return shutil.which(server.command[0], path=path) is not None


def known_for(config: Config, file: Path) -> list[Choice]:
    """In the order in which they are tried, whether or not they are installed."""
    extension = file.suffix.lower()
    own = [Choice(name, one, True) for name, one in config.servers.items() if extension in one.languages]
    return own or [Choice(one.command[0], one) for one in BUILT_IN if extension in one.languages]
