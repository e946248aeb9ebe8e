"""From no model to a finished task, in a real browser and on a local stack of its own."""

from playwright.async_api import expect

from perdure.testing import error
from support.browser import WebProcess
from support.shell import Shell


async def test_the_page_asks_for_a_model_tries_it_and_starts_a_session_on_it(browser, model, tmp_path):
    model.pages["/v1/models"] = {"data": [{"id": "org/one"}, {"id": "org/two"}]}
    model.add(error(401, "<b>Bad</b> key"), "OK", "Hello from two.")
    with Shell(tmp_path) as shell:
        async with WebProcess(shell.env, tmp_path / "web.log", "--cwd", str(shell.cwd)) as web:
            page = await browser.new_page()
            page.set_default_timeout(90_000)
            await page.goto(web.url())
            go_on = page.get_by_role("button", name="Try it and go on")
            await page.get_by_label("API key").fill("meant-for-deepseek")
            await page.get_by_label("Provider").select_option("server")
            await expect(page.get_by_label("API key")).to_have_value("")
            await page.get_by_label("Address").fill(model.base_url)
            await go_on.click()
            await page.locator("select:has-text('org/two')").select_option("org/two")
            await go_on.click()
            await expect(page.get_by_role("alert")).to_contain_text("<b>Bad</b> key")
            await page.get_by_label("API key").fill("the-servers-key")
            await go_on.click()
            await expect(page.get_by_text("server/org/two answers.")).to_be_visible()
            await expect(page.locator("datalist option[value='server/org/one']")).to_have_count(1)
            await page.get_by_placeholder("Describe the task").fill("Say hello.")
            await page.keyboard.press("Enter")
            await expect(page.get_by_text("Hello from two.")).to_be_visible()
            await page.close()
    last = model.requests[-1]
    assert (last.body["model"], last.headers["authorization"]) == ("org/two", "Bearer the-servers-key")
