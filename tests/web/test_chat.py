import re

from playwright.async_api import expect

from perdure.testing import Gate, call, hold, say

SHELL = ["local", "spill", "files", "shell"]


def said(page):
    return page.locator(".bubble, .assistant .markdown")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def type_in(page, text, key="Enter"):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press(key)


async def set_hidden(page, hidden):
    """A headless browser shows every tab. A hidden one drops its stream, and resumes it when shown."""
    await page.evaluate(
        """value => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


async def test_a_person_starts_a_session_steers_it_edits_its_queue_and_forks_it(tab, world, model):
    model.add(hold(gate := Gate(), "Working"), "Steered.", "Edited.", "In the fork.")
    preset = world.preset(*SHELL)
    page = await tab()
    await page.get_by_label("Folder", exact=True).fill(str(world.cwd))
    await page.get_by_role("combobox", name="Model").fill("scripted")
    await page.get_by_role("combobox", name="Preset").select_option(preset)
    await page.get_by_role("combobox", name="Permission").select_option("read-only")
    await page.get_by_text("More options").click()
    await page.get_by_label("Endpoint", exact=True).fill(model.base_url)
    await type_in(page, "Begin.")
    await expect(said(page)).to_have_text(["Begin.", "Working"])
    assert "token" not in page.url
    session = world.session(page.url.rpartition("/")[2])
    status = await session.status()
    assert (status.cwd, status.preset, status.permission) == (str(world.cwd), preset, "read-only")

    await type_in(page, "Go left.")
    for text in ("Draft.", "Unwanted.", "Urgent."):
        await type_in(page, text, "Alt+Enter")
    queued = page.get_by_label("Queued messages").get_by_role("listitem")
    await button(queued.filter(has_text="Unwanted."), "Remove").click()
    await expect(queued).to_have_count(3)
    await button(queued.filter(has_text="Urgent."), "Steer with it now").click()
    await expect(queued.filter(has_text="Next step")).to_have_count(2)
    await button(queued.filter(has_text="Draft."), "Edit").click()
    await page.get_by_label("Queued message", exact=True).fill("Final.")
    await page.keyboard.press("Enter")
    await expect(queued.locator(".gist", has_text="Final.")).to_be_visible()
    gate.release()
    shared = ["Begin.", "Working", "Go left.", "Urgent.", "Steered."]
    await expect(said(page)).to_have_text([*shared, "Final.", "Edited."])

    await button(page.locator(".message", has_text="Steered."), "Fork from here").click()
    await button(page.get_by_role("dialog"), "Fork").click()
    await expect(page.get_by_text("Forked here.")).to_be_visible()
    assert world.session(page.url.rpartition("/")[2]).id != session.id
    await type_in(page, "Another way.")
    await expect(said(page)).to_have_text([*shared, "Another way.", "In the fork."])
    assert model.requests[-1].texts("user") == ["Begin.", "Go left.", "Urgent.", "Another way."]


async def test_a_reload_and_a_killed_worker_double_no_text_and_tabs_agree_with_the_terminal(
    tab, mortal, model
):
    script = "echo before; until [ -e go ]; do sleep 0.1; done; echo after"
    model.add(hold(lost := Gate(), "First try"), hold(gate := Gate(), "Second ", then=say("try.")))
    model.add(call("bash", command=script), "Done.")
    session = await mortal.start("Begin.", using=SHELL)
    page = await tab(session.id)
    await expect(said(page)).to_have_text(["Begin.", "First try"])
    await page.get_by_label("Message", exact=True).fill("Run it.")
    await page.reload()
    await expect(said(page)).to_have_text(["Begin.", "First try"])

    await set_hidden(page, True)
    await set_hidden(page, False)
    mortal.worker.restart()
    await expect(said(page)).to_have_text(["Begin.", "Second"])
    lost.release()
    gate.release()
    await expect(button(page, "Send")).to_be_enabled()
    await button(page, "Send").click()
    await expect(page.locator(".terminal")).to_have_text("before")
    other = await tab(session.id)
    await expect(other.locator(".terminal")).to_have_text("before")
    await set_hidden(other, True)
    (mortal.cwd / "go").touch()
    await expect(said(page).last).to_have_text("Done.")
    await expect(other.locator(".terminal")).to_have_text("before")
    await set_hidden(other, False)

    whole = ["Begin.", "Second try.", "Run it.", "Done."]
    for each in (page, other):
        await expect(said(each)).to_have_text(whole)
        await expect(each.locator(".terminal")).to_have_text("before\nafter")
    printed = (await mortal.cli("log", session.id)).stdout
    assert re.findall(r"(?:user|assistant): (.*)", printed) == whole


async def test_enter_during_composition_does_not_send_and_stop_keeps_the_queue(tab, world, model):
    model.add(hold(Gate(), "好"))
    session = await world.start(using=["local"])
    page = await tab(session.id)
    box = page.get_by_label("Message", exact=True)
    await box.focus()
    keyboard = await page.context.new_cdp_session(page)
    await keyboard.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    await keyboard.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13}
    )
    await keyboard.send("Input.insertText", {"text": "你好"})
    await keyboard.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229}
    )
    await expect(box).to_have_value("你好")
    await page.keyboard.press("Enter")
    await expect(said(page)).to_have_text(["你好", "好"])

    await type_in(page, "Later.", "Alt+Enter")
    await expect(page.get_by_label("Queued messages")).to_contain_text("Later.")
    await page.keyboard.press("Escape")
    await expect(page.get_by_text("Stopped.")).to_be_visible()
    await expect(page.get_by_label("Queued messages")).to_contain_text("Later.")


async def test_hostile_markdown_and_html_stay_inert(browser, web, world, model):
    """The page's content security policy is switched off, so that the sanitising alone is on trial."""
    spy = model.base_url + "/spy"
    hostile = (
        f'<script>window.hacked = 1</script>\n\n<img src="{spy}" onerror="window.hacked = 1">\n\n'
        f"![leak]({spy}) [click](javascript:window.hacked=1) [home](#/s/other) \n\n"
        "<svg onload=window.hacked=1>\n\n"
        f'<style>body {{ background: url({spy}) }}</style><iframe src="{spy}"></iframe>\n\n'
        f'<form action="{spy}"><button class="button primary">Allow once</button></form>\n\n'
        f"a <code><img src={spy} onerror=window.hacked=1 </code> "
        f'![x" onmouseover="window.hacked=1]({spy})\n\n'
        '```"><img src=x onerror=window.hacked=1>\n</code><script>window.hacked = 1</script>\n```\n\n'
        "**bold**\nline"
    )
    (world.cwd / "page.html").write_text(hostile)
    model.add(
        call("bash", command=r"printf '\033]unended\n'; cat page.html"),
        call("write", file_path="<img src=x>.html", content=hostile),
    )
    model.add(say(hostile, reasoning=hostile))
    session = await world.run(hostile, using=SHELL)
    async with await browser.new_context(bypass_csp=True) as context:
        page, asked = await context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        await page.goto(web.url(session.id))
        await page.get_by_text("Thought").click(timeout=90_000)
        await expect(page.locator(".markdown strong")).to_have_text(["bold", "bold"])
        await expect(page.locator(".markdown strong + br")).to_have_count(2)
        for place in (".bubble", ".terminal", ".diff", ".assistant .markdown"):
            await expect(page.locator(place)).to_contain_text("<script>window.hacked = 1</script>")
        await page.locator(".assistant a", has_text="click").click()
        live = "main :is(script, img, style, iframe, form, [onerror], [onload], [onmouseover])"
        assert await page.locator(live).count() == 0
        links = await page.locator(".markdown a[href]").evaluate_all("all => all.map(link => link.href)")
        assert links
        assert all(link.startswith(spy) for link in links)
        assert await page.evaluate("window.hacked") is None
        assert all(url.startswith(web.origin) and not url.endswith("/x") for url in asked)


async def test_as_many_tabs_as_a_browser_has_connections_all_keep_up(tab, world, model):
    model.add("Heard.")
    session = await world.start(using=["local"])
    await session.rest()
    pages = [await tab(session.id) for _ in range(6)]
    await type_in(pages[-1], "Anyone?")
    for page in pages:
        await expect(said(page)).to_have_text(["Anyone?", "Heard."])
