"""Gives a session that asks for it a git worktree and a branch of its own, and merges them back."""

from temporalio import workflow

from ...plugin import CommandInfo, Notice, PerdureError, Plugin, hook, hooks
from ...plugin.events import SessionMoved
from .records import MERGE, Merge, Removal, Report, WorktreeRemoved, branch_of, consent_to

_HELP = "/merge: bring the worktree's commits and files home. /merge remove: then remove the worktree."


class Worktree(Plugin):
    state: Removal

    def start(self) -> None:
        if self.agent.state.options.worktree:
            self.agent.commands.add(CommandInfo(name="merge", help=_HELP), self._merge)

    @hook(hooks.CREATED)
    def say_where(self, source: str) -> None:
        state = self.agent.state
        has_one = state.options.worktree and not self.state.done
        if has_one and (source == "startup" or state.session.origin == "fork"):
            text = f"Working in {state.session.cwd}, on the branch {branch_of(self.agent.id)}."
            self.agent.log.emit(Notice(source=self.entry.id, text=text))

    async def _merge(self, args: str) -> str:
        """With `--blob`, which clients use, the answer is the digest of the whole report."""
        agent = self.agent
        if not workflow.patched("merge-command"):
            raise PerdureError("this session has no command /merge")
        match args.removeprefix("--blob").split():
            case []:
                request = Merge()
            case ["remove"]:
                request = Merge(remove=consent_to(()))
            case ["remove", consent]:
                request = Merge(remove=consent)
            case _:
                raise PerdureError("the forms are /merge and /merge remove")
        if self.state.done:
            raise PerdureError("the worktree has been merged and removed already")
        if agent.phase != "idle" or any(plugin.busy() for plugin in agent.plugins.values()):
            raise PerdureError("the agent is at work. Wait for it, or cancel it first", code="BUSY")
        report = await agent.run_maintenance(lambda _: self._run(request))
        if args.startswith("--blob"):
            return report.whole.digest
        if report.failed:
            raise PerdureError(report.summary)
        return report.summary + ("" if report.moved_to else "\n/merge remove removes the worktree.")

    async def _run(self, request: Merge) -> Report:
        # Not under the job's scope: a cancel must not leave the work half merged.
        report = await self.run(MERGE, request)
        if report.moved_to:
            self.agent.log.emit(WorktreeRemoved())
            self.agent.log.emit(SessionMoved(cwd=report.moved_to))
        return report
