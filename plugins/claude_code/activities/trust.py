"""What the user has accepted of a project's files. The record lies in the home, which no sandbox shows.

What runs or allows something counts only once it is accepted. What restrains the agent goes on counting
until its removal is accepted.
"""

import json
import os
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from ....plugin import (
    Record,
    SetupError,
    digest_of,
    make_folder,
    overwrite,
    printable_path,
    read_if_there,
)
from ...mcp.records import ProjectServer
from ..records import AgentType, Offer
from .documents import Template, read_agents, read_commands
from .project import Project, shown
from .servers import describe, read_servers
from .settings import Hook, Rule, Settings

SETTINGS = (".claude/settings.local.json", ".claude/settings.json")
MAX_ACCEPTED = 20_000


class Kept(Record):
    accepted: tuple[str, ...] = ()
    grants: dict[str, tuple[str, ...]] = {}
    """For each working folder of the main tree, the accepted grants that it last had."""
    hooks: tuple[Hook, ...] = ()
    rules: tuple[Rule, ...] = ()


class Policy(Record):
    """What is in force for a session."""

    cwd: str
    root: str
    bases: dict[str, tuple[str, ...]] = {}
    """Those of each settings file."""
    hooks: tuple[Hook, ...] = ()
    rules: tuple[Rule, ...] = ()


@dataclass
class Review:
    """A project's files as they are now, held against what was accepted."""

    project: Project
    hooks: list[Hook] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    servers: dict[str, ProjectServer] = field(default_factory=dict)
    disabled_servers: list[object] = field(default_factory=list)
    commands: dict[str, Template] = field(default_factory=dict)
    agents: dict[str, AgentType] = field(default_factory=dict)
    bases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    kept: Kept = field(default_factory=Kept)

    @classmethod
    async def of(cls, project: Project) -> "Review":
        review = await cls._of_settings(project)
        review.servers = await read_servers(project, review.disabled_servers)
        review.commands, review.agents = await read_commands(project), await read_agents(project)
        if review._updated(review.kept) != review.kept:
            with _locked(project):
                review._keep(review._updated(_read(project)))
        if (
            project.cwd != project.root
            and (review.kept.hooks or review.kept.rules)
            and not project.pin.exists()
        ):
            overwrite(project.pin, os.fsencode(project.root))
        return review

    @classmethod
    async def policy_of(cls, project: Project) -> Policy:
        """It reads only the settings, and records nothing."""
        return (await cls._of_settings(project)).policy

    @classmethod
    async def _of_settings(cls, project: Project) -> "Review":
        review, no_hooks = cls(project, kept=_read(project)), False
        for source in sorted(
            (one for name in SETTINGS for one in project.sources(name)), key=lambda s: not s.trusted
        ):
            settings = Settings(project, source, await source.json())
            review.bases[source.name] = tuple(map(str, source.bases))
            review.rules += settings.rules
            # The user's come first, so that a project cannot turn theirs off.
            no_hooks |= settings.disables_hooks
            review.hooks += () if no_hooks else settings.hooks
            review.disabled_servers += settings.disabled_servers
        return review

    @property
    def policy(self) -> Policy:
        accepted, ours = set(self.kept.accepted), self._settings_files
        hooks = [hook for hook in self.hooks if _is_users(hook) or _id(hook) in accepted]
        rules = [one for one in self.rules if _is_users(one) or one.kind != "allow" or _id(one) in accepted]
        gone_hooks, gone_rules = self._gone()
        return Policy(
            cwd=str(self.project.cwd),
            root=str(self.project.root),
            bases={name: (str(self.project.root / Path(name).parent.parent),) for name in ours} | self.bases,
            hooks=(*hooks, *gone_hooks),
            rules=(*rules, *gone_rules),
        )

    def accepted_servers(self) -> dict[str, ProjectServer]:
        return {
            name: one for name, one in self.servers.items() if _server_id(name, one) in self.kept.accepted
        }

    def may_run(self, template: Template) -> bool:
        return template.source.trusted or _template_id(template) in self.kept.accepted

    @property
    def offer(self) -> Offer | None:
        if not (pending := self._pending()):
            return None
        lines = ("- " + _spelled_out(shown(text)).replace("\n", "\n    ") for text in pending.values())
        return Offer(id=digest_of(" ".join(sorted(pending)).encode())[:16], text="\n".join(lines))

    def accept(self, id: str) -> None:
        """Only what the user saw. Accepting it again changes nothing."""
        with _locked(self.project):
            self.kept = _read(self.project)
            if (offer := self.offer) and offer.id != id:
                raise SetupError(
                    "nothing was accepted: the project's files have changed since they were shown"
                )
            accepted = (*self.kept.accepted, *self._pending())[-MAX_ACCEPTED:]
            gone_hooks, gone_rules = self._gone()
            hooks = tuple(hook for hook in self.kept.hooks if hook not in gone_hooks)
            rules = tuple(rule for rule in self.kept.rules if rule not in gone_rules)
            self._keep(self._updated(self.kept.replace(accepted=accepted, hooks=hooks, rules=rules)))

    def forget(self) -> None:
        with _locked(self.project):
            self._keep(self._updated(Kept()))
            self.project.pin.unlink(missing_ok=True)

    @property
    def _settings_files(self) -> list[str]:
        return [name for file in SETTINGS for name in self.project.names(file)]

    @cached_property
    def _grants(self) -> dict[str, str]:
        """What the project would run or allow, apart from its hooks."""
        wanted: dict[str, str] = {}
        for name, server in self.servers.items():
            wanted[_server_id(name, server)] = describe(name, server) + _with_scripts(server.scripts)
        for one in self.commands.values():
            if (one.commands or one.allowed) and not one.source.trusted:
                lines = [
                    *(f"runs: {text}" for text in one.commands),
                    *(f"allows {text}" for text in one.allowed),
                ]
                wanted[_template_id(one)] = "\n".join([f"Command /{one.name}", *lines]) + _with_scripts(
                    one.scripts
                )
        for rule in self.rules:
            if rule.kind == "allow" and not _is_users(rule):
                wanted[_id(rule)] = f"Network without asking for {rule.text}"
        return wanted

    def _pending(self) -> dict[str, str]:
        wanted = {_id(hook): _described(hook) for hook in self.hooks if not _is_users(hook)} | self._grants
        accepted, (gone_hooks, gone_rules) = set(self.kept.accepted), self._gone()
        pending = {id: text for id, text in wanted.items() if id not in accepted}
        for hook in gone_hooks:
            changed = any(_but_for_scripts(hook) == _but_for_scripts(one) for one in self.hooks)
            pending[f"-{_id(hook)}"] = (
                "Its scripts have changed: " if changed else "Removed: "
            ) + _described(hook)
        return pending | {
            f"-{_id(rule)}": f"Removed: the {rule.kind} rule {rule.text}" for rule in gone_rules
        }

    def _gone(self) -> tuple[list[Hook], list[Rule]]:
        """A hook has not gone if a version of it that was accepted is there, as on another branch."""
        ours, accepted, rules = self._settings_files, set(self.kept.accepted), set(self.rules)
        current = [_but_for_scripts(hook) for hook in self.hooks if _id(hook) in accepted]
        return (
            [one for one in self.kept.hooks if one.source in ours and _but_for_scripts(one) not in current],
            [one for one in self.kept.rules if one.source in ours and one not in rules],
        )

    def _updated(self, kept: Kept) -> Kept:
        """With new restraints. A grant that was taken out lapses, or the agent could put it back."""
        project, here = self.project, printable_path(self.project.cwd)
        now = tuple(sorted(self._grants.keys() & kept.accepted))
        if project.root == project.main and not project.skipped and now != kept.grants.get(here, ()):
            lapsed = {*kept.grants.get(here, ())} - {*now}
            accepted = tuple(id for id in kept.accepted if id not in lapsed)
            kept = kept.replace(accepted=accepted, grants=kept.grants | {here: now})
        known = [*map(_but_for_scripts, kept.hooks)]
        hooks = [
            one for one in self.hooks if _id(one) in kept.accepted and _but_for_scripts(one) not in known
        ]
        rules = [one for one in self.rules if one.kind != "allow" and not _is_users(one)]
        return kept.replace(hooks=(*kept.hooks, *hooks), rules=(*dict.fromkeys((*kept.rules, *rules)),))

    def _keep(self, kept: Kept) -> None:
        overwrite(self.project.record, kept.to_json())
        self.kept = kept


