"""From no model to a finished task and other settings, in a real browser and on a local stack of its own."""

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
            assert sent_last(model) == ("org/two", "Bearer the-servers-key")
            await change_the_settings(page, model, shell.home)
            await page.close()


def sent_last(model):
    return model.requests[-1]["model"], model.requests[-1].headers["authorization"]


async def change_the_settings(page, model, home):
    """On the same stack, since starting one is most of the cost."""
    await page.get_by_role("link", name="Settings").click()
    presets, providers, defaults = (
        page.get_by_role("region", name=n) for n in ("Presets", "Providers", "Defaults")
    )
    await presets.get_by_text("Add a preset").click()
    await presets.get_by_label("Name").fill("terse")
    text = 'plugins = [{ plugin = "persona", config.text = "Be terse." }, "locl"]'
    await presets.get_by_label("TOML").fill(text)
    await presets.get_by_role("button", name="Save").click()
    await expect(presets.get_by_role("alert")).to_contain_text("Did you mean 'local'?")
    await page.reload()
    await expect(presets.get_by_label("TOML")).to_have_value(text)
    await presets.get_by_label("TOML").fill(text.replace("locl", "local"))
    await presets.get_by_role("button", name="Save").click()
    await expect(presets.get_by_role("status")).to_contain_text("New sessions get it now.")

    await presets.get_by_text("terse", exact=True).click()
    await expect(presets.get_by_label("TOML")).to_have_count(2)
    await presets.get_by_label("TOML").first.fill(text := text.replace("locl", "todo"))
    (path := home / "presets/terse.toml").unlink()
    await presets.get_by_role("button", name="Save").first.click()
    await expect(presets.get_by_role("alert")).to_contain_text("terse was removed")
    await presets.get_by_role("button", name="Save mine anyway").click()
    await expect(presets.get_by_role("status")).to_contain_text("New sessions get it now.")
    assert path.read_text() == text

    model.add(error(401, "Bad key"), "OK", "Terse.")
    await providers.get_by_text("server", exact=True).click()
    await providers.get_by_label("New API key").fill("a-newer-key")
    await providers.get_by_role("button", name="Save").click()
    await expect(providers.get_by_role("alert")).to_contain_text("Bad key")
    assert "a-newer-key" not in await page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    await providers.get_by_role("button", name="Save").click()
    await expect(providers.get_by_role("status")).to_contain_text("server/org/two answers.")
    await expect(providers.get_by_label("New API key")).to_have_value("")

    await defaults.get_by_label("Preset").select_option("terse")
    theirs = 'preset = "small"  # by hand\n' + (config := home / "config.toml").read_text()
    config.write_text(theirs)
    await defaults.get_by_role("button", name="Save").click()
    await expect(defaults.get_by_role("alert")).to_contain_text("Nothing was saved")
    await expect(defaults).to_contain_text("The file now has: small")
    assert config.read_text() == theirs
    await defaults.get_by_role("button", name="Save mine anyway").click()
    await expect(defaults.get_by_role("status")).to_contain_text("New sessions get it now.")
    assert config.read_text() == theirs.replace("small", "terse")

    await page.get_by_role("link", name="New session", exact=True).click()
    await page.get_by_placeholder("Describe the task").fill("Again.")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Terse.", exact=True)).to_be_visible()
    assert model.requests[-1].texts("system") == ["Be terse."]
    assert sent_last(model) == ("org/two", "Bearer a-newer-key")
