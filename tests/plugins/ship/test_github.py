"""What is particular to GitHub, on the stand-in."""

import time
from email.utils import formatdate

import pytest

from perdure.plugins.ship.activities.forges import api, connect
from perdure.plugins.ship.activities.forges.github import api_root
from perdure.plugins.ship.activities.forges.logs import failing_part
from perdure.plugins.ship.activities.forges.shared import NO_LOG
from perdure.plugins.ship.forge import ForgeError, ForgeUnavailable, RateLimited
from support.github import TOKEN
from support.github_description import HOSTED, Mismatch, description


@pytest.fixture
async def project(github):
    project = await github.project()
    project.head = await project.shipper.commit("work", {"a.py": "a"}, start="main")
    project.pulls_create("work", "main", "Work", "")
    return project


@pytest.fixture
async def forge(project):
    async with connect(project.repo) as forge:
        yield forge


def test_each_edition_has_its_api_at_its_own_place():
    sites = ("https://github.com", "https://acme.ghe.com", "https://git.acme.example")
    assert [*map(api_root, sites)] == [
        "https://api.github.com", "https://api.acme.ghe.com", "https://git.acme.example/api/v3",
    ]  # fmt: skip


def test_the_description_refuses_what_github_does_not_have(github):
    hosted, merge = description(HOSTED), "/repos/o/r/pulls/1/merge"
    operation, _ = hosted.check_request("PUT", merge, {}, {"sha": "abc"})
    for wrong in [
        lambda: hosted.check_request("POST", merge, {}, {}),
        lambda: hosted.check_request("PUT", merge, {"force": "1"}, None),
        lambda: hosted.check_request("PUT", merge, {}, {"head_commit_id": "abc"}),
        lambda: hosted.check_request("PUT", merge, {}, {"merge_method": "octopus"}),
        lambda: hosted.reply(operation, 201, {}),
        lambda: hosted.reply(operation, 200, {"merged": "yes"}),
        lambda: hosted.reply(operation, 200, {"invented": 1}),
    ]:
        with pytest.raises(Mismatch):
            wrong()


async def test_a_look_with_no_news_uses_none_of_the_rate_limit_and_a_full_page_hides_nothing(
    github, project, forge
):
    for number in range(100):
        await project.writer.comment(1, str(number))
    await forge.look(1)
    first = await forge.look(1)
    github.requests.clear()
    async with connect(project.repo) as later:
        assert await later.look(1) == first
    assert {status for *_, status in github.requests} == {304}

    await project.writer.comment(1, "100")
    assert [each.body for each in (await forge.look(1)).comments] == [*map(str, range(101))]
    api.memory_of(github.site, TOKEN).replies.clear()
    assert len((await forge.look(1)).comments) == 101


async def test_mergeability_is_unknown_at_first_and_a_ruleset_binds_an_admin_too(project, forge):
    assert [(await forge.look(1)).mergeable for _ in range(2)] == [None, True]
    assert (await forge.look(1)).reviews_pass
    checks = {"required_status_checks": [{"context": "lint"}]}
    project.rules += [
        {"type": "pull_request", "parameters": {"required_approving_review_count": 1}},
        {"type": "required_status_checks", "parameters": checks},
    ]
    look = await forge.look(1)
    assert not look.reviews_pass and [(each.name, each.state) for each in look.checks] == [
        ("lint", "pending")
    ]


async def test_both_kinds_of_check_count_and_a_replaced_run_does_not(project, forge):
    head = project.head
    await project.owner.status(head, "error", name="jenkins")
    for suite, name, event, conclusion in [
        (1, "title", "pull_request", "failure"),
        (2, "title", "pull_request", "success"),
        (3, "test", "pull_request", "failure"),
        (4, "test", "push", "success"),
        (5, "docs", "push", "cancelled"),
        (6, "docs", "pull_request", "skipped"),
    ]:
        project.add_workflow(head, name, conclusion, suite=suite, event=event)
        project.add_check_run(head, name, conclusion, suite=suite)
    project.add_workflow(head, "release", None, suite=7)
    project.add_check_run(head, "build", "success", suite=7)
    project.add_workflow(head, "broken", "startup_failure", suite=8)
    project.add_check_run(head, "scan", "timed_out", suite=9, app="scanner")
    project.add_check_run(head, "cla", "action_required", suite=10, app="cla")
    assert {each.name: each.state for each in (await forge.look(1)).checks} == {
        "jenkins": "failed", "title": "passed", "test": "failed", "docs": "passed", "build": "passed",
        "release": "pending", "broken": "failed", "scan": "failed", "cla": "pending",
    }  # fmt: skip


async def test_a_log_comes_from_another_origin_without_the_token_and_ends_at_the_failure(
    github, project, forge
):
    lines = [
        *(f"test {n} passed" for n in range(100_000)),
        "\x1b[31mFAILED\x1b[0m größe",
        "##[error]Exit code 1.",
    ]
    log = "\ufeff" + "".join(
        f"2027-01-15T08:00:00.1234567Z {line}\r\n" for line in [*lines, "Post job cleanup."]
    )
    project.add_check_run(project.head, "a", "failure", log=log.encode())
    project.add_check_run(project.head, "b", "failure", title="Failed")
    other = project.add_check_run(
        project.head, "c", "failure", app="linter", summary="One problem", text="Rules"
    )
    project.annotations[other] = [
        {"path": "a.py", "start_line": 7, "message": "too long", "annotation_level": "failure"}
    ]

    text, expired, linted = [await forge.log(check, 2000) for check in (await forge.look(1)).checks]
    assert (
        text.endswith("test 99999 passed\nFAILED größe\n##[error]Exit code 1.") and len(text.encode()) <= 2000
    )
    assert (expired, linted) == (f"Failed\n\n{NO_LOG}", "One problem\n\nRules\na.py:7: too long")
    assert len(github.downloads) == 2 and TOKEN not in str(github.downloads)


