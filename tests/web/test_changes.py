import time

from playwright.async_api import expect

from perdure.testing import Gate, call, say
from support.folders import picture, sh
from support.waiting import eventually

PLUGINS = ["local", "checkpoints", "sandbox", "shell", "schedule"]
LONG = "/".join(["a-folder-with-a-long-name"] * 8) + "/the-file.txt"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def test_a_person_reviews_a_turn_a_hunk_and_a_rename_and_comments_on_lines(tab, world, model):
    sh(world.cwd, "git init -q; seq 40 > a; seq 100 120 > old; printf '\\0' > logo; cp -r . ../copy")
    first = f"sed -i 's/^2$/two/; s/^39$/last/' a; mkdir -p $(dirname {LONG}); echo 1 > {LONG}"
    model.add(call("bash", command=first), "One.", call("bash", command="mv old new; echo 1 >> logo"), "Two.")
    session = await world.run(using=PLUGINS)
    await session.ask()
    page = await tab(session.id, "changes")
    names, scope = page.locator(".file .subject"), page.get_by_label("Changes of")
    await expect(names).to_have_text(["a", LONG, "logo", "old → new"])
    assert await names.nth(1).evaluate("name => name.scrollWidth <= name.clientWidth")
    async with page.expect_download() as saved:
        await button(page, "Save as a patch").click()
    sh(world.cwd.parent / "copy", f"git apply {await (await saved.value).path()}")
    assert picture(world.cwd.parent / "copy") == picture(world.cwd)

    for place, text in (("a:2", "Why <b>this</b>?"), ("a:39 (removed)", "Keep it.")):
        await button(page, f"Comment on {place}").click()
        await page.keyboard.type(text)
    await page.reload()
    model.add("Noted.")
    await button(page, "Send 2 comments").click()
    await model.arrived(5)
    said = "Comments on your changes:\n\na:2\n> two\n\nWhy <b>this</b>?\n\na:39 (removed)\n> 39\n\nKeep it."
    assert said in model.requests[-1].texts("user")
    await expect(page.locator(".comment")).to_have_count(0)
    await session.rest()

    await expect(scope).to_contain_text("Turn 1 alone")  # The turns come with the first comparison.
    await page.route("**/changes", lambda route: route.abort())
    await scope.select_option(label="Turn 1 alone")
    await expect(page.get_by_text("The server does not answer")).to_be_visible()
    await expect(names).to_have_count(0)
    await page.unroute("**/changes")
    await button(page, "Compare again").click()
    await expect(names).to_have_text(["a", LONG])
    await button(page, "Undo part 1 of a").click()
    await expect(page.locator(".line.add code")).to_have_text(["last", "1"])
    await scope.select_option(label="Turn 2 alone")
    await button(page, "Undo new").click()
    await expect(names).to_have_text(["logo"])
    assert sh(world.cwd, "grep '[a-z]' a; ls") == f"last\na\n{LONG.split('/')[0]}\nlogo\nold\n"

    (world.cwd / "new").write_text("mine")
    await page.set_viewport_size({"width": 1280, "height": 300})
    await scope.select_option(label="The whole session")
    await names.last.scroll_into_view_if_needed()
    await button(page, "Redo").click()
    await expect(page.locator(".outcome")).to_contain_text("new was left as it is")
    await expect(page.locator(".outcome")).to_be_in_viewport()
    await button(page, "Redo").click()
    await expect(page.locator(".line.add code")).to_have_text(["two", "last", "1"])


async def test_undo_all_shows_its_list_first_and_looking_wakes_no_agent(tab, world, model):
    sh(world.cwd, "git init -q; echo .env > .gitignore; echo A=hush > .env; truncate -s 300M data.bin")
    script = "echo B=hush > .env; rm data.bin; echo 1 | tee a both; echo 1 > b\n"
    script += "until [ -e saved ]; do sleep .02; done"
    gate = Gate()
    model.add(call("bash", command=script), call("schedule_create", prompt="Again.", after_seconds=1))
    model.add(say("Done.").after(gate))
    session = await world.start("Go.", using=PLUGINS)
    await eventually((world.cwd / "b").exists)
    sh(world.cwd, "echo mine >> both; echo mine > saved")
    await gate.wait()
    await world.client.close(session.id)
    await session.handle.result()
    due, head = (
        (await session.until("schedule/create")).body.schedule.due,
        await world.client.head(session.id),
    )
    await eventually(lambda: time.time() > due / 1000)

    page = await tab(session.id, "changes")
    await expect(page.locator(".file .subject")).to_have_text([".env", "a", "b", "both"])
    await expect(page.get_by_label("Uncertain changes").locator(".subject")).to_have_text(["both"])
    await expect(page.locator(".losses")).to_contain_text("data.bin: deleted")
    assert "hush" not in await page.content()
    await button(page, "Undo all").click()
    steps = page.get_by_role("dialog").get_by_role("listitem")
    await expect(steps).to_have_text(["Restore.env", "Deletea", "Deleteb", "Deleteboth"])
    assert await world.client.head(session.id) == head and (await session.handle.describe()).close_time

    model.add("Again done.")
    await world.client.command(session.id, "schedules")
    await session.when(lambda status: status.last_answer == "Again done." and not status.busy)
    sh(world.cwd, "echo mine >> b")
    await button(page, "Undo 3 changes").click()
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("the list has changed")
    assert (world.cwd / "a").exists()
    await button(page, "Undo 2 changes").click()
    await expect(page.locator(".outcome")).to_contain_text("data.bin could not be restored")
    assert sh(world.cwd, "ls; cat .env") == "b\nboth\nsaved\nA=hush\n"
