"""Lists skills for the model, and lets the user start one with a slash command."""

from functools import partial

from temporalio import workflow

from ...plugin import (
    CommandInfo,
    Message,
    PerdureError,
    Surveyor,
    Text,
    briefing_bytes,
    command,
    fair_share,
    hooks,
    shorten,
)
from .records import LOAD_SKILL, Config, Invoke, KnownSkills

WINDOW_SHARE = 0.05
MAX_CATALOG_BYTES = 65_536
MIN_DESCRIPTION_CHARS = 40


class Skills(Surveyor):
    config: Config
    state: KnownSkills

    def start(self) -> None:
        self._commands: list[hooks.Undo] = []
        self.agent.tools.need(lambda spec: spec.plugin == self.entry.id and self._has_any())
        self.refresh()

    def _has_any(self) -> bool:
        return any(skill.for_model for skill in self.state.finding.skills)

    def refresh(self) -> None:
        """Each skill is a command of its own, unless a plugin has one of that name."""
        for undo in self._commands:
            undo()
        commands = self.agent.commands
        taken = {info.name for info in commands.known}
        self._commands = [
            commands.add(
                CommandInfo(name=skill.name, help=shorten(skill.description, 100)),
                partial(self._invoke, skill.name),
            )
            for skill in self.state.finding.skills
            if skill.for_user and skill.name not in taken
        ]

    def briefing(self) -> str | None:
        skills = [skill for skill in self.state.finding.skills if skill.for_model]
        if not skills or self.agent.tools.get("skill", nested=True) is None:
            return None
        room = briefing_bytes(self.agent.state, MAX_CATALOG_BYTES, WINDOW_SHARE)
        share = max(fair_share([len(skill.description) for skill in skills], room), MIN_DESCRIPTION_CHARS)
        lines = [f"- {skill.name}: {shorten(skill.description, share)}" for skill in skills]
        return self.text("catalog", skills="\n".join(lines))

    @command("skill")
    async def skill(self, args: str) -> str:
        """Start a turn that follows a skill: /skill NAME [MESSAGE]."""
        if not args:
            raise PerdureError("name a skill: /skill NAME [MESSAGE]")
        name, *rest = args.split(maxsplit=1)
        return await self._invoke(name, "".join(rest))

    async def _invoke(self, name: str, args: str) -> str:
        loaded = await self.run(LOAD_SKILL, Invoke(name=name[:200]), summary=shorten(name, 64))
        message = Message.of(text := self.text("invoked", name=loaded.name, args=args, skill=loaded.text))
        # An @ in the skill is not the user's own, and only a message's first text attaches files.
        if "@" in loaded.text and workflow.patched("skill-apart"):
            typed, _, rest = text.rpartition(loaded.text)
            parts = (Text(text=part) for part in (typed or f"/{name}\n", loaded.text + rest))
            message = message.replace(content=tuple(parts))
        self.agent.followup(message)
        return f"Loaded the skill {loaded.name}."
