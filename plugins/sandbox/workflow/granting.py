"""What a person grants or takes back without being asked, and what their project remembers."""

import re
from contextlib import suppress

from ....plugin import ActivityFailed, Cancelled, Notice, PerdureError, Plugin, Scope
from ....plugin.events import SessionConfigured
from ...approvals.records import GrantGiven, GrantsRevoked
from ..records import (
    FIND_FOLDER,
    FOLDER,
    HOST,
    PORT,
    REMEMBER,
    Folder,
    Grant,
    GrantsRemembered,
    Memory,
    Probed,
    Readiness,
    gains_from_memory,
    grant_of,
    is_planning,
    session_access,
    session_grants,
)


class Granting:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin, self._log = plugin, plugin.agent.log

    @property
    def _state(self) -> Probed:
        return self._plugin.state

    async def refresh(self, scope: Scope) -> None:
        """Another session of the project may have taken something back."""
        if self._state.remembered:
            with suppress(Cancelled):
                await self._remember(Memory(), scope)

    async def save_answers(self) -> None:
        if not self._state.unsaved:
            return
        grants = self._state.unsaved
        try:
            await self._remember(Memory(add=grants))
        except ActivityFailed as error:
            self._log.emit(GrantsRemembered(grants=self._state.remembered, settled=grants))
            text = f"{', '.join(grants)} was allowed once, and could not be remembered: {error}"
            self._log.emit(Notice(source=self._plugin.entry.id, text=text))

    async def allow_hosts(self, args: str, readiness: Readiness) -> str:
        always, rest = self._scope(args, "/allow-host [--project] HOST...")
        try:
            grants = [grant_of((PORT if name.isdigit() else HOST) + name) for name in rest.split()]
        except ValueError as error:
            raise PerdureError(str(error)) from None
        for grant in grants:
            access = session_access(self._log.fold, grant).under(readiness.highest, readiness.hosts)
            if not access.includes(grant):
                raise PerdureError(f"the worker's allow_hosts do not include {grant.removeprefix(HOST)}")
        return await self._give(grants, always=always)

    async def add_folder(self, args: str) -> str:
        always, rest = self._scope(args, "/add-dir [--project] PATH")
        if not gains_from_memory(self._log.fold):
            raise PerdureError("a read-only session writes nowhere. Use /permission workspace-write first")
        path = rest[1:-1] if re.fullmatch(r"""(?s)(["']).+\1""", rest) else rest
        folder = await self._plugin.run(FIND_FOLDER, Folder(path=path))
        if folder.objection:
            raise PerdureError(folder.objection)
        if folder.writable and not always:
            return f"The agent can already write in {folder.path}."
        commits = f" It can also commit to {folder.repository}." if folder.repository else ""
        return await self._give([FOLDER + folder.path], always=always) + commits

    async def listing(self) -> str:
        await self._remember(Memory())
        options, idle = self._log.state.options, not gains_from_memory(self._log.fold)
        groups = {
            "From the session's options": [*(options.allow_hosts or ()), *(options.add_dirs or ())],
            "For this session": sorted(session_grants(self._log.fold)),
            "Always in this project" + (" (not while read-only)" if idle else ""): self._state.remembered,
        }
        listed = ("\n  ".join([f"{title}:", *names]) for title, names in groups.items() if names)
        return "\n".join(listed) or "Nothing is granted."

    async def revoke(self, name: str) -> str:
        """A grant is named as it is listed, or without its kind."""
        await self._remember(Memory())
        given = session_grants(self._log.fold)
        known = sorted({*given, *self._state.remembered})
        grants = [one for one in known if name in ("all", one, one.partition(":")[2])]
        if not grants:
            raise PerdureError(f"no grant is named {name}. /grants lists them")
        for grant in (grant for grant in grants if grant in given):
            self._log.emit(GrantsRevoked(grant=grant))
        if given.intersection(grants):
            # Subagents are told what is left when the options are set.
            self._log.emit(SessionConfigured(options=self._log.state.options))
        await self._remember(Memory(drop=tuple(grants)))
        return f"Taken back: {', '.join(grants)}. What is already running keeps it."

    def _scope(self, args: str, usage: str) -> tuple[bool, str]:
        rest, always = re.subn(r"^--project(\s+|$)|\s+--project$", "", args)
        if not rest or rest.startswith("-"):
            raise PerdureError(f"use {usage}")
        if is_planning(self._log.fold):
            raise PerdureError("nothing can be granted in plan mode. Leave it with /plan off")
        if always and not gains_from_memory(self._log.fold):
            raise PerdureError("a read-only session gets nothing that its project remembers")
        return bool(always), rest

    async def _give(self, grants: list[Grant], *, always: bool) -> str:
        if always:
            await self._remember(Memory(add=tuple(grants)))
        else:
            for grant in grants:
                self._log.emit(GrantGiven(grant=grant))
        return f"Allowed {'always in this project' if always else 'for this session'}: {', '.join(grants)}."

    async def _remember(self, change: Memory, scope: Scope | None = None) -> None:
        kept = await self._plugin.run(REMEMBER, change, scope=scope)
        if change.add or kept.grants != self._state.remembered:
            self._log.emit(GrantsRemembered(grants=kept.grants, settled=change.add))
