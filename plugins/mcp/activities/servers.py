"""The MCP servers that the worker's owner configured, and how a server's entry is read."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, model_validator

from ....plugin import (
    Settings,
    SetupError,
    Typed,
    Workspace,
    config_folder,
    config_path,
    documents,
    is_secret_name,
    one_line,
)

MAX_SERVERS = 64
_NAME = r"^[A-Za-z0-9_-]{1,32}$"
ServerName = Annotated[str, Field(pattern=_NAME)]

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_OTHER_CLIENTS_KEYS = frozenset({"alwaysAllow", "autoApprove", "description", "timeout"})
_SHORTEST_SECRET = 8


class Server(Typed):
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = "~"
    """Not the session's folder, where `npx` or `python -m` would run a repository's own code."""
    url: str | None = None
    headers: dict[str, str] = {}
    tools: tuple[str, ...] | None = None
    """Offer only these, by the server's own names."""
    disabled: bool = False
    timeout_ms: int = Field(default=60_000, gt=0)
    start_timeout_ms: int = Field(default=30_000, gt=0)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.type == "sse" and not self.disabled:
            raise ValueError("the old SSE transport is not supported; use the server's streamable HTTP URL")
        return self


class WorkerConfig(Typed):
    servers: dict[ServerName, Server] = Field(default={}, max_length=MAX_SERVERS)


class _JsonFile(Typed):
    mcpServers: dict[str, Any] = Field(max_length=MAX_SERVERS)


def configured(settings: Settings) -> dict[str, Server | SetupError]:
    """The servers of `[worker.mcp.servers]` and of `mcp.json`, which is read afresh.

    That file is often shared with other clients, so an entry that is unusable here costs only itself.
    """
    path = config_folder() / "mcp.json"
    own, more = settings.section("mcp", WorkerConfig).servers, _read_json(path) if path.exists() else {}
    servers: dict[str, Server | SetupError] = {name: one for name, one in own.items() if not one.disabled}
    for name, server in more.items():
        twice = SetupError(f"both {config_path()} and {path} have an MCP server {name!r}")
        servers[name] = twice if name in servers else server
    return servers


def _read_json(path: Path) -> dict[str, Server | SetupError]:
    try:
        data = json.loads(documents.read_text(path).strip() or '{"mcpServers": {}}')
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not valid JSON: {error}") from None
    if isinstance(data, dict) and "mcpServers" in data:
        data = {"mcpServers": data["mcpServers"]}
    entries = documents.validate(_JsonFile, data, str(path)).mcpServers
    read = {one_line(name, 64): read_entry(str(path), name, entry) for name, entry in entries.items()}
    return {name: server for name, server in read.items() if server is not None}


def read_entry(source: str, name: str, entry: Any) -> Server | SetupError | None:
    """None for one that is disabled."""
    if isinstance(entry, dict):
        if entry.get("disabled") is True:
            return None
        entry = {key: value for key, value in entry.items() if key not in _OTHER_CLIENTS_KEYS}
    if not re.fullmatch(_NAME, name):
        return SetupError(
            f"{source}: a server's name may have only letters, digits, _ and -, and 32 at most."
        )
    try:
        server = documents.validate(Server, entry, source, ("mcpServers", name))
    except SetupError as error:
        return error
    return None if server.disabled else server


@dataclass(frozen=True)
class Confinement:
    key: str
    """Differs for another session, or other rights."""
    workspace: Workspace


@dataclass(frozen=True)
class Target:
    """A server with its variables filled in."""

    name: str
    server: Server = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    within: Confinement | None = None
    """Set for one that runs as a command of a session."""

    @classmethod
    def literal(cls, name: str, server: Server) -> Self:
        return cls(name, server, _secrets(server, [*server.env.items()]))

    @classmethod
    def of(
        cls, name: str, written: Server, workspace: Path, variables: Mapping[str, str] = os.environ
    ) -> Self:
        values = {**variables, "workspaceFolder": str(workspace)}
        used: dict[str, str] = {}

        def value_of(match: re.Match[str]) -> str:
            value = values.get(match[1]) or match[2]
            if value is None:
                raise SetupError(f"its config uses ${{{match[1]}}}, which is not set for the worker")
            used[match[1]] = value
            return value

        def fill(text: str) -> str:
            return _VARIABLE.sub(value_of, text)

        server = written.replace(
            command=written.command and fill(written.command),
            args=tuple(map(fill, written.args)),
            env={key: fill(text) for key, text in written.env.items()},
            cwd=fill(written.cwd),
            url=written.url and fill(written.url),
            headers={key: fill(text) for key, text in written.headers.items()},
        )
        return cls(name, server, _secrets(server, [*used.items(), *server.env.items()]))

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


def _secrets(server: Server, variables: list[tuple[str, str]]) -> tuple[str, ...]:
    """Longest first. A short value is no credential, and blanking it would only garble text."""
    url = urlsplit(server.url or "")
    headers = [(name, value.strip().rpartition(" ")[2]) for name, value in server.headers.items()]
    named = [*variables, *headers, *parse_qsl(url.query), ("password", url.password or "")]
    found = {value.strip() for name, value in named if is_secret_name(name)}
    return tuple(sorted((text for text in found if len(text) >= _SHORTEST_SECRET), key=len, reverse=True))
