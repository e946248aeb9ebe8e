"""Lets an agent write presets and plugins, and try them in a child."""

import re

from pydantic import JsonValue

from ...plugin import (
    DENIED,
    INVALID_ARGS,
    Call,
    Plugin,
    Question,
    Subagents,
    Text,
    ToolError,
    ToolOutput,
    command,
    hook,
    hooks,
    tool,
)
from ..approvals.records import may_ask
from ..sandbox.records import session_access
from . import records as shared
from .records import Authored, Config, Kind, ShortName, SourceText, Version, Work


class Authoring(Plugin):
    config: Config
    state: Authored

    @tool(summary="name")
    async def define_preset(self, call: Call, name: ShortName, toml: SourceText) -> ToolOutput:
        """Check a preset and store it as a fixed version. Read the skill writing-presets first."""
        self._require_writing()
        return await self._store(Work(kind="preset", name=name, source=toml.removeprefix("\ufeff")))

    @tool(summary="name")
    async def define_plugin(self, call: Call, name: ShortName, source: SourceText) -> ToolOutput:
        """Show a plugin's Python module to the user. If they allow it, check it and load it into the worker
        as a fixed version. Read the skill writing-plugins first."""
        work = Work(kind="plugin", name=name, source=source.removeprefix("\ufeff").replace("\r\n", "\n"))
        self._require_writing()
        await self.run(shared.REVIEW_CODE, work, scope=call.scope)
        await self._get_approval(call, work)
        self._require_writing()
        return await self._store(work)

    @tool(parallel=True, summary="preset")
    async def try_preset(self, call: Call, preset: str, prompt: str) -> ToolOutput:
        """Give a task to a child agent with a version of a preset that you defined, and get its answer."""
        if (team := self.agent.plugin(Subagents)) is None:
            raise ToolError("this session has no subagents, so it cannot try a preset")
        if not call.resumed:
            await self.run(shared.VET, self._own(preset, "preset"), scope=call.scope)
        child = team.launch(call.key, prompt, label=f"Trying {preset}", preset=preset)
        await call.wait(lambda: team.ending(call.key))
        ending = team.ending(call.key)
        assert ending is not None
        if not ending.completed:
            raise ToolError(f"the child {child} {ending.outcome}", code="SUBAGENT_FAILED")
        return ToolOutput(content=ending.content or (Text(text="No answer."),), meta={"subagent": child})

    @hook(hooks.RESULT)
    def release_child(self, call: Call, _: ToolOutput) -> None:
        if call.name == "try_preset" and (team := self.agent.plugin(Subagents)):
            team.forget(call.key)

    @tool(summary="version")
    async def withdraw(self, version: str) -> str:
        """Remove a version of a preset or plugin that you defined."""
        self._require_writing()
        return await self._withdraw(self._own(version, "preset", "plugin"))

    @command("withdraw")
    async def withdraw_any(self, args: str) -> str:
        """Remove a version of a plugin that any agent wrote, or of a preset that this one wrote."""
        if not re.fullmatch(shared.VERSION, args):
            raise ToolError("give a version, such as notes-0123456789ab. `perdure plugins` lists them.")
        return await self._withdraw(Version(kind=self.state.versions.get(args, "plugin"), version=args))

    def report(self) -> JsonValue:
        return {**self.state.versions} or None

    def _own(self, version: str, *kinds: Kind) -> Version:
        own: dict[str, Kind] = {name: kind for name, kind in self.state.versions.items() if kind in kinds}
        if version not in own:
            problem = (
                f"{version!r} is no {' or '.join(kinds)} of yours. You have: {', '.join(own) or 'none'}."
            )
            raise ToolError(problem, code=INVALID_ARGS)
        return Version(kind=own[version], version=version)

    def _require_writing(self) -> None:
        if session_access(self.agent.log.fold).permission == "read-only":
            raise ToolError("a read-only session cannot change presets or plugins", code=DENIED)

    async def _get_approval(self, call: Call, work: Work) -> None:
        """Only a person can give it, each time: no permission level or standing grant does."""
        if not may_ask(self.agent.state.options):
            raise ToolError("new code needs the user's approval, and this session may not ask", code=DENIED)
        question = Question(
            id=f"code-{call.key}-{work.digest[:12]}",
            kind="approval",
            title=self.text("approval", version=work.version),
            detail=work.source,
            choices=("once", "reject"),
        )
        answer = await self.agent.questions.ask(call, question)
        if answer.choice != "once":
            said = f" They said: {answer.text}" if answer.text else ""
            raise ToolError(f"the user rejected this code.{said}", code=DENIED)
        self.agent.log.emit(shared.CodeApproved(version=work.version, digest=work.digest))

    async def _store(self, work: Work) -> ToolOutput:
        """A cancel waits for this, so that whatever is stored is also logged."""
        stored = await self.run(shared.STORE, work, summary=work.version)
        self.agent.log.emit(shared.Defined(kind=work.kind, version=work.version))
        text = f"Stored the {work.kind} {work.version}.\n{stored.summary}"
        return ToolOutput.of(text, value={"version": work.version})

    async def _withdraw(self, version: Version) -> str:
        await self.run(shared.WITHDRAW, version, summary=version.version)
        self.agent.log.emit(shared.Withdrawn(**dict(version)))
        return f"Withdrew the {version.kind} {version.version}."
