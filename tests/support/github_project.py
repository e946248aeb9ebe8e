"""One repository of the GitHub stand-in. A method that is named after an operation of the API answers it."""

import hashlib
import itertools
from datetime import UTC, datetime

from perdure.plugins.ship.forge import Repo

ROLES = {"owner": "admin", "shipper": "write", "writer": "write", "reader": "read", "stranger": "read"}
"""Anyone may read a public repository."""
STATES = {"COMMENT": "COMMENTED", "APPROVED": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}
_ids = itertools.count(1000)


def _moment(id):
    return datetime.fromtimestamp(1_800_000_000 + 60 * id, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Failed(Exception):
    """With a status and a message."""


class Project:
    def __init__(self, github, name, files):
        self.github, self.repo = github, Repo(site=github.site, owner="owner", name=name)
        self.owner, self.shipper, self.writer, self.reader, self.stranger = (
            Person(self, who) for who in ROLES
        )
        self.commits, self.heads, self.issues, self.requests = {}, {}, {}, {}
        self.talk, self.reviews, self.lines, self.events, self.statuses = {}, {}, {}, {}, {}
        self.check_runs, self.workflows, self.rules, self.annotations = [], [], [], {}
        self.approvals, self.required, self.strict, self._tested = 0, [], False, set()
        self.add_commit("main", files, [])

    def issue_url(self, number):
        return f"{self.repo.url}/issues/{number}"

    async def protect(self, *, approvals=0, checks=(), up_to_date=False):
        self.approvals, self.required, self.strict = approvals, list(checks), up_to_date

    async def branches(self):
        return dict(self.heads)

    async def pulls(self):
        return [self._pull(number) for number in self.requests]

    async def read(self, path, ref="main"):
        return self.commits[self.heads[ref]][0][path]

    async def comments(self, number):
        return sorted([*self.talk[number], *self.lines[number]], key=lambda comment: comment["id"])

    def add_commit(self, branch, files, parents):
        self.heads[branch] = sha = hashlib.sha1(str(next(_ids)).encode()).hexdigest()
        self.commits[sha] = (files, parents)
        return sha

    def add_issue(self, login, title, body, kind="issues"):
        number = len(self.issues) + 1
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body or None,
            "user": {"login": login},
        }
        self.issues[number] |= {"state": "open", "labels": [], "html_url": f"{self.repo.url}/{kind}/{number}"}
        self.touch(number)
        for table in (self.talk, self.reviews, self.lines, self.events):
            table[number] = []
        return number

    def touch(self, number):
        """Date a change to an issue. Each comes a minute after the last."""
        self.issues[number]["updated_at"] = moment = _moment(next(_ids))
        return moment

    def add_check_run(self, sha, name, conclusion, *, suite=1, app="github-actions", log=None, **output):
        run = {"id": next(_ids), "name": name, "head_sha": sha, "conclusion": conclusion, "output": output}
        run |= {"status": "completed" if conclusion else "in_progress", "check_suite": {"id": suite}}
        self.check_runs.append(run | {"app": {"slug": app}, "html_url": f"{self.repo.url}/runs/{run['id']}"})
        if log is not None:
            self.github.files[f"/logs/{run['id']}"] = log
        return run["id"]

    def add_workflow(self, sha, name, conclusion, *, suite, event="pull_request"):
        run = {"id": next(_ids), "name": name, "head_sha": sha, "conclusion": conclusion, "event": event}
        run |= {"status": "completed" if conclusion else "in_progress", "check_suite_id": suite}
        self.workflows.append(
            run | {"workflow_id": sum(name.encode()), "path": f".github/workflows/{name}.yml"}
        )

    def written(self, login, body, when="created_at", **more):
        id = next(_ids)
        return {
            "id": id,
            "user": {"login": login},
            "body": body,
            when: _moment(id),
            "html_url": f"{self.repo.url}#{id}",
        } | more

    def repos_get(self):
        about = {"id": 1, "name": self.repo.name, "owner": {"login": "owner"}, "default_branch": "main"}
        return about | {
            "permissions": {"admin": False, "push": True, "pull": True},
            "allow_rebase_merge": False,
        }

    def repos_get_collaborator_permission_level(self, login):
        if login not in ROLES:
            raise Failed(404, f"{login} is not a user")
        return {"permission": ROLES[login]}

    def repos_get_branch(self, branch):
        if branch not in self.heads:
            raise Failed(404, "Branch not found")
        checks = {"enforcement_level": "non_admins" if self.required else "off", "contexts": self.required}
        return {
            "name": branch,
            "commit": {"sha": self.heads[branch]},
            "protection": {"required_status_checks": checks},
        }

    def repos_get_branch_rules(self, branch):
        return self.rules

    def repos_get_combined_status_for_ref(self, sha):
        return {"statuses": list(self.statuses.get(sha, {}).values())}

    def git_delete_ref(self, ref):
        if self.heads.pop(ref.removeprefix("heads/"), None) is None:
            raise Failed(422, "Reference does not exist")

    def issues_get(self, number):
        if number not in self.issues:
            raise Failed(404, "Not Found")
        return self.issues[number] | ({"pull_request": {"url": "pull"}} if number in self.requests else {})

    def issues_list_for_repo(self, state, labels, direction):
        found = (self.issues_get(number) for number, issue in self.issues.items() if issue["state"] == state)
        return [
            issue for issue in found if labels.lower() in [label["name"].lower() for label in issue["labels"]]
        ]

    def issues_list_events(self, number):
        return self.events[number]

    def issues_list_comments(self, number):
        return self.talk[number]

    def issues_create_comment(self, number, body):
        if len(body) > 65_536:
            raise Failed(422, "Body is too long (maximum is 65536 characters)")
        self.talk[number].append(comment := self.written("shipper", body))
        return comment

    def pulls_create(self, head, base, title, body):
        if head not in self.heads or any(
            pull["state"] == "open" for pull in self.pulls_list("all", f"owner:{head}")
        ):
            raise Failed(422, "Validation Failed")
        number = self.add_issue("shipper", title, body, "pull")
        self.requests[number] = {"branch": head, "base": base, "sha": self.heads[head], "merge": None}
        return self._pull(number)

    def pulls_list(self, state, head):
        return [
            self._pull(n) for n, each in reversed(self.requests.items()) if f"owner:{each['branch']}" == head
        ]

    def pulls_get(self, number):
        """The first request after a push only starts the test of the merge."""
        pull = self._pull(number) | {"merged": self.requests[number]["merge"] is not None}
        pair = (pull["head"]["sha"], self.heads[pull["base"]["ref"]])
        if pull["state"] != "open" or pair not in self._tested:
            self._tested.add(pair)
            return pull | {"mergeable": None, "mergeable_state": "unknown"}
        state = self._merge_state(number)
        return pull | {"mergeable": state != "dirty", "mergeable_state": state}

    def pulls_list_reviews(self, number):
        return self.reviews[number]

    def pulls_list_review_comments(self, number):
        return self.lines[number]

    def pulls_create_reply_for_review_comment(self, number, to, body):
        first = next(
            (each for each in self.lines[number] if each["id"] == to and "in_reply_to_id" not in each), None
        )
        if first is None:
            raise Failed(404, "Not Found")
        return self.add_review("shipper", number, "COMMENT", "", [(first["path"], first["line"], body)])

    def pulls_merge(self, number, sha, merge_method):
        request, state = self.requests[number], self._merge_state(number)
        if sha != self._pull(number)["head"]["sha"]:
            raise Failed(409, "Head branch was modified. Review and try the merge again.")
        if state in ("dirty", "blocked", "behind") or self.issues[number]["state"] != "open":
            raise Failed(405, "Pull Request is not mergeable")
        base = self.heads[request["base"]]
        request["merge"] = self.add_commit(request["base"], self._merged(sha, base), [base])
        self.issues[number]["state"] = "closed"
        return {"sha": request["merge"], "merged": True}

    def checks_list_for_ref(self, sha, filter):
        return {"check_runs": [run for run in self.check_runs if run["head_sha"] == sha]}

    def checks_get(self, id):
        return next(run for run in self.check_runs if run["id"] == id)

    def checks_list_annotations(self, id):
        return self.annotations.get(id, [])

    def actions_list_workflow_runs_for_repo(self, head_sha):
        return {"workflow_runs": [run for run in self.workflows if run["head_sha"] == head_sha]}

    def actions_download_job_logs_for_workflow_run(self, id):
        return f"{self.github.storage.url}/logs/{id}"

    def add_review(self, login, number, verdict, text, lines):
        review = self.written(login, text, "submitted_at", state=STATES[verdict])
        self.reviews[number].append(review)
        for path, line, body in lines:
            place = {"path": path, "line": line, "side": "RIGHT", "diff_hunk": "@@ -1 +1 @@\n+x"}
            first = [
                each["id"] for each in self.lines[number] if (each["path"], each["line"]) == (path, line)
            ]
            place |= {"in_reply_to_id": first[0]} if first else {}
            self.lines[number].append(self.written(login, body, pull_request_review_id=review["id"], **place))
        return self.lines[number][-1] if lines else None

    def _pull(self, number):
        request, issue = self.requests[number], self.issues[number]
        if issue["state"] == "open":
            request["sha"] = self.heads.get(request["branch"], request["sha"])
        return issue | {
            "head": {"ref": request["branch"], "sha": request["sha"], "repo": {"id": 1}},
            "base": {"ref": request["base"], "repo": {"id": 1}},
            "merged_at": request["merge"] and "2027-01-15T08:00:00Z",
            "merge_commit_sha": request["merge"] or "0" * 40,  # Until then, that of the test.
        }

    def _ancestors(self, sha):
        return [sha, *(each for parent in self.commits[sha][1] for each in self._ancestors(parent))]

    def _merged(self, head, base):
        """None if both have changed a file."""
        common = next(sha for sha in self._ancestors(head) if sha in self._ancestors(base))
        old, ours, theirs = (self.commits[sha][0] for sha in (common, head, base))
        changed = {path: text for path, text in ours.items() if old.get(path) != text}
        clash = any(theirs.get(path) not in (old.get(path), text) for path, text in changed.items())
        return None if clash else theirs | changed

    def _merge_state(self, number):
        pull = self._pull(number)
        head, base = pull["head"]["sha"], self.heads[pull["base"]["ref"]]
        passed = {name: each["state"] == "success" for name, each in self.statuses.get(head, {}).items()}
        counted = (each for each in self.reviews[number] if ROLES[each["user"]["login"]] != "read")
        verdicts = {each["user"]["login"]: each["state"] for each in counted if each["state"] != "COMMENTED"}
        if self._merged(head, base) is None:
            return "dirty"
        if self.strict and base not in self._ancestors(head):
            return "behind"
        if [*verdicts.values()].count("APPROVED") < self.approvals or not all(map(passed.get, self.required)):
            return "blocked"
        return "clean" if all(passed.values()) else "unstable"


class Person:
    def __init__(self, project, login):
        self.project, self.login = project, login

    async def open_issue(self, title, body=""):
        return self.project.add_issue(self.login, title, body)

    async def label(self, number, name):
        self.project.issues[number]["labels"].append({"name": name})
        event = {"event": "labeled", "actor": {"login": self.login}, "label": {"name": name}}
        self.project.events[number].append(event | {"created_at": self.project.touch(number)})

    async def close(self, number):
        self.project.issues[number]["state"] = "closed"

    async def comment(self, number, text):
        self.project.talk[number].append(comment := self.project.written(self.login, text))
        self.project.issues[number]["updated_at"] = comment["created_at"]

    async def review(self, number, verdict="COMMENT", text="", lines=()):
        self.project.add_review(self.login, number, verdict, text, lines)

    async def status(self, sha, state, description="", name="ci"):
        status = {"id": next(_ids), "context": name, "state": state, "description": description or None}
        self.project.statuses.setdefault(sha, {})[name] = status

    async def commit(self, branch, files, message="Change", *, start=None):
        parent = self.project.heads[start or branch]
        return self.project.add_commit(branch, self.project.commits[parent][0] | files, [parent])
