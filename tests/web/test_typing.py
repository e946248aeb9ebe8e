"""Nothing typed on the page is lost, and no key or button does more than it says."""

import io
import re
import stat
from functools import partial

import pytest
from PIL import Image
from playwright.async_api import expect

from perdure.client.drafts import Drafts, folder_of
from perdure.client.web import inbox
from perdure.core.errors import PerdureError
from perdure.core.wire import MAX_PENDING_MESSAGES, Prompt
from perdure.testing import Gate, call, error, hold
from support.browser import WebProcess
from support.stored_log import StoredLog
from support.waiting import eventually
from support.world import unique

from .test_chat import button, said, type_in

NARROW = {"width": 600, "height": 800}
ONE_PAGE_LIVES = (
    "navigator.locks.query().then(({held}) => held.filter(l => /^page-/.test(l.name)).length < 2)"
)


def box(page):
    return page.get_by_label("Message", exact=True)


async def attach(page):
    Image.new("RGB", (7, 5), "red").save(data := io.BytesIO(), "PNG")
    file = {"name": "red.png", "mimeType": "image/png", "buffer": data.getvalue()}
    await page.locator("input[type=file]").set_input_files(file)
    await shows_the_image(page)


async def shows_the_image(page):
    await expect(page.get_by_alt_text("red.png", exact=True)).to_have_js_property("naturalWidth", 7)


async def kept(world, id, *texts):
    def check():
        contents = "".join(draft.content for draft in Drafts(world.store).of(id))
        return all(text in contents for text in texts) and contents

    return await eventually(check, f"the server to have {texts}")


async def lose_the_reply(page, verb, meanwhile=None):
    async def cut(route):
        await route.fetch()
        if meanwhile:
            await meanwhile()
        await route.abort()

    await page.route(f"**/api/sessions/*/{verb}", cut, times=1)


async def test_queue_edits_count_a_stop_pauses_and_closing_asks(tab, world, model):
    model.add(hold(Gate(), "Working"), "Did A.", hold(Gate(), "At B"))
    session = await world.start("Begin.", using=[])
    page = await tab(session.id)
    await expect(said(page)).to_have_text(["Begin.", "Working"])
    for text in "ABC":
        await type_in(page, text, "Alt+Enter")
    queued = page.get_by_label("Queued messages").get_by_role("listitem")
    editor = page.get_by_label("Queued message", exact=True)
    await expect(queued).to_have_count(3)
    await button(queued.nth(0), "Edit").click()
    await editor.fill("New A")
    await button(queued.nth(1), "Edit").click()
    await expect(queued.nth(0).locator(".gist")).to_have_text("New A")
    await expect(editor).to_have_value("B")
    await editor.fill("New B")
    await page.reload()
    await expect(editor).to_have_value("New B")

    await page.set_viewport_size(NARROW)
    cancels = []
    page.on("request", lambda request: request.url.endswith("/cancel") and cancels.append(request))
    await box(page).focus()
    await page.keyboard.press("Escape")
    await expect(page.locator(".details")).to_have_count(0)
    await button(page, "Sessions").click()
    await expect(page.locator(".sidebar.open")).to_be_visible()
    await box(page).focus()
    await page.keyboard.press("Escape")
    await expect(page.locator(".sidebar.open")).to_have_count(0)
    await page.keyboard.press("Escape")
    await expect(queued.locator(".badge")).to_have_text(["Paused", "Paused"])
    assert len(cancels) == 1

    await button(page, "Send now").click()
    await expect(said(page).last).to_have_text("At B")
    assert model.requests[-1].texts("user") == ["Begin.", "New A", "New B"]

    await button(page, "Details").click()
    await button(page.locator(".details"), "Close").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text("1 queued message will be discarded")
    await button(dialog, "Keep it open").click()
    assert [one.text for one in (await session.status()).inbox] == ["C"]
    await button(page.locator(".details"), "Close").click()
    await button(dialog, "Close the session").click()
    await expect(page.get_by_label("Discarded messages")).to_contain_text("C")


