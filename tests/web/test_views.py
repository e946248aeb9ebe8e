import re

from PIL import Image
from playwright.async_api import expect

from perdure.testing import call, calls, error, say
from support.stored_log import StoredLog
from support.world import unique


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def test_questions_plans_and_commands_are_handled_in_place(tab, world, model):
    options = [{"label": "SQLite"}, {"label": "PostgreSQL"}]
    questions = [
        {"id": "db", "question": "Which stores?", "options": options, "multi_select": True},
        {"id": "name", "question": "What name?"},
    ]
    model.add(
        call("ask_user_question", questions=questions), call("exit_plan_mode", plan="# Plan A\n\nDo it.")
    )
    model.add(call("exit_plan_mode", plan="# Plan B\n\nTest it."))
    model.add(call("todo_write", todos=[{"content": "Test it", "status": "in_progress"}]), "Under way.")
    session = await world.start(using=["local", "questions", "plan", "todo"])
    page = await tab(session.id)
    await page.get_by_label("Message", exact=True).fill("/pl")
    await page.keyboard.press("Enter")
    await page.keyboard.type("Add a store.")
    await page.keyboard.press("Enter")

    await expect(page.locator(".needs-you [aria-current]")).to_contain_text("2 questions")
    await expect(page.locator(".composer .badge")).to_have_text("Plan mode")
    await page.get_by_label(re.compile("^SQLite")).check()
    await page.get_by_label(re.compile("^PostgreSQL")).check()
    await page.get_by_label("What name?").get_by_role("textbox").fill("depot")
    await button(page, "Answer").click()
    await expect(page.get_by_role("heading", name="Plan A")).to_be_visible()
    assert all(word in model.requests[1].texts("tool")[-1] for word in ("SQLite", "PostgreSQL", "depot"))
    await page.get_by_label("Your reply").fill("Add tests.")
    await button(page, "Reject").click()
    await expect(page.get_by_role("heading", name="Plan B")).to_be_visible()
    assert "Add tests." in model.requests[2].texts("tool")[-1]
    await button(page, "Approve").click()
    await expect(page.get_by_label("Todos", exact=True)).to_contain_text("Test it")
    await expect(page.locator(".composer .badge")).to_have_count(0)

    await page.get_by_title("Change the model").click()
    await page.get_by_label("Effort", exact=True).fill("high")
    await button(page, "Apply from the next step").click()
    await session.when(lambda status: (status.effort, status.model) == ("high", "scripted"))


async def test_a_person_approves_a_call_reviews_the_changes_and_undoes_one(tab, world, model):
    (world.cwd / "café.txt").write_text("old\n")
    script = "echo new > café.txt; echo made > 'a b.py' # \u202ehidden"
    model.add(call("bash", command=script, sandbox_permissions="workspace-write", justification="To write."))
    model.add("Written.")
    session = await world.start("Write.", permission="read-only")
    page, other = await tab(session.id), await tab(session.id)
    await expect(other.get_by_label("Approval needed")).to_contain_text("# \\u{202e}hidden")
    await button(page, "Allow once").click()
    await expect(other.get_by_text("Allowed once")).to_be_visible()
    await expect(other.get_by_label("Approval needed")).to_have_count(0)
    await session.rest()

    await page.get_by_role("link", name="Changes", exact=True).click()
    await expect(page.locator(".file .subject")).to_have_text(["a b.py", "café.txt"])
    await expect(page.locator(".line:not(.hunk) code")).to_have_text(["made", "old", "new"])
    await button(page, "Undo café.txt").click()
    await expect(page.locator(".file .subject")).to_have_text(["a b.py"])
    assert (world.cwd / "café.txt").read_text() == "old\n"
    await button(page, "Redo").click()
    await expect(page.locator(".file")).to_have_count(2)
    assert "--blob" not in await other.get_by_label("Conversation", exact=True).inner_text()


