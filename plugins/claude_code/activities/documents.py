"""Commands and subagents, which are Markdown files."""

import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ....plugin import PerdureError, front_matter, one_line, printable_path
from ..names import KNOWN
from ..records import AgentType
from .project import Project, Source
from .settings import Rule

MAX_FILE_BYTES = 128 * 1024
MAX_FILES = 500
MAX_DEPTH = 5
ALIASES = ("haiku", "sonnet", "opus", "fable")
SHELL = re.compile(r"(?m)^```![ \t]*\n((?s:.*?))\n```[ \t]*$|(?<![^\s(])!`([^`\n]+)`")
_NAME = re.compile(r"\w[\w.:-]{0,79}")
_ENTRY = re.compile(r"[^\s,()]+(?:\((?:[^()]|\([^()]*\))*\))?")
_HARMLESS = ("name", "description", "color", "license", "version", "author", "metadata", "tags", "category")
_OF_COMMANDS = ("argument_hint", "arguments", "allowed_tools", "disable_model_invocation", "user_invocable")
_OF_AGENTS = ("tools", "disallowedtools", "model", "permissionmode", "maxturns")


@dataclass(frozen=True)
class Template:
    """A command, or a skill that the user can start like one."""

    name: str
    help: str
    body: str
    argument_names: list[str]
    allowed: tuple[str, ...]
    path: Path
    source: Source

    @property
    def commands(self) -> list[str]:
        return [block or inline for block, inline in SHELL.findall(self.body)]

    @property
    def place(self) -> tuple[Path, dict[str, str]]:
        """The project's folder for its commands, and the digests of their scripts."""
        folder = os.path.relpath(self.path.parent, self.source.bases[-1])
        return self.source.place_for("\n".join(self.commands).replace("${CLAUDE_SKILL_DIR}", folder))

    @property
    def scripts(self) -> dict[str, str]:
        return self.place[1]


async def read_commands(project: Project) -> dict[str, Template]:
    """Of two with one name, a skill counts before a command, and the project's before the user's."""
    templates: dict[str, Template] = {}
    for kind in ("skills", "commands"):
        async for source, path, fields, body in _files(project, kind):
            where, inner = _where(source, path), path.relative_to(source.path)
            name = ":".join(inner.with_suffix("").parts)
            try:
                name = _name(_text(fields, "name") or inner.parts[0] if kind == "skills" else name)
                if name not in templates and _text(fields, "user_invocable").lower() != "false":
                    templates[name] = _template(project, name, source, path, fields, body)
            except PerdureError as error:
                project.refuse(where, "the file", str(error))
            _refuse_others(project, where, fields, _OF_COMMANDS)
    return templates


async def read_agents(project: Project) -> dict[str, AgentType]:
    agents: dict[str, AgentType] = {}
    async for source, path, fields, body in _files(project, "agents"):
        where = _where(source, path)
        try:
            role = _agent(project, where, _text(fields, "name") or path.stem, fields, body)
        except PerdureError as error:
            project.refuse(where, "the file", str(error))
        else:
            agents.setdefault(role.name, role)
            _refuse_others(project, where, fields, _OF_AGENTS)
    return agents


async def _files(project: Project, kind: str) -> AsyncIterator[tuple[Source, Path, dict[str, Any], str]]:
    for source in project.sources(f".claude/{kind}"):
        reader, folders, left = source.reader, [(source.path, 0)], MAX_FILES
        for folder, depth in folders:
            for name in await reader.names(folder):
                path, lower = folder / name, name.lower()
                wanted = lower == "skill.md" and depth if kind == "skills" else lower.endswith(".md")
                enters = depth < (1 if kind == "skills" else MAX_DEPTH) and path.is_dir()
                if name.startswith(".") or lower == "readme.md" or not (wanted or enters):
                    continue
                if (left := left - 1) < 0:
                    reader.skip(source.path, f"only its first {MAX_FILES} files and folders are read")
                elif enters:
                    folders.append((path, depth + 1))
                elif (text := await reader.text(path, MAX_FILE_BYTES)) is not None:
                    try:
                        fields, body = front_matter(text)
                    except PerdureError as error:
                        project.refuse(_where(source, path), "the file", str(error))
                    else:
                        yield source, path, fields or {}, body


