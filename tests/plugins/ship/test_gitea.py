"""What is particular to Gitea, on a real one."""

from datetime import UTC, datetime

from perdure.plugins.ship.activities.forges import Login, connect
from perdure.plugins.ship.activities.forges.reading import login_of
from perdure.plugins.ship.activities.forges.shared import NO_LOG
from support.waiting import eventually

WORKFLOW = "on: pull_request\njobs:\n  test:\n    runs-on: any\n    steps:\n      - run: pytest\n"


def test_an_imported_comment_is_not_taken_for_that_of_its_importer():
    assert [login_of({"user": {"login": "owner"}, "original_author": by}) for by in ("", "anyone")] == [
        "owner",
        "",
    ]


async def test_a_team_that_only_reads_cannot_direct_a_job(gitea):
    project = await gitea.project(organisation="acme", empty=True)
    call = project.owner.call

    async def team(name, access, *members):
        units = {"repo.code": access, "repo.pulls": access, "repo.issues": "write"}
        made = await call(
            "POST", "/orgs/acme/teams", {"name": name, "units_map": units, "includes_all_repositories": True}
        )
        for member in members:
            await call("PUT", f"/teams/{made['id']}/members/{member}")

    async def writers():
        async with connect(project.repo) as forge:
            return [who for who in ("writer", "reader", "stranger") if await forge.can_write(who)]

    assert await writers() == ["writer"]
    await team("testers", "read", "stranger")
    assert await writers() == []  # It cannot see who is in that team.
    await team("developers", "write", "writer", "shipper")
    assert await writers() == ["writer"]
    await call("PUT", "collaborators/shipper", {"permission": "admin"})
    assert await writers() == ["writer"]


async def test_the_log_of_an_action_is_found_and_a_draft_review_is_left_alone(gitea):
    project = await gitea.project({".gitea/workflows/ci.yml": WORKFLOW})
    await project.shipper.commit("work", {"a.py": "a\n"}, start="main")
    async with connect(project.repo) as forge:
        number = (await forge.open_pull("work", "main", "Work", "", "pull")).number
        await fail_as_a_runner(
            project, ["collected 1 item", "E  assert 1 == 2", "❌  Failure - Main pytest", "Cleaning up"]
        )
        (check,) = (await forge.look(number)).checks
        assert check.state == "failed"
        log = await forge.log(check)
        assert log.endswith("collected 1 item\nE  assert 1 == 2\n❌  Failure - Main pytest")
        await project.owner.call("PATCH", "", {"private": True})
        assert (await forge.log(check)).endswith(NO_LOG)
        async with connect(project.repo, Login(gitea.site, "gitea", gitea.tokens["owner"], "")) as owners:
            assert await owners.log(check) == log

        await project.writer.review(number, lines=[("a.py", 1, "Why?")])
        (why,) = (await forge.look(number)).comments
        # What the server leaves if it dies in the middle of a reply.
        await project.shipper.review(number, "PENDING", "Draft", [("a.py", 1, "So.\n\n<!-- perdure:one -->")])
        assert (await forge.reply(number, why, "So.", "one")).thread == why.thread
        await project.shipper.review(number, "PENDING", "Draft", [("a.py", 1, "The user's own draft")])
        assert (await forge.reply(number, why, "Also.", "two")).kind == "comment"
        assert sorted(each.mark or each.body for each in (await forge.look(number)).comments) == [
            "Why?",
            "one",
            "two",
        ]


async def fail_as_a_runner(project, lines):
    """Takes the job through the protocol of Gitea's runners."""
    gitea, headers = project.gitea, {}

    async def call(method, body):
        url = f"{gitea.direct}/api/actions/runner.v1.RunnerService/{method}"
        return (await gitea.http.post(url, json=body, headers=headers)).raise_for_status().json()

    async def task():
        return (await call("FetchTask", {})).get("task")

    token = (await project.owner.call("POST", "actions/runners/registration-token"))["token"]
    runner = (await call("Register", {"name": "test", "token": token, "labels": ["any"]}))["runner"]
    headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
    id, now = (await eventually(task, "a task"))["id"], datetime.now(UTC).isoformat()
    await call(
        "UpdateLog",
        {"taskId": id, "rows": [{"time": now, "content": line} for line in lines], "noMore": True},
    )
    await call("UpdateTask", {"state": {"id": id, "result": "RESULT_FAILURE", "stoppedAt": now}})
