"""What a forge holds, in the same terms for each kind of forge, and how asking it fails."""

from typing import Literal

from ...plugin import PerdureError, Record

Kind = Literal["github", "gitea"]
"""Forgejo speaks Gitea's API."""
MergeMethod = Literal["squash", "merge", "rebase"]


class ForgeError(PerdureError):
    """Asking again will not help until a person changes something. The subclasses pass by themselves."""

    code = "FORGE"
    """Or FORGE_LOGIN, FORGE_FORBIDDEN, FORGE_NOT_FOUND or FORGE_REFUSED."""


class ForgeUnavailable(ForgeError):
    """The forge is out of reach or failing. A write may have happened all the same."""

    code = "FORGE_UNAVAILABLE"


class RateLimited(ForgeUnavailable):
    code = "FORGE_RATE_LIMIT"

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds
        """How long the forge wants no further request."""


class Repo(Record):
    site: str
    """The forge's own address, such as `https://github.com`. It may have a path."""
    owner: str
    name: str

    @property
    def url(self) -> str:
        return f"{self.site}/{self.owner}/{self.name}"

    @property
    def identity(self) -> str:
        """The same however the address was spelled."""
        return self.url.partition("://")[2].lower()


class Repository(Record):
    repo: Repo
    """As the forge spells it today."""
    default_branch: str
    can_push: bool
    merge_methods: tuple[MergeMethod, ...]
    """Those that it allows, with the one to prefer first."""


class Comment(Record):
    id: str
    """Unique among the comments of all kinds on one issue or pull request."""
    kind: Literal["comment", "review", "line"]
    """In the conversation, the text of a review, or on a line of the diff."""
    author: str
    can_write: bool
    """Whether the author has write access to the repository now."""
    mark: str | None = None
    """Set only if our own login wrote it with a mark. What the user types under that login has none."""
    body: str
    created: float
    """In seconds since the epoch."""
    url: str
    thread: str | None = None
    """Shared by the line comments of one thread."""
    path: str | None = None
    line: int | None = None
    """In the new file, or if negative in the old one."""
    hunk: str | None = None
    """The last lines of the diff up to the line."""
    verdict: Literal["approved", "changes", "commented"] | None = None
    """Of a review. One without text is not a comment, unless it asks for changes."""


class Issue(Record):
    number: int
    url: str
    title: str
    body: str
    open: bool
    author: str
    can_write: bool
    """Whether the author has write access."""
    comments: tuple[Comment, ...] = ()


class Labelled(Record):
    """An open issue that has the label."""

    number: int
    url: str
    title: str
    by: str | None = None
    """Who gave the label last."""
    can_write: bool
    """Whether they have write access."""
    unread: bool = False
    """A stranger wrote it, and may have edited it since anyone with write access labelled or answered it."""


class Check(Record):
    name: str
    state: Literal["pending", "passed", "failed"]
    id: str
    """Changes when the check runs again."""
    summary: str = ""
    url: str | None = None
    log: str | None = None
    """For `Forge.log`: where the forge keeps more than the summary."""


class Pull(Record):
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    branch: str
    head: str
    """The commit at the tip of `branch`, as far as the pull request has noticed."""
    base: str
    """The name of the branch that it goes into."""
    draft: bool = False
    merge_commit: str | None = None


class Look(Record):
    """A pull request at one moment. Of one that is not open, only `pull` is filled in."""

    pull: Pull
    base_head: str | None = None
    """The commit at the tip of the base now."""
    mergeable: bool | None = None
    """False for a conflict, and None while the forge has not worked it out. Let git confirm a conflict:
    Gitea also says False while it is checking."""
    behind: bool = False
    """The base demands that the branch has its newest commit. Gitea tells this only by refusing a merge."""
    checks: tuple[Check, ...] = ()
    """The latest of each name on the head. A required one that has not begun is pending."""
    base_checks: tuple[Check, ...] = ()
    """On `base_head`. They are read only while a check of the head has failed."""
    approved_by: tuple[str, ...] = ()
    changes_asked_by: tuple[str, ...] = ()
    """Both hold people with write access, by their latest verdict."""
    reviews_pass: bool = False
    """Nobody asks for changes, and the base's rules on reviews are met."""
    comments: tuple[Comment, ...] = ()
    """Of all kinds and by anyone, oldest first."""


class MergeResult(Record):
    outcome: Literal["merged", "moved", "behind", "refused"]
    """`moved`: the head is another commit by now. `behind`: as in `Look`. `refused`: not as things stand,
    which may soon change."""
    commit: str | None = None
    reason: str | None = None
