"""Gitea and Forgejo."""

import re
from collections.abc import AsyncIterator
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import quote

import httpx

from .....plugin import shorten, warn
from ...forge import Check, Comment, Look, MergeMethod, Pull, Repo
from .api import Api, Refused
from .logs import end_of
from .reading import Data, Labelling, Reviews, Verdict, login_of, moment, not_begun, standing
from .shared import RestForge
from .tokens import Login

RECENT_PULLS = 500
"""How many of our own closed pull requests are searched for a mark."""
_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "REQUEST_CHANGES": "changes", "COMMENT": "commented"}
_STATES: dict[str, Literal["pending", "passed"]] = {
    "pending": "pending",
    "success": "passed",
    "skipped": "passed",
}
_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class Gitea(RestForge):
    size_parameter = "limit"

    def __init__(self, client: httpx.AsyncClient, login: Login, repo: Repo) -> None:
        headers = {"Authorization": f"token {login.token}"}
        super().__init__(Api(client, login, f"{login.site}/api/v1", headers), repo)
        self._assignees: set[str] | None = None

    async def _page_size(self) -> int:
        """A server cuts a longer page without saying so."""
        memory = self.api.memory
        size = memory.page_size = (
            memory.page_size or (await self.api.get("/settings/api"))["max_response_items"]
        )
        return size

    def _branch_of(self, head: Data) -> str:
        """`ref` changes once the branch is deleted."""
        return head["label"]

    async def _has_write_access(self, login: str) -> bool:
        """Only an admin may ask outright. Others can see who may be assigned, which is nearly the same."""
        if self._assignees is None:
            try:
                return await self._permission(login)
            except Refused as refusal:
                if refusal.status != 403:
                    raise
            self._assignees = {user["login"] for user in await self.api.get(f"{self.path}/assignees")}
        return login in self._assignees and await self._is_more_than_a_reader(login)

    async def _is_more_than_a_reader(self, login: str) -> bool:
        """The members of a team that only reads may be assigned too. In doubt, the answer is no."""
        teams = await self.api.get_if_there(f"{self.path}/teams", (405,)) or []
        writing = [team for team in teams if _team_writes(team)]
        in_reading = [await self._is_member(team, login) for team in teams if team not in writing]
        if all(member is False for member in in_reading):
            return True
        if any([await self._is_member(team, login) for team in writing]):
            return True
        if None in in_reading and True not in in_reading:
            warn("only an admin's token can tell this person's access", login=login, repository=self.repo.url)
        return False

    async def _is_member(self, team: Data, login: str) -> bool | None:
        """None if the token may not see the team."""
        if await self.api.get_if_there(f"/teams/{team['id']}", (403, 404)) is None:
            return None
        return await self.api.get_if_there(f"/teams/{team['id']}/members/{quote(login, safe='')}") is not None

    async def _issue_comments(self, number: int) -> list[Data]:
        return await self.api.get(f"{self.path}/issues/{number}/comments")  # This list has no pages.

    async def _issues_with(self, label: str) -> list[Data]:
        return await self.every("/issues", {"state": "open", "type": "issues", "labels": label})

    async def _labellings(self, number: int) -> list[Labelling]:
        """A page of the timeline can be short before its end, since hidden entries are dropped from it."""
        events: list[Data] = []
        size, path = await self._page_size(), f"{self.path}/issues/{number}/timeline"
        async for page in self.api.pages(path, {"limit": size}, size, until_empty=True):
            events += page
        given = (each for each in events if each["type"] == "label" and each["body"] == "1" and each["label"])
        return [
            Labelling(each["label"]["name"], login_of(each), moment(each["created_at"])) for each in given
        ]

    async def _pulls_for(self, branch: str, mark: str) -> AsyncIterator[Data]:
        """No list can be filtered by branch."""
        for data in await self.every("/pulls", {"state": "open"}):
            yield data
        seen = 0
        async for page in self.pages(
            "/issues", {"state": "closed", "type": "pulls", "created_by": await self.me()}
        ):
            for data in page:
                if await self._mark_of(data) == mark:
                    yield await self.api.get(f"{self.path}/pulls/{data['number']}")
            if (seen := seen + len(page)) >= RECENT_PULLS:
                return

    async def _look(self, pull: Pull, data: Data, base: Data) -> Look:
        checks = await self._checks(pull.head)
        patterns = (base["enable_status_check"] and base["status_check_contexts"]) or []
        required = [each for each in patterns if not any(_fits(check.name, each) for check in checks)]
        submitted = [
            each for each in await self.every(f"/pulls/{pull.number}/reviews") if each["state"] in _VERDICTS
        ]
        reviews: Reviews = [
            (each, None if each.get("dismissed") else _VERDICTS[each["state"]]) for each in submitted
        ]
        verdicts = standing(reviews)
        official = {login_of(each) for each, verdict in reviews if verdict == "approved" and each["official"]}
        against = await self._who(verdicts, "changes")
        return Look(
            pull=pull,
            base_head=base["commit"]["id"],
            mergeable=None if pull.draft else data["mergeable"],  # It is always false for a draft.
            checks=(*checks, *not_begun(required)),
            approved_by=await self._who(verdicts, "approved"),
            changes_asked_by=against,
            reviews_pass=not against and len(official) >= base["required_approvals"],
            comments=(*await self._reviews_as_comments(reviews), *await self._lines(pull.number, submitted)),
        )

    async def _checks(self, commit: str) -> list[Check]:
        statuses = await self.every(f"/commits/{commit}/status", inside="statuses")
        return sorted(
            {each["context"]: _check(each, commit) for each in statuses}.values(), key=lambda c: c.name
        )

    async def _log(self, place: str) -> str:
        """The API lists runs only for the owner. The job's page offers the log of a public repository."""
        commit, _, page = place.partition(" ")
        for run in await self.every_if_allowed("/actions/runs", {"head_sha": commit}, "workflow_runs"):
            if run["html_url"].endswith(page.partition("/jobs/")[0]):
                for job in await self.every(f"/actions/runs/{run['id']}/jobs", inside="jobs"):
                    if job["html_url"].endswith(page):
                        return await end_of(self.api.download(f"{self.path}/actions/jobs/{job['id']}/logs"))
        return await end_of(
            self.api.download(f"{self.path.removeprefix('/repos')}{page}/logs", of_the_site=True)
        )

    async def _line_comments(self, number: int) -> list[Comment]:
        reviews = await self.every(f"/pulls/{number}/reviews")
        return await self._lines(number, [each for each in reviews if each["state"] in _VERDICTS])

    async def _lines(self, number: int, reviews: list[Data]) -> list[Comment]:
        """A thread is all that is said about one line of one file."""
        found: list[Data] = []
        for review in reviews:
            if review["comments_count"]:
                found += await self.api.get(f"{self.path}/pulls/{number}/reviews/{review['id']}/comments")
        lines = [
            (each, each["position"] or -each["original_position"])
            for each in sorted(found, key=lambda c: c["id"])
        ]
        return [
            await self._comment("line", each, thread=f"{each['path']}:{line}", line=line)
            for each, line in lines
        ]

    async def _reply_in_thread(self, number: int, to: Comment, body: str) -> Comment | None:
        """The reply is a review of one comment. Making it also submits any draft of the same login."""
        path = f"{self.path}/pulls/{number}/reviews"
        for review in await self.every(f"/pulls/{number}/reviews"):
            if review["state"] == "PENDING" and login_of(review) == await self.me():
                if not all(each.mark for each in await self._lines(number, [review])):
                    return None  # The user is writing it.
                await self.api.write("DELETE", f"{path}/{review['id']}")  # A crash of the server left it.
        line = to.line or 0
        comment = {"path": to.path, "body": body, "new_position": max(line, 0), "old_position": max(-line, 0)}
        review = await self.api.write("POST", path, {"event": "COMMENT", "comments": [comment]})
        return (await self._lines(number, [review]))[-1]

    async def _merge(self, number: int, head: str, method: MergeMethod) -> None:
        await self.api.write(
            "POST", f"{self.path}/pulls/{number}/merge", {"Do": method, "head_commit_id": head}
        )

    async def _delete_branch(self, quoted: str) -> None:
        await self.api.write("DELETE", f"{self.path}/branches/{quoted}")


def _team_writes(team: Data) -> bool:
    return (
        team["permission"] in ("admin", "owner") or (team.get("units_map") or {}).get("repo.code") == "write"
    )


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _check(status: Data, commit: str) -> Check:
    job = _JOB.search(status["target_url"] or "")
    return Check(
        name=status["context"],
        state=_STATES.get(status["status"], "failed"),
        id=f"status:{commit}:{status['id']}",  # They are numbered afresh for each commit.
        summary=shorten(status["description"] or "", 4000),
        url=status["target_url"] or None,
        log=f"{commit} {job[0]}" if job else None,
    )
