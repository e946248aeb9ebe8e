"""Confines commands and file tools, and lets the model ask for more."""

from pydantic import JsonValue
from temporalio import workflow

from ....plugin import (
    INVALID_ARGS,
    Call,
    Nothing,
    Notice,
    PerdureError,
    Plugin,
    ToolError,
    ToolOutput,
    command,
    fact,
    hook,
    hooks,
)
from ....plugin.events import SessionConfigured
from ...approvals.records import ALSO, GrantsRevoked, may_ask
from ..records import (
    ANY_HOST,
    FIND_FOLDER,
    FOLDER,
    GRANTS,
    HOST,
    LEFT_RUNNING,
    LEVELS,
    PORT,
    PROBE,
    Access,
    Config,
    Folder,
    Grant,
    LeftRunning,
    Probed,
    Readiness,
    SandboxProbed,
    access_of,
    can_escalate,
    grant_of,
    is_planning,
    lasting_grants,
    session_access,
)
from .background import Background
from .granting import Granting

Decision = hooks.Allow | hooks.Deny | hooks.Ask

_WANTS: dict[Grant, str] = {
    "network": "use the network",
    "workspace-write": "write in the workspace",
    "danger-full-access": "run outside the sandbox",
}


class Sandbox(Plugin):
    config: Config
    state: Probed

    def start(self) -> None:
        self._granting = Granting(self)
        self._background = Background(self)
        self._background.watch()

    async def stop(self) -> None:
        await self._background.stop()

    @hook(hooks.RESULT)
    def notice_what_is_left(self, call: Call, output: ToolOutput) -> None:
        meta = output.meta or {}
        left = meta.get(LEFT_RUNNING) or (
            "job_id" in meta and self._access().confined and workflow.patched("session-network")
        )
        if left and not self.state.left_running:
            self.agent.log.emit(LeftRunning(running=True))
        self._background.watch()

    @hook(hooks.EXECUTE)
    async def ask_for_a_jobs_hosts(self, call: Call, next: hooks.Next[ToolOutput]) -> ToolOutput:
        return await self._background.asking_for_hosts(call, next)

    @hook(hooks.PRE_STEP)
    async def refuse_without_sandbox(
        self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]
    ) -> hooks.Decision:
        if (step.messages or step.owed) and not (
            self.state.fresh and (self.state.readiness.backend or not self._access().confined)
        ):
            await self._probe()
            if failure := self.state.readiness.failure:
                return hooks.Reject(failure.message, failure.code)
        return await next()

    @hook(hooks.TURN_STARTING)
    async def recall_the_project(self, turn: int) -> None:
        await self._granting.save_answers()
        await self._granting.refresh(self.agent.scope)

    @hook(hooks.APPROVAL)
    async def remember_the_answer(
        self, call: Call, ask: hooks.Ask, next: hooks.Next[hooks.Approval]
    ) -> hooks.Approval:
        if ask.grant in self.state.remembered:
            await self._granting.refresh(call.scope)
        approval = await next()
        await self._granting.save_answers()
        return approval

    @hook(hooks.PRE_EXECUTE)
    async def escalate(self, call: Call, next: hooks.Next[Decision]) -> Decision:
        decision, access = await next(), self._access()
        if isinstance(decision, hooks.Deny) or not access.confined:
            return decision
        if access.permission == "read-only" and self._runs_outside(call):
            if self.state.readiness.highest == "read-only":
                return hooks.Deny(self.text("ceiling"))
            reason = f"{call.name} runs outside the sandbox and may change things, in a read-only session."
            return self._ask(decision, f"tool:{call.name}", reason)
        wanted, why = _request_of(call)
        if wanted is not None:
            await self._granting.refresh(call.scope)
        if wanted is None or self._access().includes(wanted):
            return decision
        if is_planning(self.agent.log.fold):
            return hooks.Deny(self.text("planning"))
        await self._probe()
        if self.state.remembered and self._access().includes(wanted):
            return decision
        wants = _wants(wanted)
        if wanted.startswith(FOLDER):
            if access.permission == "read-only":
                return hooks.Deny("a read-only session gets no folder. Ask for workspace-write.")
            folder = await self.run(FIND_FOLDER, Folder(path=wanted.removeprefix(FOLDER)), scope=call.scope)
            if folder.writable:
                return decision
            if folder.objection:
                return hooks.Deny(f"nobody can approve that: {folder.objection}.")
            wanted, wants = FOLDER + folder.path, _wants_folder(folder)
        if self._access(wanted) == self._access():
            return decision if wanted == "network" and access.hosts else hooks.Deny(self.text("ceiling"))
        if call.block.blob and call.name == "bash":
            return hooks.Deny("this command is too long to show to the user. Put it in a script.")
        call.grants[self.entry.id] = wanted
        return self._ask(decision, wanted, f"{call.name} asks to {wants}" + (f": {why}" if why else ""))

    @fact
    def permissions(self) -> str | None:
        if not self.config.tell_model:
            return None
        access, options = self._access(), self.agent.state.options
        if not access.confined:
            return "Sandbox: none. Commands have full access."
        places = ", ".join(["the working folder", *(options.add_dirs or ()), *access.folders])
        facts = [
            self.text(
                "limits",
                permission=access.permission,
                writable="$TMPDIR" if access.permission == "read-only" else f"{places} and $TMPDIR",
                network=_network(access),
            )
        ]
        if self.state.readiness.backend in ("bubblewrap", "landlock"):
            facts.append(self.text("isolated"))
        if may_ask(options) and not is_planning(self.agent.log.fold):
            facts.append(self.text("asking"))
        return " ".join(facts)

    @command("permission")
    async def permission(self, args: str) -> str:
        """Show the permission, or set it to read-only, workspace-write or danger-full-access."""
        agent = self.agent
        if args:
            if (level := args.lower()) not in LEVELS:
                raise PerdureError(f"the permission is one of: {', '.join(LEVELS)}")
            # In this order, since subagents are told what is left as soon as the options change.
            agent.log.emit(GrantsRevoked())
            agent.log.emit(SessionConfigured(options=agent.state.options.replace(permission=level)))
        readiness = await self.run(PROBE, Nothing())
        if readiness.failure:
            raise PerdureError(readiness.failure.message)
        access = session_access(agent.log.fold).under(readiness.highest, readiness.hosts)
        capped = " (the most that this worker allows)" if self._is_capped(readiness) else ""
        grants = ", ".join(sorted(lasting_grants(agent.log.fold))) or "nothing"
        return f"Permission: {access.permission}{capped}. Network: {_network(access)}. Granted: {grants}."

    @command("allow-host")
    async def allow_host(self, args: str) -> str:
        """/allow-host [--project] HOST...: let commands reach a host, or a port of this machine."""
        return await self._granting.allow_hosts(args, await self.run(PROBE, Nothing()))

    @command("add-dir")
    async def add_dir(self, args: str) -> str:
        """/add-dir [--project] PATH: let the agent write in one more folder."""
        return await self._granting.add_folder(args)

    @command("grants")
    async def grants(self, args: str) -> str:
        """/grants: list what is granted. /grants revoke NAME: take one back, or `all`."""
        match args.split(maxsplit=1):
            case []:
                return await self._granting.listing()
            case ["revoke", name]:
                return await self._granting.revoke(name)
            case _:
                raise PerdureError("use /grants, or /grants revoke NAME")

    def report(self) -> JsonValue:
        if not self.state.fresh:
            return None
        access = self._access()
        return {
            "permission": access.permission,
            "hosts": [*access.hosts],
            "backend": self.state.readiness.backend,
        }

    def _access(self, *once: str) -> Access:
        readiness = self.state.readiness
        return session_access(self.agent.log.fold, *once).under(readiness.highest, readiness.hosts)

    def _is_capped(self, readiness: Readiness) -> bool:
        chosen = access_of(self.agent.state.options, planning=False).permission
        return LEVELS.index(chosen) > LEVELS.index(readiness.highest)

    async def _probe(self) -> None:
        was_fresh, options = self.state.fresh, self.agent.state.options
        readiness = await self.run(PROBE, Nothing(), scope=self.agent.scope)
        if readiness.failure or options == self.agent.state.options:
            self.agent.log.emit(SandboxProbed(**dict(readiness)))
        if not was_fresh and self._is_capped(readiness):
            text = f"This worker allows at most {readiness.highest}, so the session runs with that."
            self.agent.log.emit(Notice(source=self.entry.id, text=text))

    def _runs_outside(self, call: Call) -> bool:
        if call.tool is None or call.tool.spec.read_only or call.tool.spec.place == "workflow":
            return False
        entry = self.agent.state.composition.entry(call.tool.spec.plugin)
        return entry is None or entry.plugin not in self.config.confined_plugins

    def _ask(self, inner: Decision, grant: str, reason: str) -> Decision:
        """A grant of ours must not answer another plugin's question."""
        if grant in lasting_grants(self.agent.log.fold):
            return inner
        also = f"{ALSO}{inner.reason or 'a plugin asks first.'}" if isinstance(inner, hooks.Ask) else ""
        return hooks.Ask(reason + also, grant)