def _is_users(entry: Hook | Rule) -> bool:
    return entry.source.startswith("~/")


def _but_for_scripts(hook: Hook) -> Hook:
    return hook.replace(scripts={})


def _id(entry: Record) -> str:
    return digest_of(json.dumps(entry.to_data(), sort_keys=True).encode())


def _server_id(name: str, server: ProjectServer) -> str:
    return _id(server.replace(root=name))


def _template_id(template: Template) -> str:
    return digest_of(
        json.dumps([template.name, template.commands, template.allowed, template.scripts]).encode()
    )


def _described(hook: Hook) -> str:
    when = f"{hook.event} {hook.matcher}".strip()
    return f"Hook on {when}, in the sandbox: {hook.command}{_with_scripts(hook.scripts)}"


def _with_scripts(scripts: dict[str, str]) -> str:
    return f"\nscripts: {', '.join(scripts)}" if scripts else ""


def _spelled_out(text: str) -> str:
    """A command's answer, unlike a question, is not shown exactly by every front end."""
    return "".join(one if one.isprintable() or one == "\n" else ascii(one)[1:-1] for one in text)


def _read(project: Project) -> Kept:
    try:
        return Kept.model_validate_json(read_if_there(project.record) or "{}")
    except ValidationError:
        raise SetupError(
            f"{project.record} is damaged. Delete it, and accept the project's files again"
        ) from None


@contextmanager
def _locked(project: Project) -> Generator[None]:
    make_folder(project.record.parent)
    with FileLock(project.record.with_suffix(".lock")):
        yield
