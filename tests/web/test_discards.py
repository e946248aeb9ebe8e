from playwright.async_api import expect

from perdure.testing import Gate, hold


async def test_the_page_shows_what_a_close_discarded_and_sends_it_again(tab, world, model):
    model.add(hold(gate := Gate()), "Read at last.")
    session = await world.start("Work.", using=[])
    await gate.wait()
    await session.signal("followup", "Then <b>this</b>.")
    await session.signal("close")
    page = await tab(session.id)
    discarded = page.get_by_label("Discarded messages")
    await expect(discarded).to_contain_text("Discarded unread by a close:")
    await expect(discarded.locator(".bubble")).to_have_text("Then <b>this</b>.")
    await discarded.get_by_role("button", name="Send again").click()
    await expect(page.locator(".assistant .markdown")).to_have_text("Read at last.")
    assert model.requests[-1].texts("user") == ["Work.", "Then <b>this</b>."]