def test_a_long_line_of_a_log_is_never_cut_inside_a_word_that_may_be_a_secret():
    assert failing_part("key " * 20 + "s3cr3t" * 10, 400) == "key " * 20 + "[…]"


async def test_a_redirect_is_followed_only_where_the_token_belongs(github, project, forge):
    github.faults.append((301, {"Location": f"/api/v3/repos/owner/{project.repo.name}"}, "Moved Permanently"))
    assert (await forge.repository()).merge_methods == ("squash", "merge")
    github.faults.append((301, {"Location": github.storage.url}, "Moved Permanently"))
    with pytest.raises(ForgeError, match="where its token is not sent"):
        await forge.repository()
    assert github.downloads == []


async def test_a_rate_limit_silences_every_job_of_the_login_for_as_long_as_github_asks(
    github, project, forge
):
    memory, secondary = api.memory_of(github.site, TOKEN), "You have exceeded a secondary rate limit."
    used_up = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": int(time.time()) + 2000}
    waits = []
    for fault in [
        (403, {}, secondary),
        (429, {}, secondary),
        (403, {"Retry-After": 30}, secondary),
        (403, used_up, ""),
    ]:
        github.faults.append(fault)
        with pytest.raises(RateLimited) as limited:
            await forge.repository()
        waits.append(limited.value.seconds)
        async with connect(project.repo) as other:
            with pytest.raises(RateLimited):
                await other.issue(1)
        memory.quiet_until = 0
    assert waits[:3] == [60, 120, 30] and 1500 < waits[3] <= 2001 and len(github.requests) == 4


def test_a_reset_is_measured_by_the_clock_of_the_forge():
    headers = {
        "date": formatdate(1000, usegmt=True),
        "x-ratelimit-remaining": "0",
        "x-ratelimit-reset": "1300",
    }
    assert api._wait_asked(api.httpx.Headers(headers)) == 301


async def test_a_failure_is_passing_or_lasting_and_never_shows_the_token(github, forge, monkeypatch):
    for status, kind, code in [
        (503, ForgeUnavailable, "FORGE_UNAVAILABLE"),
        (403, ForgeError, "FORGE_FORBIDDEN"),
    ]:
        github.faults.append((status, {}, f"Not with {TOKEN}"))
        with pytest.raises(kind, match=r"Not with \[token\]") as failure:
            await forge.repository()
        assert failure.value.code == code
    monkeypatch.setattr(api, "MAX_REPLY_BYTES", 100)
    with pytest.raises(ForgeError, match="a reply of over"):
        await forge.repository()


async def test_a_write_whose_reply_was_lost_is_not_repeated(github, project, forge):
    head = await project.shipper.commit("more", {"b.py": "b"}, start="main")
    await project.writer.review(1, lines=[("a.py", 1, "Why?")])
    (why,) = (await forge.look(1)).comments
    for write in [
        lambda: forge.open_pull("more", "main", "More", "", "pull"),
        lambda: forge.reply(1, why, "Because.", "answer"),
        lambda: forge.reply(1, None, "Done.", "report"),
        lambda: forge.merge(2, head),
    ]:
        github.lose_reply = True
        with pytest.raises(ForgeUnavailable):
            await write()
        await write()
    assert len([method for method, *_ in github.requests if method != "GET"]) == 4

    project.lines[1].clear()
    assert (await forge.reply(1, why, "Gone.", "late")).body == f"In reply to {why.url}:\n\nGone."


async def test_a_label_counts_only_if_the_last_to_give_it_has_write_access(project, forge):
    number = await project.stranger.open_issue("Please")
    await project.writer.label(1, "perdure")
    await project.writer.label(number, "Perdure")
    await project.reader.label(number, "Perdure")  # As the triage role or an issue's template can.
    assert [(each.number, each.by, each.can_write) for each in await forge.labelled("perdure")] == [
        (number, "reader", False)
    ]


async def test_a_stranger_s_issue_that_changed_after_its_label_waits_until_a_writer_has_seen_it(
    project, forge
):
    async def unread():
        return [each.number for each in await forge.labelled("perdure") if each.unread]

    theirs, ours = await project.stranger.open_issue("Please"), await project.writer.open_issue("Ours")
    for number in (theirs, ours):
        await project.writer.label(number, "perdure")
    assert await unread() == []
    for see in (project.writer.comment, project.owner.label):
        for number in (theirs, ours):
            project.touch(number)  # As an edit does.
        await project.stranger.comment(theirs, "Nothing has changed.")
        await project.reader.label(theirs, "triaged")
        assert await unread() == [theirs]
        await see(theirs, "fine")
        assert await unread() == []
