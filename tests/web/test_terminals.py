from playwright.async_api import expect

from perdure.testing import call

LOGIN = """read -rsp 'Password: ' p; printf '\\n<b>%s</b>\\nAgain? ' "$p"; read -r"""


async def test_the_page_takes_a_terminal_types_a_password_and_hands_it_back(tab, api, world, model):
    model.add(call("terminal_open", command=LOGIN, wait_for="Password", timeout_ms=100_000), "Your turn.")
    session = await world.run(using=["local", "terminals"])
    assert (await api.post(f"/sessions/{session.id}/terminals/term-9/hold")).status_code == 400
    page = await tab(session.id)
    await page.get_by_role("link", name="Terminals").click()
    await page.get_by_role("button", name="Take term-1").click()
    await expect(page.locator(".tty")).to_contain_text("Password:")
    await page.keyboard.type("hünter23")
    for key in ("Backspace", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".tty")).to_contain_text("<b>hünter2</b>")
    model.add(call("terminal_read", terminal_id="term-1", wait_for="Again"), "Thanks.")
    await page.get_by_role("button", name="Hand back").click()
    await session.when(lambda status: status.last_answer == "Thanks.")
    assert model.requests[-1].texts("tool")[-1].startswith("Password:\n<b>[typed by the user]</b>\nAgain? ")
    await expect(page.get_by_text("The agent has it")).to_be_visible()
    await world.client.close(session.id)
    await expect(page.get_by_text("Take term-1")).to_be_hidden()