async def test_an_edit_that_comes_after_the_agent_took_the_message_is_refused(world, model, monkeypatch):
    monkeypatch.setattr(inbox, "_VERDICT_SECONDS", 90)
    model.add("Read.")
    session = await world.run({"id": "m-1", "text": "Old"}, using=[])
    with pytest.raises(PerdureError, match="no longer in the queue"):
        await inbox.rewrite(world.client, session.id, "m-1", Prompt(text="New"), None)


async def test_a_message_for_a_full_inbox_stays_in_the_box(tab, world):
    await StoredLog(world.store, id := unique("full"), phase="closed", queued=MAX_PENDING_MESSAGES).say("Go.")
    page = await tab(id)
    await type_in(page, "One more")
    await expect(page.get_by_role("alert")).to_contain_text("inbox is full")
    await expect(box(page)).to_have_value("One more")
    await world.store.remove(id)


async def test_failures_give_the_text_back_and_a_lost_reply_doubles_nothing(tab, world, model):
    model.add(error(401, "Bad key"), "Better.", "A path.", "A folder.", "Once.")
    session = await world.run("Begin.", using=["switch"])
    page = await tab(session.id)
    await button(page, "Retry").click()
    await expect(said(page).last).to_have_text("Better.")

    for text, complaint in (("/modle x", "There is no /modle"), ("/effort a b", "/effort failed")):
        await type_in(page, text)
        await expect(page.get_by_role("alert")).to_contain_text(complaint)
        await expect(box(page)).to_have_value(text)
    await page.get_by_title("Change the model").click()
    await page.get_by_role("combobox", name="Model").fill("org/other")
    await button(page, "Apply from the next step").click()
    await expect(page.get_by_title("Change the model")).to_contain_text("org/other")
    for text, reply in (("/etc/hosts is odd", "A path."), ("/usr is full", "A folder.")):
        await type_in(page, text)
        await expect(said(page).last).to_have_text(reply)
    assert model.requests[-1]["model"] == "org/other"

    await lose_the_reply(page, "command")
    await type_in(page, "/effort low")
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    await page.reload()
    await expect(box(page)).to_have_value("/effort low")
    async with page.expect_response("**/command") as repeated:
        await box(page).press("Enter")
    assert (await (await repeated.value).json())["kind"] == "success"
    assert [event.body.args for event in await session.events("command/run")] == ["a b", "low"]

    await session.rest()
    await expect(button(page, "Send")).to_be_visible()
    await lose_the_reply(page, "followup", lambda: box(page).fill("Typed since."))
    await attach(page)
    await type_in(page, "Say it once.")
    await expect(said(page).last).to_have_text("Once.")
    await expect(page.get_by_label("Not sent")).to_contain_text("Say it once.")
    async with page.expect_response("**/followup"):
        await button(page, "Send again").click()
    await expect(box(page)).to_have_value("Typed since.")
    await session.rest()
    wanted = ["Begin.", "Continue.", "/etc/hosts is odd", "/usr is full", "Say it once."]
    assert [event.body.text for event in await session.events("user/message")] == wanted

    await button(page.locator(".details"), "Fork").click()
    await expect(fork := button(page.get_by_role("dialog"), "Fork")).to_be_enabled()
    await lose_the_reply(page, "fork")
    await fork.click()
    await expect(page.get_by_role("dialog")).to_contain_text("does not answer")
    await page.reload()
    await fork.click()
    await expect(page.get_by_text("Forked here.")).to_be_visible()
    [forked] = [one for one in await world.store.sessions() if one.header.parent_session == session.id]
    world.session(forked.header.id)


