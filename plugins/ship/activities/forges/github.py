"""GitHub, Enterprise Cloud and Enterprise Server, through the REST API."""

from collections.abc import AsyncIterator
from urllib.parse import quote

import httpx

from ...forge import Check, Comment, Look, MergeMethod, Pull, Repo
from . import github_checks
from .api import Api, Refused
from .reading import Data, Labelling, Reviews, Verdict, login_of, moment, not_begun, standing
from .shared import RestForge
from .tokens import Login, is_hosted

API_VERSION = "2022-11-28"
PAGE_SIZE = 100
WRITE_GAP = 1.0
_VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes",
    "COMMENTED": "commented",
}
_RULES_ARE_MET = ("clean", "unstable", "has_hooks")
"""Values of `mergeable_state`. The rules of a protected branch show only there, unless one is an admin."""


def api_root(site: str) -> str:
    return site.replace("://", "://api.", 1) if is_hosted(site) else f"{site}/api/v3"


class GitHub(RestForge):
    size_parameter = "per_page"

    def __init__(self, client: httpx.AsyncClient, login: Login, repo: Repo) -> None:
        headers = {
            "Authorization": f"Bearer {login.token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": API_VERSION,
        }
        super().__init__(Api(client, login, api_root(login.site), headers, WRITE_GAP), repo)

    async def _page_size(self) -> int:
        return PAGE_SIZE

    def _branch_of(self, head: Data) -> str:
        return head["ref"]

    async def _has_write_access(self, login: str) -> bool:
        return await self._permission(login)

    async def _issue_comments(self, number: int) -> list[Data]:
        return await self.every(f"/issues/{number}/comments")

    async def _issues_with(self, label: str) -> list[Data]:
        return await self.every("/issues", {"state": "open", "labels": label, "direction": "asc"})

    async def _labellings(self, number: int) -> list[Labelling]:
        events = await self.every(f"/issues/{number}/events")
        return [
            Labelling(each["label"]["name"], login_of(each, "actor"), moment(each["created_at"]))
            for each in events
            if each["event"] == "labeled"
        ]

    async def _pulls_for(self, branch: str, mark: str) -> AsyncIterator[Data]:
        owner = (await self.repository()).repo.owner  # The filter knows no former name.
        for data in await self.every("/pulls", {"state": "all", "head": f"{owner}:{branch}"}):
            yield data

    async def _look(self, pull: Pull, data: Data, base: Data) -> Look:
        rules = await self.every_if_allowed(f"/rules/branches/{quote(pull.base)}")
        checks = await self._checks(pull.head)
        required = [name for name in _required_checks(base, rules) if all(c.name != name for c in checks)]
        every = await self.every(f"/pulls/{pull.number}/reviews")
        reviews: Reviews = [
            (each, _VERDICTS.get(each["state"])) for each in every if each["state"] != "PENDING"
        ]
        verdicts = standing(reviews)
        approved, against = await self._who(verdicts, "approved"), await self._who(verdicts, "changes")
        # An admin's token may pass a rule by, so the job counts for itself where it can.
        needed = [rule.get("required_approving_review_count", 0) for rule in _settings(rules, "pull_request")]
        met = data["mergeable_state"] in _RULES_ARE_MET and len(approved) >= max(needed, default=0)
        return Look(
            pull=pull,
            base_head=base["commit"]["sha"],
            mergeable=data["mergeable"],
            behind=data["mergeable_state"] == "behind",
            checks=(*checks, *not_begun(required)),
            approved_by=approved,
            changes_asked_by=against,
            reviews_pass=met and not against,
            comments=(*await self._reviews_as_comments(reviews), *await self._lines(pull.number, every)),
        )

    async def _checks(self, commit: str) -> list[Check]:
        return await github_checks.on_commit(self, commit)

    async def _log(self, place: str) -> str:
        return await github_checks.log_at(self, place)

    async def _line_comments(self, number: int) -> list[Comment]:
        return await self._lines(number, [])

    async def _lines(self, number: int, reviews: list[Data]) -> list[Comment]:
        """Without those of a review that the user, whose login we share, is still writing."""
        drafts = {review["id"] for review in reviews if review["state"] == "PENDING"}
        found = await self.every(f"/pulls/{number}/comments")
        return [await self._line(data) for data in found if data["pull_request_review_id"] not in drafts]

    async def _line(self, data: Data) -> Comment:
        line = data.get("line") or data.get("original_line")
        line = -line if line and data.get("side") == "LEFT" else line
        return await self._comment(
            "line", data, thread=str(data.get("in_reply_to_id") or data["id"]), line=line
        )

    async def _reply_in_thread(self, number: int, to: Comment, body: str) -> Comment | None:
        path = f"{self.path}/pulls/{number}/comments/{int(to.thread or 0)}/replies"
        try:
            data = await self.api.write("POST", path, {"body": body})
        except Refused as refusal:
            if refusal.status in (404, 422):  # The thread was deleted, or the user has a review in draft.
                return None
            raise
        return await self._line(data)

    async def _merge(self, number: int, head: str, method: MergeMethod) -> None:
        await self.api.write(
            "PUT", f"{self.path}/pulls/{number}/merge", {"sha": head, "merge_method": method}
        )

    async def _delete_branch(self, quoted: str) -> None:
        await self.api.write("DELETE", f"{self.path}/git/refs/heads/{quoted}")


def _settings(rules: list[Data], kind: str) -> list[Data]:
    return [rule.get("parameters") or {} for rule in rules if rule["type"] == kind]


def _required_checks(base: Data, rules: list[Data]) -> list[str]:
    """By a branch's protection, and by rulesets."""
    protection = (base.get("protection") or {}).get("required_status_checks") or {}
    names = protection.get("contexts", []) if protection.get("enforcement_level") != "off" else []
    lists = (rule.get("required_status_checks", []) for rule in _settings(rules, "required_status_checks"))
    return list(dict.fromkeys([*names, *(check["context"] for checks in lists for check in checks)]))
