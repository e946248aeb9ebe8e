"""The name of a session's worktree and branch, and what merging it asks and answers."""

import re
from collections.abc import Sequence

from ...plugin import Blob, Body, Effect, Event, Folded, Nothing, Record, digest_of
from ...plugin.events import EndSeed


def name_of(session: str) -> str:
    """The id itself, where that can name a folder and a branch."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", session)[:60].lstrip("-")
    return plain if plain == session else f"{plain}-{digest_of(session.encode())[:8]}"


def branch_of(session: str) -> str:
    return f"perdure/{name_of(session)}"


class Merged(Record):
    """What a merge brought home. With `conflicts` it has changed nothing."""

    worktree: str
    home: str
    """The folder that the worktree was made from."""
    commits: int = 0
    files: tuple[str, ...] = ()
    """Those that were written or deleted at home."""
    conflicts: tuple[str, ...] = ()
    """Each is a path, and what is wrong with it."""
    left: tuple[str, ...] = ()
    """What no merge brings, and removing the worktree would destroy: ignored files and inner repositories.

    Once it is `removed`, the folder with what could not be deleted.
    """
    removed: bool = False

    def summary(self) -> str:
        if self.conflicts:
            advice = (
                f"Nothing was changed. Make these agree in {self.worktree} and {self.home}, and merge again. "
                "Where commits conflict, run `git merge` in the worktree, or ask the agent to."
            )
            return "\n".join([*(f"conflict  {conflict}" for conflict in self.conflicts), advice])
        if self.removed:
            remains = "".join(f" What could not be deleted is in {path}." for path in self.left)
            return f"Removed {self.worktree}. The session now works in {self.home}.{remains}"
        if not (self.commits or self.files):
            return f"{self.home} has all of this work already."
        brought = f"Brought {_counted(self.commits, 'commit')} and {_counted(len(self.files), 'file')}"
        return "\n".join([*(f"merged    {path}" for path in self.files), f"{brought} to {self.home}."])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def consent_to(left: Sequence[str]) -> str:
    """Stands for exactly this list of what may be destroyed."""
    return digest_of("\0".join(sorted(left)).encode())


class Replicated(Record):
    """A worktree that was made as a copy of a session's folder."""

    session: str
    folder: str
    files: str
    """A git tree of its files as it was made."""
    add_dirs: tuple[str, ...] | None = None
    """The original's, with those that lie in the repository leading into the worktree."""
    left_out: tuple[str, ...] = ()
    """The largest of the ignored folders that were too large to copy."""


class Merge(Record):
    remove: str | None = None
    """Instead remove a worktree that has been merged, given this `consent_to` what is left in it."""


class Report(Record):
    whole: Blob
    """`Merged` as JSON, which can be too large for history."""
    summary: str
    failed: bool
    moved_to: str | None = None
    """The session's folder, now that its worktree is gone."""


MERGE = Effect("merge_worktree", Merge, Report)
FURNISH = Effect("furnish_worktree", Nothing, Nothing)
"""Gives a session's worktree copies of its home's ignored files, so that the project's commands work."""


class WorktreeRemoved(Body, type="worktree/removed"):
    pass


class Removal(Folded):
    done: bool = False

    def apply(self, event: Event) -> None:
        if isinstance(event.body, WorktreeRemoved):
            self.done = True
        elif isinstance(event.body, EndSeed) and event.body.inherited:
            self.done = False
