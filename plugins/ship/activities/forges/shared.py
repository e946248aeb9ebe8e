"""What GitHub and Gitea do alike. Gitea's API began as a copy of GitHub's."""

import base64
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any, ClassVar, Literal
from urllib.parse import quote

from .....plugin import one_line, shorten
from ...forge import (
    Check,
    Comment,
    ForgeError,
    Issue,
    Labelled,
    Look,
    MergeMethod,
    MergeResult,
    Pull,
    Repo,
    Repository,
)
from .api import Api, Query, Refused
from .logs import failing_part
from .reading import Data, Labelling, Reviews, Verdict, last_mark, login_of, marked, moment, text_of

HUNK_LINES = 12
SAME_ACT_SECONDS = 5
"""How much later than a label or a comment a forge may date the change that it makes to its issue."""
NO_LOG = "[The log could not be read. It may have expired, or the token may lack access.]"
_METHODS: dict[MergeMethod, tuple[str, ...]] = {
    "squash": ("allow_squash_merge",),
    "merge": ("allow_merge_commit", "allow_merge_commits"),
    "rebase": ("allow_rebase_merge", "allow_rebase"),
}


class RestForge(ABC):
    size_parameter: ClassVar[str]

    def __init__(self, api: Api, repo: Repo) -> None:
        self.api, self.repo = api, repo
        self.path = f"/repos/{quote(repo.owner, safe='')}/{quote(repo.name, safe='')}"
        self._writers: dict[str, bool] = {}

    @property
    def token(self) -> str:
        return self.api.login.token

    @property
    def git_url(self) -> str:
        return f"{self.repo.url}.git"

    @property
    def git_header(self) -> str:
        return f"Authorization: Basic {base64.b64encode(f'x-access-token:{self.token}'.encode()).decode()}"

    async def me(self) -> str:
        me = self.api.memory.me = self.api.memory.me or (await self.api.get("/user"))["login"]
        return me

    async def repository(self) -> Repository:
        data = await self.api.get(self.path)
        allowed: list[MergeMethod] = [
            method for method, names in _METHODS.items() if all(data.get(name, True) for name in names)
        ]
        return Repository(
            repo=self.repo.replace(owner=login_of(data, "owner"), name=data["name"]),
            default_branch=data["default_branch"],
            can_push=bool((data.get("permissions") or {}).get("push")) and not data.get("archived"),
            merge_methods=tuple(
                sorted(allowed, key=lambda method: method != data.get("default_merge_style"))
            ),
        )

    async def can_write(self, login: str) -> bool:
        if login not in self._writers:
            self._writers[login] = bool(login) and await self._has_write_access(login)
        return self._writers[login]

    async def issue(self, number: int) -> Issue:
        data = await self.api.get(f"{self.path}/issues/{number}")
        if data.get("pull_request"):
            raise ForgeError(f"{data['html_url']} is a pull request, not an issue")
        if (home := data["html_url"].lower().split("/")[-4:-2]) != self.repo.identity.split("/")[-2:]:
            raise ForgeError(f"The issue has moved to {'/'.join(home)}. Use {data['html_url']}.")
        return Issue(
            number=number,
            url=data["html_url"],
            title=data["title"],
            body=text_of(data),
            open=data["state"] == "open",
            author=login_of(data),
            can_write=await self.can_write(login_of(data)),
            comments=tuple(await self._conversation(number)),
        )

    async def labelled(self, label: str) -> list[Labelled]:
        found = []
        for data in sorted(await self._issues_with(label), key=lambda data: data["number"]):
            # Gitea ignores a label that it does not know, and so lists every issue.
            if not data.get("pull_request") and any(
                each["name"].lower() == label.lower() for each in data["labels"]
            ):
                given = await self._labellings(data["number"])
                by = next((each.by for each in reversed(given) if each.name.lower() == label.lower()), "")
                about = {"number": data["number"], "url": data["html_url"], "title": data["title"]}
                unread = (can_write := await self.can_write(by)) and await self._is_unread(data, given)
                found.append(Labelled(**about, by=by or None, can_write=can_write, unread=unread))
        return found

    async def find_pull(self, branch: str, mark: str) -> Pull | None:
        ours = None
        async for data in self._pulls_for(branch, mark):
            source = (data["head"].get("repo") or {}).get("id")
            if source == data["base"]["repo"]["id"] and (pull := self._pull(data)).branch == branch:
                if pull.state == "open":
                    return pull
                if await self._mark_of(data) == mark:
                    ours = ours or pull
        return ours

    async def open_pull(self, branch: str, base: str, title: str, body: str, mark: str) -> Pull:
        if found := await self.find_pull(branch, mark):
            return found
        request = {"head": branch, "base": base, "title": one_line(title, 250), "body": marked(body, mark)}
        try:
            return self._pull(await self.api.write("POST", f"{self.path}/pulls", request))
        except Refused:
            if found := await self.find_pull(branch, mark):  # An earlier request was still on its way.
                return found
            raise

    async def look(self, number: int) -> Look:
        data = await self.api.get(f"{self.path}/pulls/{number}")
        if (pull := self._pull(data)).state != "open":
            return Look(pull=pull)
        base = await self.api.get(f"{self.path}/branches/{quote(pull.base)}")
        look = await self._look(pull, data, base)
        failed = any(check.state == "failed" for check in look.checks)
        comments = [*await self._conversation(number), *look.comments]
        return look.replace(
            base_checks=tuple(await self._checks(look.base_head)) if failed and look.base_head else (),
            comments=tuple(sorted(comments, key=lambda comment: comment.created)),
        )

    async def log(self, check: Check, limit: int = 16_000) -> str:
        try:
            text = await self._log(check.log) if check.log else ""
        except ForgeError:
            await self.api.get(self.path)  # Unless the forge itself is failing, waiting would not help.
            text = NO_LOG
        summary = failing_part(check.summary, limit // 4 if text else limit)
        return "\n\n".join(filter(None, (summary, failing_part(text, limit - len(summary.encode()) - 2))))

    async def reply(self, number: int, to: Comment | None, text: str, mark: str) -> Comment:
        earlier = await self._conversation(number)
        if to and to.kind == "line":
            earlier += await self._line_comments(number)
        if found := next((comment for comment in earlier if comment.mark == mark), None):
            return found
        if to and to.kind == "line":
            if posted := await self._reply_in_thread(number, to, marked(text, mark)):
                return posted
            text = f"In reply to {to.url}:\n\n{text}"
        data = await self.api.write(
            "POST", f"{self.path}/issues/{number}/comments", {"body": marked(text, mark)}
        )
        return await self._comment("comment", data)

    async def merge(self, number: int, head: str, method: MergeMethod | None = None) -> MergeResult:
        if settled := await self._settled(number, head):
            return settled
        method = method or ((await self.repository()).merge_methods or ("merge",))[0]
        reason = "The forge accepted the request, and has not merged it yet."
        try:
            await self._merge(number, head, method)
        except Refused as refusal:
            if refusal.status not in (403, 405, 409, 422):
                raise
            reason = refusal.said
        outcome = "behind" if "is behind" in reason else "refused"
        return await self._settled(number, head) or MergeResult(outcome=outcome, reason=reason)

    async def delete_branch(self, branch: str) -> None:
        try:
            await self._delete_branch(quote(branch))
        except ForgeError:
            if await self.api.get_if_there(f"{self.path}/branches/{quote(branch)}"):
                raise

    async def pages(
        self, path: str, query: Query | None = None, inside: str | None = None
    ) -> AsyncIterator[list[Data]]:
        """`path` is inside the repository."""
        size = await self._page_size()
        async for page in self.api.pages(
            self.path + path, {**(query or {}), self.size_parameter: size}, size, inside
        ):
            yield page

    async def every(self, path: str, query: Query | None = None, inside: str | None = None) -> list[Data]:
        return [item async for page in self.pages(path, query, inside) for item in page]

    async def every_if_allowed(
        self, path: str, query: Query | None = None, inside: str | None = None
    ) -> list[Data]:
        """Empty where the plan, the server or the token does not have the feature."""
        try:
            return await self.every(path, query, inside)
        except Refused as refusal:
            if refusal.status not in (403, 404):
                raise
        return []

    async def _is_unread(self, issue: Data, given: list[Labelling]) -> bool:
        """Neither REST API says when a text was edited, so any change to the issue counts."""
        if await self.can_write(login_of(issue)):
            return False
        changed = moment(issue["updated_at"]) - SAME_ACT_SECONDS
        if any([await self.can_write(each.by) for each in given if each.at >= changed]):
            return False
        talk = await self._conversation(issue["number"])
        return not any(each.can_write and not each.mark and each.created >= changed for each in talk)

    async def _settled(self, number: int, head: str) -> MergeResult | None:
        pull = self._pull(await self.api.get(f"{self.path}/pulls/{number}"))
        if pull.state == "merged":
            return MergeResult(outcome="merged", commit=pull.merge_commit)
        if pull.state == "closed":
            return MergeResult(outcome="refused", reason="The pull request is closed.")
        return None if pull.head == head else MergeResult(outcome="moved")

    def _pull(self, data: Data) -> Pull:
        merged = bool(data.get("merged") or data.get("merged_at"))
        return Pull(
            number=data["number"],
            url=data["html_url"],
            state="merged" if merged else data["state"],
            branch=self._branch_of(data["head"]),
            head=data["head"]["sha"],
            base=data["base"]["ref"],
            draft=bool(data.get("draft")),
            merge_commit=data.get("merge_commit_sha") if merged else None,
        )

    async def _mark_of(self, data: Data) -> str | None:
        mark = last_mark(data)
        return mark if mark and login_of(data) == await self.me() else None

    async def _comment(self, kind: Literal["comment", "review", "line"], data: Data, **more: Any) -> Comment:
        hunk = "\n".join((data.get("diff_hunk") or "").split("\n")[-HUNK_LINES:])
        return Comment(
            id=f"{kind}:{data['id']}",
            kind=kind,
            author=login_of(data),
            can_write=await self.can_write(login_of(data)),
            mark=await self._mark_of(data),
            body=text_of(data),
            created=moment(data.get("created_at") or data["submitted_at"]),
            url=data["html_url"],
            path=data.get("path"),
            hunk=shorten(hunk, 4000) or None,
            **more,
        )

    async def _reviews_as_comments(self, reviews: Reviews) -> list[Comment]:
        return [
            await self._comment("review", data, verdict=verdict or "commented")
            for data, verdict in reviews
            if text_of(data) or verdict == "changes"
        ]

    async def _who(self, verdicts: dict[str, Verdict | None], wanted: Verdict) -> tuple[str, ...]:
        return tuple(
            [by for by, verdict in verdicts.items() if verdict == wanted and await self.can_write(by)]
        )

    async def _conversation(self, number: int) -> list[Comment]:
        return [await self._comment("comment", data) for data in await self._issue_comments(number)]

    async def _permission(self, login: str) -> bool:
        data = await self.api.get_if_there(f"{self.path}/collaborators/{quote(login, safe='')}/permission")
        return data is not None and data["permission"] in ("write", "admin", "owner")

    @abstractmethod
    async def _page_size(self) -> int: ...

    @abstractmethod
    def _branch_of(self, head: Data) -> str: ...

    @abstractmethod
    async def _has_write_access(self, login: str) -> bool: ...

    @abstractmethod
    async def _issue_comments(self, number: int) -> list[Data]: ...

    @abstractmethod
    async def _issues_with(self, label: str) -> list[Data]: ...

    @abstractmethod
    async def _labellings(self, number: int) -> list[Labelling]:
        """Each time that a label was given, oldest first."""

    @abstractmethod
    def _pulls_for(self, branch: str, mark: str) -> AsyncIterator[Data]:
        """At least those that `find_pull` may want."""

    @abstractmethod
    async def _look(self, pull: Pull, data: Data, base: Data) -> Look:
        """Without the base's checks and the conversation."""

    @abstractmethod
    async def _checks(self, commit: str) -> list[Check]: ...

    @abstractmethod
    async def _log(self, place: str) -> str: ...

    @abstractmethod
    async def _line_comments(self, number: int) -> list[Comment]: ...

    @abstractmethod
    async def _reply_in_thread(self, number: int, to: Comment, body: str) -> Comment | None:
        """None if the thread cannot take it."""

    @abstractmethod
    async def _merge(self, number: int, head: str, method: MergeMethod) -> None: ...

    @abstractmethod
    async def _delete_branch(self, quoted: str) -> None: ...
