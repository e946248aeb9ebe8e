"""Gives a session that asks for it a git worktree and a branch of its own."""

from ...plugin import Notice, Plugin, hook, hooks
from .records import branch_of


class Worktree(Plugin):
    @hook(hooks.CREATED)
    def say_where(self, source: str) -> None:
        state = self.agent.state
        if state.options.worktree and (source == "startup" or state.session.origin == "fork"):
            text = f"Working in {state.session.cwd}, on the branch {branch_of(self.agent.id)}."
            self.agent.log.emit(Notice(source=self.entry.id, text=text))