def _template(
    project: Project, name: str, source: Source, path: Path, fields: dict[str, Any], body: str
) -> Template:
    if not body:
        raise PerdureError("it has no text")
    allowed = list[str]()
    for text in _entries(fields, "allowed_tools"):
        try:
            allowed += [text] if Rule.read("allow", text).can_grant else []
        except PerdureError as error:
            project.refuse(_where(source, path), f"allowed-tools {text}", str(error))
    hint = fields.get("argument_hint")
    hint = f"[{', '.join(map(str, hint))}]" if isinstance(hint, list) else hint
    about = one_line(_text(fields, "description") or body.partition("\n")[0].lstrip("# "), 100)
    help = f"/{name} {one_line(hint, 60)}: {about}" if hint and isinstance(hint, str) else about
    return Template(name, help, body, _entries(fields, "arguments"), tuple(allowed), path, source)


def _agent(project: Project, where: str, name: str, fields: dict[str, Any], body: str) -> AgentType:
    if not (description := _text(fields, "description")):
        raise PerdureError("it must start with front matter: a description between two lines of ---")

    def tools(key: str) -> tuple[str, ...]:
        spelling, kept = {one.lower(): one for one in KNOWN}, list[str]()
        for entry in _entries(fields, key):
            tool, pattern, _ = entry.partition("(")
            kept.append(tool := spelling.get(tool.lower(), tool))
            if not (tool in KNOWN or tool.startswith("mcp__") or tool == "*"):
                project.refuse(where, f"{key} {entry}", "Perdure has no such tool")
            elif pattern:
                project.refuse(where, f"{key} {entry}", f"it counts as all of {tool}")
        return tuple(kept)

    model, mode, turns = (_text(fields, key).lower() for key in ("model", "permissionmode", "maxturns"))
    if model not in ("", "inherit", *ALIASES) and not re.fullmatch(r"claude-[\w.-]+", model):
        project.refuse(where, f"model {model}", "it is no alias or Claude model, so the parent's is used")
        model = ""
    if mode not in ("", "default", "plan"):
        project.refuse(where, f"permissionMode {mode}", "a subagent has its parent's permission")
    listed = None if fields.get("tools", "") == "" else tools("tools")
    return AgentType(
        name=_name(name),
        description=one_line(description, 1024),
        tools=None if listed == ("*",) else listed,
        disallowed=tools("disallowedtools"),
        claude_model=model if model not in ("", "inherit") else None,
        read_only=mode == "plan",
        max_steps=int(turns) if re.fullmatch(r"[1-9][0-9]{0,5}", turns) else None,
        prompt=body,
    )


def _name(given: str) -> str:
    if not _NAME.fullmatch(name := re.sub(r"\s+", "-", normalize("NFC", given.strip().lower()))):
        raise PerdureError("its name may have only letters, digits and . _ -, and 80 at most")
    return name


def _text(fields: dict[str, Any], key: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise PerdureError(f"its `{key}` must be text. Put it in quotes")
    return value.strip()


def _entries(fields: dict[str, Any], key: str) -> list[str]:
    """A YAML list, or names with commas or spaces between."""
    value = fields.get(key, "")
    if isinstance(value, list) and all(isinstance(one, str) for one in value):
        return [one.strip() for one in value]
    return [one.strip("\"'") for one in _ENTRY.findall(_text(fields, key).strip("[]")) if one.strip("\"'")]


def _refuse_others(project: Project, where: str, fields: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in (key for key in fields if key not in (*known, *_HARMLESS)):
        project.refuse(where, key.replace("_", "-"), "the file is used without it")


def _where(source: Source, path: Path) -> str:
    return printable_path(Path(source.name) / path.relative_to(source.path))
