"""The seam between a job and a forge."""

from typing import Protocol

from ...forge import (
    Check,
    Comment,
    Issue,
    Labelled,
    Look,
    MergeMethod,
    MergeResult,
    Pull,
    Repo,
    Repository,
)


class Forge(Protocol):
    """One repository, under one login. Every method may raise a `ForgeError`.

    Each write may be repeated after a crash, since it first looks whether it has happened. A `mark` names
    one act. It is hidden in the text, and counts only under our own login.
    """

    repo: Repo

    @property
    def token(self) -> str:
        """To be masked. It must not reach history, a log or a command."""
        ...

    @property
    def git_url(self) -> str:
        """Where git fetches and pushes, at the token's own origin."""
        ...

    @property
    def git_header(self) -> str:
        """The `Authorization: ...` line for git's `http.<git_url>.extraHeader`. It holds the token."""
        ...

    async def me(self) -> str:
        """The login that the token belongs to."""
        ...

    async def repository(self) -> Repository: ...

    async def can_write(self, login: str) -> bool: ...

    async def issue(self, number: int) -> Issue: ...

    async def labelled(self, label: str) -> list[Labelled]:
        """The open issues that have the label, oldest first."""
        ...

    async def find_pull(self, branch: str, mark: str) -> Pull | None:
        """The pull request from this repository's `branch` that is open, or else that has the mark."""
        ...

    async def open_pull(self, branch: str, base: str, title: str, body: str, mark: str) -> Pull:
        """Opens one unless `find_pull` finds one."""
        ...

    async def look(self, number: int) -> Look: ...

    async def log(self, check: Check, limit: int = 16_000) -> str:
        """Up to about `limit` bytes: a failed check's summary, and the part of its log that shows why."""
        ...

    async def reply(self, number: int, to: Comment | None, text: str, mark: str) -> Comment:
        """In the thread of a line comment. Otherwise in the conversation of the pull request or issue."""
        ...

    async def merge(self, number: int, head: str, method: MergeMethod | None = None) -> MergeResult:
        """Merges only if the head is still that commit. By default, as the repository prefers."""
        ...

    async def delete_branch(self, branch: str) -> None:
        """One that is gone already is no error."""
        ...