async def test_the_trajectory_shows_overlap_tokens_retries_and_each_request(tab, world, model):
    usage = {"prompt_tokens": 2000, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 1500}}
    model.add(
        error(503), calls(call("glob", pattern="*.a"), call("glob", pattern="*.b")), say("None.", usage=usage)
    )
    session = await world.run("Find them.", using=["retry", "local", "search"])
    page = await tab(session.id, "trajectory")
    rows = page.locator("button.span")
    labels = ["Model (failed)", re.compile("^Retry 1 in "), "Model", "glob *.a", "glob *.b", "Model"]
    await expect(rows.locator(".gist")).to_have_text(labels)
    await expect(rows.last.locator(".tokens")).to_have_text(["2k", "75%", "7"])
    one, other = [await bar.bounding_box() for bar in await rows.locator(".bar.call").all()]
    assert other["x"] < one["x"] + one["width"]
    link = page.get_by_role("link", name="Temporal UI")
    await expect(link).to_have_attribute(
        "href", f"http://127.0.0.1/temporal/namespaces/default/workflows/{session.id}"
    )
    await rows.last.click()
    roles = page.get_by_role("dialog").locator(".fold-head b")
    await expect(roles).to_contain_text(["settings", "tools", "user", "assistant", "tool", "tool"])


async def test_a_long_session_opens_at_its_end_scrolls_back_and_is_searched(tab, world):
    log = StoredLog(world.store, unique("long"))
    needle = unique("needle")
    await log.say(*(needle if number == 500 else f"message {number}" for number in range(2000)))
    page = await tab(log.id)
    await expect(page.locator(".bubble", has_text="message 1999")).to_be_in_viewport()
    assert await page.locator(".row").count() == 300

    await page.get_by_label("Conversation", exact=True).evaluate("box => box.scrollTo(0, 0)")
    await expect(page.locator(".row")).to_have_count(600)
    await expect(page.get_by_text("message 1700", exact=True)).to_be_in_viewport()

    await page.keyboard.press("Control+k")
    await expect(page.get_by_label("Search", exact=True)).to_be_focused()
    await page.keyboard.insert_text(needle)
    await page.locator(".hit", has_text=needle).click()
    await expect(page.locator(".bubble", has_text=needle)).to_be_in_viewport()
    await log.say("the newest")
    await button(page, "Jump to the end").click()
    await expect(page.locator(".bubble", has_text="the newest")).to_be_in_viewport()
    await world.store.remove(log.id)


async def test_images_programs_jobs_and_subagents_show_and_a_session_can_be_deleted(tab, world, model):
    Image.new("RGB", (12, 8)).save(picture := world.cwd / "dot.png")
    program = "await bash('sleep 600', run_in_background=True)\nreturn await glob('*.png')"
    delegate = call("subagent", prompt="Look.", description="Lookout", run_in_background=False)
    model.add(delegate, "Nothing.", "Delegated.")
    parent = await world.run()
    model.add(call("run_code", code=program), "Started.")
    session = await world.start(preset="code")
    page = await tab(parent.id)
    await page.get_by_label("Subagents", exact=True).get_by_role("link", name="Lookout").click()
    await expect(page.locator(".assistant .markdown")).to_have_text("Nothing.")

    await page.locator(f".sidebar a[href$='{session.id}']").click()
    await expect(page.get_by_text("Nothing has been said yet.")).to_be_visible()
    await page.locator("input[type=file]").set_input_files(picture)
    await button(page, "Send").click()
    await expect(page.locator(".bubble img")).to_have_js_property("naturalWidth", 12)
    await expect(page.locator(".inner .subject")).to_have_text(["sleep 600", "*.png"])
    await page.locator(".inner .fold-head").last.click()
    await expect(page.locator(".inner .output")).to_contain_text("dot.png")
    await page.get_by_label("Jobs", exact=True).get_by_role("button").click()
    await expect(page.get_by_label("Jobs", exact=True)).to_contain_text("killed")

    await button(page, "Delete").click()
    await button(page, "Delete for good").click()
    await expect(page.get_by_label("Folder", exact=True)).to_be_visible()
    assert await world.store.session(session.id) is None


async def test_a_page_without_the_token_says_where_to_find_it(browser, web):
    async with await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(web.origin)
        await expect(page.get_by_text("This page needs its token")).to_be_visible()
        await page.goto(web.url())
        await expect(page.get_by_label("Message", exact=True)).to_be_visible()
