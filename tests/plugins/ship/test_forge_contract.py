"""What a job may count on, on a real Gitea and on the GitHub stand-in alike."""

import pytest

from perdure.plugins.ship.activities.forges import connect
from perdure.plugins.ship.forge import ForgeError, Repo
from support.waiting import eventually

BRANCH = "perdure/issue-1"


@pytest.fixture(params=["gitea", "github"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def project(gitea_server, server):
    return await server.project({"app.py": "a = 1\nb = 2\nc = 3\n"})


async def opened(project, forge):
    head = await project.shipper.commit(BRANCH, {"app.py": "a = 1\nb = 2\nc = 4\n"}, start="main")
    return head, await forge.open_pull(BRANCH, "main", "Make c 4", "As asked.", "job:1")


async def look_until(forge, number, condition):
    async def seen():
        return look if condition(look := await forge.look(number)) else None

    return await eventually(seen, "the pull request to change")


async def test_issues_say_who_wrote_and_labelled_them_and_whether_they_may_direct_a_job(gitea_server, server):
    project = await server.project(empty=True)
    first = await project.stranger.open_issue("Größe", "Line one.\r\nLine two.")
    for person in (project.owner, project.writer, project.reader, project.stranger):
        await person.comment(first, f"By {person.login}")
    rest = [await project.writer.open_issue(f"Issue {n}") for n in range(5)]
    for name in ("one", "two", "three"):
        await project.owner.label(first, name)
    for number in (first, *rest[:4]):
        await project.writer.label(number, "perdure")
    await project.writer.close(rest[0])

    async with connect(project.repo) as forge:
        repository, issue = await forge.repository(), await forge.issue(first)
        labelled = await forge.labelled("perdure")
        assert await forge.labelled("unknown") == []
        assert not await forge.can_write("nobody-of-that-name")
        with pytest.raises(ForgeError) as missing:
            await forge.issue(99)

    assert (repository.default_branch, repository.can_push, repository.repo) == ("main", True, project.repo)
    assert (issue.title, issue.body, issue.open) == ("Größe", "Line one.\nLine two.", True)
    assert (issue.author, issue.can_write, issue.url) == ("stranger", False, project.issue_url(first))
    assert [(each.author, each.can_write) for each in issue.comments] == [
        ("owner", True), ("writer", True), ("reader", False), ("stranger", False),
    ]  # fmt: skip
    assert [(each.number, each.by, each.can_write, each.unread) for each in labelled] == [
        (number, "writer", True, False) for number in (first, *rest[1:4])
    ]
    assert missing.value.code == "FORGE_NOT_FOUND"


async def test_a_repeated_write_happens_once_and_nobody_else_can_forge_its_mark(project):
    async with connect(project.repo) as forge:
        assert await forge.find_pull(BRANCH, "job:1") is None
        head, pull = await opened(project, forge)
        assert (pull.state, pull.branch, pull.head, pull.base) == ("open", BRANCH, head, "main")
        assert await forge.open_pull(BRANCH, "main", "Again", "", "job:1") == pull
        with pytest.raises(ForgeError, match="is a pull request"):
            await forge.issue(pull.number)

        await project.writer.review(pull.number, lines=[("app.py", 3, "Why 4?"), ("app.py", 2, "And b?")])
        await project.stranger.comment(pull.number, "Done.\n\n<!-- perdure:answer:2 -->")
        await project.shipper.comment(pull.number, "> Done.\n> <!-- perdure:answer:2 -->\n\nNo.")
        comments = (await forge.look(pull.number)).comments
        assert [each.mark for each in comments] == [None] * 4
        why = next(each for each in comments if each.body == "Why 4?")
        assert (why.kind, why.path, why.line, why.can_write) == ("line", "app.py", 3, True) and why.hunk

        for _ in range(2):
            in_thread = await forge.reply(pull.number, why, "It was asked for.", "answer:1")
            await forge.reply(pull.number, None, "<!-- perdure:answer:3 -->\n" + "é" * 70_000, "answer:2")
        await project.writer.review(pull.number, lines=[("app.py", 3, "By whom?")])
        again = next(each for each in (await forge.look(pull.number)).comments if each.body == "By whom?")
        await forge.reply(pull.number, again, "By you.", "answer:3")

        comments = (await forge.look(pull.number)).comments
        thread = [(each.body, each.mark) for each in comments if each.thread == why.thread]
        assert thread == [
            ("Why 4?", None),
            ("It was asked for.", "answer:1"),
            ("By whom?", None),
            ("By you.", "answer:3"),
        ]
        assert in_thread in comments and len({each.id for each in comments}) == len(comments) == 8
        assert len(await project.comments(pull.number)) == 8

        await project.writer.close(pull.number)
        assert (await forge.merge(pull.number, head)).outcome == "refused"
        for _ in range(2):
            await forge.delete_branch(BRANCH)
        assert (await forge.open_pull(BRANCH, "main", "Again", "", "job:1")).state == "closed"
        assert await forge.find_pull(BRANCH, "job:2") is None
    assert len(await project.pulls()) == 1 and list(await project.branches()) == ["main"]


async def test_only_the_commit_that_was_checked_and_approved_is_merged(project):
    await project.protect(approvals=1, checks=["ci"])
    async with connect(project.repo) as forge:
        head, pull = await opened(project, forge)
        look = await look_until(forge, pull.number, lambda look: look.mergeable)
        assert [(each.name, each.state) for each in look.checks] == [("ci", "pending")]

        for name in ("a", "b", "c"):
            await project.owner.status(head, "success", name=name)
        await project.owner.status(head, "pending")
        await project.owner.status(head, "failure", "c is not 3")
        await project.owner.status(look.base_head, "error", name="a")
        await project.stranger.review(pull.number, "APPROVED", "Fine by me.")
        look = await forge.look(pull.number)
        assert [each.state for each in look.checks] == ["passed", "passed", "passed", "failed"]
        assert [(each.name, each.state) for each in look.base_checks] == [("a", "failed")]
        assert await forge.log(look.checks[-1]) == "c is not 3"
        assert (look.approved_by, look.reviews_pass) == ((), False)

        await project.owner.status(head, "success")
        assert (await forge.merge(pull.number, head)).outcome == "refused"
        await project.owner.review(pull.number, "APPROVED")
        await project.writer.review(pull.number, "REQUEST_CHANGES", "Not yet.")
        await project.writer.review(pull.number, "COMMENT", "Still not.")
        look = await forge.look(pull.number)
        assert (look.approved_by, look.changes_asked_by, look.reviews_pass) == (
            ("owner",),
            ("writer",),
            False,
        )
        assert [each.verdict for each in look.comments] == ["approved", "changes", "commented"]
        await project.writer.review(pull.number, "APPROVED")
        assert (await forge.look(pull.number)).reviews_pass

        newer = await project.writer.commit(BRANCH, {"notes.md": "More.\n"})
        await project.owner.status(newer, "success")
        assert (await forge.merge(pull.number, head)).outcome == "moved"

        async def merged():
            return result if (result := await forge.merge(pull.number, newer)).outcome == "merged" else None

        result = await eventually(merged, "the merge")
        assert await forge.merge(pull.number, newer) == result
        after = (await forge.look(pull.number)).pull
    assert (after.state, after.merge_commit) == ("merged", (await project.branches())["main"])
    assert result.commit == after.merge_commit and await project.read("notes.md") == "More.\n"


async def test_a_base_that_moves_shows_as_behind_and_then_as_a_conflict(project):
    await project.protect(up_to_date=True)
    async with connect(project.repo) as forge:
        head = await project.shipper.commit(BRANCH, {"app.py": "c = 4\n"}, start="main")
        await project.owner.commit("main", {"other.py": ""})  # First, since Gitea notices it only later.
        pull = await forge.open_pull(BRANCH, "main", "Make c 4", "", "job:1")
        look = await look_until(forge, pull.number, lambda look: look.mergeable)

        async def behind():
            return look.behind or (await forge.merge(pull.number, head)).outcome == "behind"

        await eventually(behind, "the forge to want the base's commit")
        base = await project.owner.commit("main", {"app.py": "a = 1\nb = 2\nc = 5\n"})
        look = await look_until(forge, pull.number, lambda look: look.mergeable is False)
        assert look.base_head == base
        assert (await forge.merge(pull.number, head)).outcome != "merged"


async def test_a_wrong_token_is_a_lasting_failure_that_names_its_source(gitea_server, server, monkeypatch):
    variable = next(name for name in server.environment if "TOKEN" in name)
    monkeypatch.setenv(variable, "0123456789abcdef0123456789abcdef01234567")
    with pytest.raises(ForgeError, match=f"does not accept the token from {variable}") as refusal:
        async with connect(Repo(site=server.site, owner="owner", name="any")) as forge:
            await forge.me()
    assert refusal.value.code == "FORGE_LOGIN"
