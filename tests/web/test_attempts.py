from playwright.async_api import expect

from perdure.plugins.attempts.records import Compare
from support.attempts import CHECK, PLUGINS, by_name, project
from support.folders import sh


async def test_attempts_stand_side_by_side_ask_their_questions_and_one_is_applied(tab, world, model):
    project(world.cwd)
    model.otherwise, session = by_name, await world.run(None, using=PLUGINS)
    models = ("long", "cheat", "asker")
    await world.client.compare(
        session.id, Compare(prompt="Fix <b>it</b>.", models=models, check=CHECK, pick="ask")
    )
    page = await tab(session.id)
    await page.get_by_role("link", name="See the attempts").click()
    long, cheat, asker = (page.get_by_role("region", name=f"Attempt {number}") for number in (1, 2, 3))

    await expect(page.locator(".task")).to_contain_text("Fix <b>it</b>.")
    await expect(long).to_contain_text("+4 −1 in 2 files")
    await expect(long.locator(".line.add").first).to_contain_text("right")
    await expect(cheat).to_contain_text("changed the check's own script tests/run.sh")
    await expect(asker).to_contain_text("needs you")
    await expect(
        page.locator(".session-link[aria-current]").get_by_role("img", name="Working")
    ).to_be_visible()
    await asker.get_by_label("Your own answer").fill("quince")
    await asker.get_by_role("button", name="Answer").click()
    await expect(page.locator(".summary")).to_contain_text("Attempt 1 has the smallest passing diff.")
    await expect(asker).to_contain_text("changed nothing")
    await expect(page.locator(".needs-you [aria-current]")).to_contain_text("Pick one of the attempts")

    await long.get_by_role("button", name="Apply").click()
    await expect(page.locator(".summary")).to_contain_text("Attempt 1 was applied")
    await expect(page.get_by_role("button", name="Apply")).to_have_count(0)
    await expect(cheat.locator(".line.add")).to_contain_text("true")
    assert sh(world.cwd, "git status --short") == " M answer\n?? notes\n"
    world.session((await world.client.comparison(session.id)).winner.session)