def _request_of(call: Call) -> tuple[Grant | None, str]:
    arguments = call.arguments
    if not (call.tool and can_escalate(call.tool.spec) and isinstance(arguments, dict)):
        return None, ""
    wanted, why = arguments.get("sandbox_permissions"), arguments.get("justification")
    if wanted is None:
        return None, ""
    if wanted not in GRANTS and not workflow.patched("narrow-grants"):
        raise ToolError(f"sandbox_permissions must be one of: {', '.join(GRANTS)}", code=INVALID_ARGS)
    try:
        return grant_of(str(wanted)), why[:300] if isinstance(why, str) else ""
    except ValueError as error:
        raise ToolError(f"sandbox_permissions: {error}", code=INVALID_ARGS) from None


def _wants(grant: Grant) -> str:
    if grant.startswith(PORT):
        return f"connect to port {grant.removeprefix(PORT)} of this machine"
    return _WANTS.get(grant) or f"connect to {grant.removeprefix(HOST)}"


def _wants_folder(folder: Folder) -> str:
    return f"write in {folder.path}" + (f", and commit to {folder.repository}" if folder.repository else "")


def _network(access: Access) -> str:
    if not access.confined:
        return "on"
    if ANY_HOST in access.hosts:
        return "on, through an HTTP proxy"
    return f"only {', '.join(access.hosts)}, through an HTTP proxy" if access.hosts else "off"