async def test_drafts_outlast_tabs_the_browser_and_the_port_and_go_with_the_session(
    tab, browser, world, model, tmp_path
):
    asked = [{"id": "n", "question": "Its name?"}, {"id": "p", "question": "The password?"}]
    model.add(call("ask_user_question", questions=asked), "Noted.")
    session = await world.start("Begin.", using=["questions"])
    first = await tab(session.id)
    answers = first.get_by_label("Your own answer")
    await answers.nth(0).fill("Ada")
    await answers.nth(1).fill("hunter2")
    await box(first).fill("In the first tab")
    await attach(first)
    await first.get_by_role("link", name="Trajectory", exact=True).click()
    await first.get_by_role("link", name="Chat", exact=True).click()
    await shows_the_image(first)
    await expect(answers.nth(1)).to_have_value("hunter2")
    await kept(world, session.id, "In the first tab", "red.png")

    second = await tab(session.id)
    await expect(second.get_by_label("Not sent")).to_contain_text("In the first tab")
    await expect(box(second)).to_have_value("")
    await second.route("**/api/drafts", lambda route: route.abort())
    await box(second).fill("In the second tab")
    await second.close()
    await eventually(partial(first.evaluate, ONE_PAGE_LIVES), "the browser to end the second tab")
    await first.reload()
    await expect(box(first)).to_have_value("In the first tab")
    await expect(answers.nth(0)).to_have_value("Ada")
    await button(first, "Bring it here").click()
    await expect(box(first)).to_have_value(both := "In the second tab\n\nIn the first tab")
    await first.evaluate("location.hash = '#/'")
    await first.get_by_role("combobox", name="Model").fill("half/chosen")
    await first.get_by_text("More options").click()
    await first.get_by_label("Endpoint", exact=True).fill("http://me:hunter2@127.0.0.1/v1")
    await type_in(first, "/plan a new task")
    await expect(first.get_by_role("alert")).to_contain_text("once the session has begun")
    assert "hunter2" not in await first.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert "hunter2" not in await kept(world, "", '"message":{"text":"/plan a new task"', "half/chosen")
    assert "hunter2" not in await kept(world, session.id, "second tab\\n\\nIn the first")
    await eventually(lambda: list(folder_of(session.id).glob("*.image")), "the image to be kept")
    await first.close()
    folder = folder_of(session.id)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.glob("[!.]*"))} == {0o700, 0o600}

    async with WebProcess(world.env, tmp_path / "web.log") as web, await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(web.url(session.id))
        await expect(box(page)).to_have_value(both)
        await shows_the_image(page)
        await expect(page.get_by_label("Your own answer").nth(0)).to_have_value("Ada")
        question = (await session.status()).questions[0]
        await world.client.answer(session.id, question.id, values={"n": "Bo", "p": "none"})
        await expect(box(page)).to_have_value(f"Ada\n\n{both}")
        await kept(world, session.id, "Ada\\n\\nIn the second")
        await world.client.delete(session.id)
        assert not folder.exists()


async def test_an_old_link_locks_no_tab_and_a_locked_tab_shows_no_title(tab, web, world, model):
    model.add("Hello.")
    session = await world.run("Private plans", using=[])
    page = await tab(session.id)
    await box(page).fill("Still here")
    await expect(page).to_have_title(title := re.compile("Private plans"))
    old = await page.context.new_page()
    await old.goto(web.url(session.id).replace(web.token, "old"))
    await expect(said(old)).to_have_text(["Private plans", "Hello."])
    assert await page.evaluate("localStorage.token") == web.token

    await page.evaluate("localStorage.token = 'that of an earlier start'")
    await expect(page.get_by_text("This page needs its token")).to_be_visible()
    await expect(page).to_have_title("Perdure")
    await old.goto(web.url(session.id))
    await expect(box(page)).to_have_value("Still here")
    await expect(page).to_have_title(title)


async def test_changes_show_while_a_later_comparison_is_still_under_way(tab, world, model):
    model.add(call("write", file_path="a.txt", content="one\n"), "Wrote it.")
    session = await world.run(using=["local", "checkpoints", "files"])
    page, held = await tab(session.id), []
    await page.route("**/changes", lambda route: held.append(route))
    await page.get_by_role("link", name="Changes", exact=True).click()
    await eventually(lambda: held, "the first comparison")
    await button(page, "Compare again").click()
    await eventually(lambda: held[1:], "the second comparison")
    await held[0].continue_()
    await expect(page.locator(".changes")).to_contain_text("a.txt")

    await page.get_by_label("Comment on a.txt:1", exact=True).dispatch_event("click")
    await page.get_by_label("Your comment on a.txt:1").first.fill("Make it two")
    await kept(world, session.id, "Make it two")
    await page.close()
    await expect((await tab(session.id, "changes")).get_by_text("1 comment, not sent yet")).to_be_visible()
