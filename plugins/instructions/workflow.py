"""Gives the model the user's and the project's AGENTS.md and CLAUDE.md files."""

from ...plugin import Call, Message, Notice, Surveyor, ToolOutput, briefing_bytes, hook, hooks
from .records import WINDOW_SHARE, Config, KnownFiles, fit, quote


class Instructions(Surveyor):
    config: Config
    state: KnownFiles

    def start(self) -> None:
        self._told: set[str] = set()

    def briefing(self) -> str | None:
        # The window may have become known, or smaller, since the survey.
        limit = briefing_bytes(self.agent.state, self.config.max_bytes, WINDOW_SHARE)
        files, losses = fit(self.state.finding.files, limit)
        self._tell(losses)
        return self.text("files", files=quote(files)) if files else None

    def screen(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """Calls of one step may each bring a folder's instructions. The last copy is the newest."""
        prefix = f"{self.entry.id}:"
        last = {one.source.name: one for one in messages if (one.source.name or "").startswith(prefix)}
        return tuple(one for one in messages if last.get(one.source.name, one) is one)

    @hook(hooks.RESULT)
    def report_problems(self, _: Call, output: ToolOutput) -> None:
        if isinstance(problems := (output.meta or {}).get("instruction_problems"), list):
            self._tell([str(problem) for problem in problems])

    def _tell(self, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self._told and problem not in self.state.finding.problems:
                self._told.add(problem)
                self.agent.log.emit(Notice(source=self.entry.id, text=problem))
