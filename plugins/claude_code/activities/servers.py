"""A project's `.mcp.json`, and what each server in it would be allowed."""

import os
import re
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ....plugin import PerdureError, is_secret_name, without_credentials
from ...mcp.records import ProjectServer, valid_name
from .project import PROJECT_DIR, Project, Source, words_of

MAX_SERVERS = 64
_FETCHERS = ("npx", "bunx", "uvx", "pipx", "docker", "podman", "pnpm dlx", "yarn dlx", "uv tool")
"""They run what they download, so they need the network and not the project."""
_SHAPES: dict[str, type] = {
    "type": str,
    "command": str,
    "args": list,
    "env": dict,
    "url": str,
    "headers": dict,
}
_IGNORED = ("description", "disabled", "timeout", "alwaysLoad", "alwaysAllow", "autoApprove")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)")


async def read_servers(project: Project, disabled: list[Any]) -> dict[str, ProjectServer]:
    servers: dict[str, ProjectServer] = {}
    for source in project.sources(".mcp.json"):
        data = await source.json()
        if data and not isinstance(data.get("mcpServers"), dict):
            project.refuse(source.name, "mcpServers", "the file must have an object of that name")
            continue
        for name, entry in data.get("mcpServers", {}).items():
            if name in disabled or name in servers or (isinstance(entry, dict) and entry.get("disabled")):
                continue
            try:
                if len(servers) == MAX_SERVERS:
                    raise PerdureError(f"a project can have {MAX_SERVERS} servers")
                servers[name] = _server(_checked(entry), source)
            except PerdureError as error:
                project.refuse(source.name, name, str(error))
                continue
            for key in sorted(entry.keys() - {*_SHAPES, *_IGNORED}):
                project.refuse(source.name, f"{name}.{key}", "the server is used without it")
    return servers


def describe(name: str, server: ProjectServer) -> str:
    entry: dict[str, Any] = server.entry
    name = valid_name(name)
    if url := entry.get("url"):
        lines = [f"MCP server {name}, at {_address(url)}"]
    else:
        place = "in the sandbox" if server.confined else "OUTSIDE the sandbox, with your rights"
        lines = [f"MCP server {name}, {place}: {_command(entry)}"]
    for key, value in (*entry.get("env", {}).items(), *entry.get("headers", {}).items()):
        literal_secret = is_secret_name(key) and re.fullmatch(r"(\w+ )?[\w.+=-]+", value)
        lines.append(f"with {key}={'[hidden]' if literal_secret else value}")
    if variables := sorted({*_VARIABLE.findall(PROJECT_DIR.sub("", str(entry)))}):
        lines.append(f"It gets the value of your {', '.join(variables)}.")
    return "\n".join(lines)


def _address(url: str) -> str:
    """Part by part, or `https://one#@other` would lose the host that it leads to."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    if "${" in url or not parts.netloc:
        return url
    host, query = parts.netloc.rpartition("@")[2], without_credentials(parts.query)
    return parts._replace(netloc=host, query=query, fragment="").geturl()


def _checked(entry: object) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise PerdureError("a server must be an object")
    kept = {key: entry[key] for key in _SHAPES if key in entry}
    for key, value in kept.items():
        parts = value.values() if isinstance(value, dict) else value
        if not (isinstance(value, _SHAPES[key]) and all(isinstance(part, str) for part in parts)):
            shape = {str: "text", list: "a list of texts", dict: "an object of texts"}[_SHAPES[key]]
            raise PerdureError(f"`{key}` must be {shape}")
    if kept.get("type", "stdio") not in ("stdio", "http", "streamable-http"):
        raise PerdureError(f"the type {kept['type']} is not supported, only stdio and http")
    if bool(kept.get("command")) == bool(kept.get("url")):
        raise PerdureError("give either `command` or `url`")
    return kept


def _server(entry: dict[str, Any], source: Source) -> ProjectServer:
    """One that could run the project's code is confined, since the agent can change that code."""
    base, scripts = source.place_for(command := _command(entry) if entry.get("command") else "")
    everything = " ".join([command, *entry.get("env", {}).values()])
    fetches = command.startswith(tuple(f"{program} " for program in _FETCHERS))
    confined = not fetches or any(_is_in(word, base) for word in words_of(everything))
    return ProjectServer(entry=entry, root=str(base), confined=confined, scripts=scripts)


def _command(entry: dict[str, Any]) -> str:
    return shlex.join([entry["command"], *entry.get("args", ())])


def _is_in(word: str, base: Path) -> bool:
    path = Path(os.path.normpath(base / word))
    looks_like_a_path = word.startswith((".", "/")) or (re.search(r"[./]", word) and os.path.lexists(path))
    return bool(looks_like_a_path) and path.is_relative_to(base)
