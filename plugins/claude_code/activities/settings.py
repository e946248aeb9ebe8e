"""The `permissions` and `hooks` of settings files. An entry that cannot be used costs only itself."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError

from ....plugin import PerdureError, Record, documents, explain, one_line
from ..names import KNOWN
from ..records import HookEvent, Trigger
from .project import PROJECT_DIR, Project, Source

MAX_RULES = 5000
MAX_HOOKS = 100
Kind = Literal["deny", "ask", "allow"]
PATH_TOOLS = ("Read", "Edit")
_SAME = {"Write": "Edit", "MultiEdit": "Edit", "NotebookEdit": "Edit", "Task": "Agent"}
_RULE = re.compile(r"(?s)([\w*.-]+)\s*(?:\((.*)\))?")
_SPELLING = {name.lower(): name for name in KNOWN}
_READ_ELSEWHERE = ("$schema", "permissions", "hooks", "disableAllHooks", "disabledMcpjsonServers")
_INSTEAD = {"additionalDirectories": ". Use --add-dir", "defaultMode": ". Use --permission"}


class Rule(Record):
    kind: Kind
    text: str
    tool: str
    pattern: str | None = None
    source: str = ""

    @classmethod
    def read(cls, kind: Kind, text: object, source: str = "") -> "Rule":
        if not (isinstance(text, str) and len(text) <= 4000 and (found := _RULE.fullmatch(text.strip()))):
            raise PerdureError("a rule is Tool or Tool(pattern), in at most 4,000 characters")
        tool, pattern = _SPELLING.get(found[1].lower()) or str(found[1]), (found[2] or "").strip()
        pattern = pattern.replace("\N{NO-BREAK SPACE}", " ")
        if not (tool in KNOWN or tool.startswith("mcp__") or "*" in tool):
            raise PerdureError("Perdure has no such tool")
        if pattern in ("", "*"):
            return cls(kind=kind, text=found[0], tool=tool, source=source)
        tool = _SAME.get(tool, tool)
        if tool in PATH_TOOLS and pattern.startswith("!"):
            raise PerdureError("a rule cannot make an exception")
        if tool not in (*PATH_TOOLS, "Bash", "Agent", "Skill") and not re.match(r"\w+:", pattern):
            raise PerdureError(f"{tool} takes no such pattern")
        return cls(kind=kind, text=found[0], tool=tool, pattern=pattern, source=source)

    @property
    def can_grant(self) -> bool:
        """Other allow rules name what needs no approval here."""
        return self.kind == "allow" and self.tool in ("Bash", "WebFetch")


class Hook(Trigger):
    command: str
    timeout: float
    condition: Rule | None = None
    source: str
    scripts: dict[str, str] = {}


class _Handler(BaseModel):
    command: str = Field(pattern=r"^[^\x00]*\S[^\x00]*$", max_length=20_000)
    args: list[str] | None = None
    timeout: float = Field(default=600, gt=0)
    condition: str | None = Field(default=None, alias="if")


class Settings:
    """One file."""

    def __init__(self, project: Project, source: Source, data: dict[str, Any]) -> None:
        self._project, self._source = project, source
        self.rules = [*self._rules(data.get("permissions", {}))]
        self.hooks = [*self._hooks(data.get("hooks", {}))]
        self.disables_hooks = data.get("disableAllHooks") is True
        self.disabled_servers = [
            *self._each("disabledMcpjsonServers", data.get("disabledMcpjsonServers", []))
        ]
        for key in (key for key in data if key not in _READ_ELSEWHERE):
            if key.strip().lower() in ("permissions", "hooks"):
                self._refuse(key, f"it must be spelled {key.strip().lower()}")
            else:
                project.unread.append(
                    f"{source.name}: {one_line(key, 100)}: Perdure does not read this setting."
                )

    def _refuse(self, entry: str, why: str) -> None:
        self._project.refuse(self._source.name, entry, why)

    def _each(self, where: str, given: object, most: int = MAX_RULES) -> list[Any]:
        if not isinstance(given, list):
            self._refuse(where, "it must be a list")
            return []
        if len(given) > most:
            self._refuse(where, f"only its first {most:,} entries are read")
        return given[:most]

    def _fields(self, where: str, given: object) -> dict[str, Any]:
        if not isinstance(given, dict):
            self._refuse(where, "it must be an object")
        return given if isinstance(given, dict) else {}

    def _rules(self, permissions: object) -> Iterator[Rule]:
        for kind, texts in self._fields("permissions", permissions).items():
            if kind not in ("deny", "ask", "allow"):
                if texts:
                    self._refuse(f"permissions.{kind}", f"it is not supported{_INSTEAD.get(kind, '')}")
                continue
            for text in self._each(f"permissions.{kind}", texts):
                try:
                    rule = Rule.read(kind, text, self._source.name)
                    if kind == "allow" and rule.tool in PATH_TOOLS and re.match("~|//", rule.pattern or ""):
                        raise PerdureError("no rule opens a path outside the project. Use --add-dir")
                except PerdureError as error:
                    self._refuse(f"{kind} {text}", str(error))
                else:
                    if kind != "allow" or rule.can_grant:
                        yield rule

    def _hooks(self, events: object) -> Iterator[Hook]:
        count = 0
        for event, groups in self._fields("hooks", events).items():
            where = f"hooks.{event}"
            if event not in get_args(HookEvent):
                unknown = documents.unknown("event", event, get_args(HookEvent))
                self._refuse(where, unknown if "Did you" in unknown else "Perdure has no such event")
                continue
            for group in (self._fields(where, one) for one in self._each(where, groups, MAX_HOOKS)):
                for handler in self._each(f"{where}.hooks", group.get("hooks"), MAX_HOOKS) if group else ():
                    if (count := count + 1) > MAX_HOOKS:
                        return self._refuse(where, f"a file can have {MAX_HOOKS} hooks")
                    try:
                        yield self._hook(event, group.get("matcher") or "", handler)
                    except (PerdureError, ValidationError, re.error, OverflowError, RecursionError) as error:
                        self._refuse(f"{where} {group.get('matcher') or ''}".strip(), explain(error))

    def _hook(self, event: Any, matcher: object, handler: object) -> Hook:
        if not isinstance(handler, dict) or handler.get("type") != "command":
            raise PerdureError('only hooks with "type": "command" are supported')
        if not isinstance(matcher, str) or len(matcher) > 1000:
            raise PerdureError("a matcher is text, of at most 1,000 characters")
        if (matcher := matcher.strip()) != "*":
            re.compile(matcher)
        given, source = _Handler.model_validate(handler), self._source
        command = (
            given.command if given.args is None else " ".join(map(_quoted, [given.command, *given.args]))
        )
        return Hook(
            event=event,
            matcher=matcher,
            command=command,
            timeout=min(given.timeout, 3600),
            condition=Rule.read("deny", given.condition, source.name) if given.condition else None,
            source=source.name,
            scripts={} if source.trusted else source.place_for(command)[1],
        )


def _quoted(word: str) -> str:
    return (
        '"$CLAUDE_PROJECT_DIR"'.join(part and shlex.quote(part) for part in PROJECT_DIR.split(word)) or "''"
    )
