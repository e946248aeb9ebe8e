import io
from pathlib import Path

from PIL import Image
from playwright.async_api import expect

from perdure.testing import call
from support.folders import sh

from .test_typing import lose_the_reply

PLUGINS = ["budget", "local", "worktree", "checkpoints", "files", "rewind"]


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def test_a_fork_asks_where_is_marked_has_no_empty_turn_and_outlives_its_parent(tab, world, model):
    model.add(call("write", file_path="a", content="1"), "One.", "Two.")
    parent = await world.run("First.", using=PLUGINS, max_steps=50, max_tokens=20_000, timeout=600)
    (world.cwd / "mine").touch()
    await parent.ask("Second.")
    page = await tab(parent.id)
    details, dialog = page.get_by_label("Details", exact=True), page.get_by_role("dialog")
    for budget in ("3 of 50 steps", "of 20k tokens", "s of 10.0 min"):
        await expect(page.locator("aside")).to_contain_text(budget)

    await button(details, "Fork").click()
    await expect(dialog).to_contain_text("not in a git repository")
    await expect(dialog.get_by_role("radio", name=f"It shares {world.cwd}")).to_be_checked()
    await page.keyboard.press("Escape")
    sh(world.cwd, "git init -q; git commit -q --allow-empty -m first")
    await button(page.locator(".message", has_text="Second."), "Fork and edit this message").click()
    await expect(dialog.get_by_role("radio", name="In a worktree")).to_be_checked()
    await button(dialog, "Fork").click()
    await expect(page.get_by_label("Message", exact=True)).to_have_value("Second.")
    fork = world.session(page.url.rpartition("/")[2])
    folder = Path((await fork.rest()).cwd)
    assert folder != world.cwd and (folder / "a").exists() and (folder / "mine").exists()
    for place in ("header.top", ".sidebar"):
        await expect(page.locator(place).get_by_label(f"Fork {fork.id} of {parent.id}")).to_be_visible()
    await page.get_by_role("link", name="Trajectory", exact=True).click()
    await expect(page.locator(".turn h2 .badge")).to_have_text(["completed"])

    await expect(details.get_by_role("link", name=parent.id)).to_be_visible()
    await world.client.delete(parent.id)
    await expect(details.get_by_text(f"{parent.id} (deleted)")).to_be_visible()
    await button(details, "Delete").click()
    await expect(page.get_by_role("dialog", name="Delete this fork?")).to_contain_text(f"The fork {fork.id}")


async def test_a_rewind_lists_the_files_hides_what_it_drops_and_gives_the_message_back(tab, world, model):
    writes = [call("write", file_path=name, content="1") for name in ("<b>a", "b")]
    model.add("One.", *writes, "Two.")
    session = await world.run("First.", using=PLUGINS)
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    await world.client.ask(session.id, "Second.", images=[picture.getvalue()])
    page = await tab(session.id)
    said, dialog = page.locator(".bubble, .assistant .markdown"), page.get_by_role("dialog")
    listed, box = dialog.locator("li span"), page.get_by_label("Message", exact=True)
    await button(page.locator(".message", has_text="Second."), "Rewind to this message").click()
    await expect(listed).to_have_text(["<b>a", "b"])

    await world.client.undo(session.id, paths=["b"])
    await button(dialog, "Rewind").click()
    await expect(dialog.get_by_role("alert")).to_contain_text("no longer those that were shown")
    await expect(listed).to_have_text(["<b>a"])
    assert (world.cwd / "<b>a").exists()
    await button(dialog, "Rewind").click()
    await expect(box).to_have_value("Second.")
    await expect(page.locator(".thumbnails img")).to_have_count(1)
    await expect(said).to_have_text(["First.", "One."])
    assert not (world.cwd / "<b>a").exists()
    await button(page, "Show what was dropped").click()
    await expect(said).to_have_text(["First.", "One.", "Second.", "Two."])

    await button(page, "Remove image 1").click()
    await box.fill("/rewind")
    await page.keyboard.press("Enter")
    await expect(dialog.get_by_role("radio", name="Conversation only")).to_be_checked()
    await lose_the_reply(page, "rewind")
    await button(dialog, "Rewind").click()
    await expect(box).to_have_value("First.")
    await expect(dialog).to_have_count(0)
    await expect(said).to_have_count(0)
