"""Sixty sessions in a store of their own, on the page and on the command line."""

import json
import os
from types import SimpleNamespace

import pytest
from playwright.async_api import expect

from perdure.client.places import short_names
from perdure.core.events import Question
from perdure.core.messages import Message, Source
from perdure.plugins.rewind.records import Rewound
from perdure.store import open_store
from support.browser import WebProcess
from support.stored_log import StoredLog, reply
from support.terminal import Terminal
from support.waiting import eventually
from support.world import unique

A, B = "/work/client-a/app", "/work/client-b/app"
CONTEXT = Message.of("To install, ask for the network.", source=Source(kind="loop", name="runtime-context"))
ASKING = {"job-3": "Run npm publish?", "job-20": "Which database?", "scout": "Open example.org?"}
WAITING = {name: unique(name) for name in ASKING}
"""Their ids. A question counts only while a run is open, and all tests share the server."""
FILLER = [f"line {number} of no interest" for number in range(400)]
SHOWN = """word => [...CSS.highlights.get("found") ?? []].some((range) => {
  const { left, right, top, bottom } = range.getBoundingClientRect();
  const there = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
  return range.toString() === word && there?.contains(range.commonAncestorContainer)
    && there.closest(".row");
})"""


def log_of(store, id, title, cwd=A, parent=None, **status):
    header = {"origin": "subagent", "parent_session": parent} if parent else {}
    return StoredLog(store, id, header=header, **{"title": title, "cwd": cwd, "phase": "idle"} | status)


def around(word, at, lines=FILLER, gap="\n"):
    return gap.join([*lines[:at], f"here is {word} itself", *lines[at:]])


async def fill(store):
    def asking(name):
        question = Question(id="q", kind="question", title=ASKING[name])
        return {"phase": "running", "questions": (question,)}

    await log_of(store, WAITING["scout"], "Scout", parent="job-9", **asking("scout")).say(CONTEXT, "Look.")
    await log_of(store, "old", "Old books", B).say(CONTEXT, "Where is the invoice?")
    for number in range(55):
        name = f"job-{number}"
        status = asking(name) if name in ASKING else {"last_reason": {"kind": "error"}} if number == 7 else {}
        log = log_of(store, WAITING.get(name, name), f"Job {number}", (A, B)[number % 2], **status)
        await log.say(CONTEXT, f"Do chore {number}.", *["Then install it."] * (number == 12))
    await log_of(store, "chatty", "Billing").say(CONTEXT, *(f"invoice {number}" for number in range(90)))
    await log_of(store, "rewound", "Plans").say("Build a shed.", Rewound(to=0, dropped=(0,)), "Build a barn.")
    blobs = {}
    calls = [
        ("read", {"file_path": "notes.txt"}, around("quokka", 300)),
        ("bash", {"command": "make", "description": "Feed the numbat"}, around("wombat", 40)),
        ("bash", {"command": "make all"}, around("bilby", 9000, FILLER * 45)),
    ]
    steps = [*reply(around("**Échidna**", 20, gap="\n\n")), *reply("Looking.", *calls, blobs=blobs)]
    await log_of(store, "long", "Wildlife").say("Go.", *steps, *FILLER[:60], blobs=blobs)


@pytest.fixture(scope="module")
async def many(server, temporal, tmp_path_factory):
    folder, queue = tmp_path_factory.mktemp("many"), unique("unserved")
    env = os.environ | {"TEMPORAL_ADDRESS": server.address, "PERDURE_STORE": str(folder / "store.db")}
    runs = [await temporal.start_workflow("Agent", {}, id=id, task_queue=queue) for id in WAITING.values()]
    async with await open_store(env["PERDURE_STORE"]) as store:
        await fill(store)
        assert await store.count() == 60
        async with WebProcess(env, folder / "web.log") as web:
            yield SimpleNamespace(store=store, web=web, env=env)
    for run in runs:
        await run.terminate()
    assert "Traceback" not in web.log.read_text()


@pytest.fixture
def web(many):
    return many.web


@pytest.fixture
def perdure(many, world):
    world.env = many.env
    return world.cli


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def search(page, text):
    await page.get_by_label("Search", exact=True).fill(text)


async def test_those_that_need_you_come_first_and_folders_of_one_name_are_told_apart(tab):
    page = await tab()
    links = page.locator(".session-link")
    await expect(links).to_have_count(60)
    for number, text in enumerate(("Which database?", "Run npm publish?", "Open example.org?")):
        await expect(links.nth(number)).to_contain_text(text)
        await expect(links.nth(number)).to_be_in_viewport(ratio=1)
    await expect(links.nth(2)).to_contain_text("client-a/app · subagent of Job 9")
    await expect(page.locator(".sessions h2")).to_have_text(["Needs you", "client-a/app", "client-b/app"])

    await button(page, "Needs you 3").click()
    await expect(links).to_contain_text(["Job 20", "Job 3", "Scout"])
    await expect(links).to_have_count(3)
    await button(page, "Failed 1").click()
    await expect(links).to_have_count(1)
    await expect(links).to_contain_text("Job 7")
    await search(page, "client-b books")
    await expect(links).to_contain_text("Old books")


async def test_hits_are_grouped_and_paged_and_perdures_own_context_is_no_hit(tab):
    page = await tab()
    titles, billing = page.locator(".matches h3 .gist:first-child"), page.get_by_label("Billing", exact=True)
    await search(page, "invoice")
    await expect(titles).to_have_text(["Billing", "Old books"])
    await expect(titles.last).to_be_in_viewport()
    for left, shown in ((88, 22), (68, 44), (46, 88), (2, 90)):
        await button(billing, f"{left} more hits").click()
        await expect(billing.locator(".hit")).to_have_count(shown)
    await expect(billing.locator(".hit").last).to_have_text("invoice 0")
    await expect(billing.locator("mark").last).to_have_text("invoice")

    await search(page, "chore")
    for left in (45, 25, 5):
        await button(page, f"{left} more sessions").click()
    await expect(titles).to_have_count(55)
    await search(page, "install")
    await expect(titles).to_have_text(["Job 12"])
    await search(page, "network")
    await expect(page.get_by_text("Nothing matches.")).to_be_visible()
    await search(page, "build")
    await expect(page.locator(".hit")).to_have_text(["Build a barn.", "Dropped by a rewindBuild a shed."])


async def test_a_hit_shows_its_word_marked_and_again_at_a_second_click(tab):
    page = await tab()
    for typed, word in [("echidna", "Échidna"), *((w, w) for w in ("wombat", "numbat", "bilby", "quokka"))]:
        await search(page, typed)
        await (hit := page.locator(".hit", has_text=word)).click()
        await page.wait_for_function(SHOWN, arg=word)
    await page.locator(".fold-head", has_text="notes.txt").click()
    await expect(page.locator(".output", has_text="quokka")).to_have_count(0)
    await page.get_by_label("Conversation", exact=True).evaluate("box => box.scrollTo(0, 0)")
    await hit.click()
    await page.wait_for_function(SHOWN, arg="quokka")


async def test_a_session_that_loads_late_does_not_take_the_keys_from_the_search_box(tab):
    page, held = await tab(), []
    await page.route("**/api/drafts?session=old", lambda route: held.append(route))
    await page.locator(".session-link", has_text="Old books").click()
    await page.get_by_label("Search", exact=True).press_sequentially("wom")
    await eventually(lambda: held, "the page to ask for the session's drafts")
    await held[0].continue_()
    await expect(page.locator(".bubble")).to_have_text("Where is the invoice?")
    await expect(page.get_by_label("Message", exact=True)).to_be_visible()
    await page.keyboard.type("bat")
    await expect(page.get_by_label("Search", exact=True)).to_have_value("wombat")


async def test_a_deleted_session_leaves_every_tab_and_takes_its_subagents(tab, many):
    await log_of(many.store, "boss", "Boss").say("A secret platypus.")
    await log_of(many.store, "aide", "Aide", parent="boss").say("Find the platypus.")
    await log_of(many.store, "runner", "Runner", parent="aide").say("Run.")
    other, page = await tab("boss"), await tab("boss")
    for each in (other, page):
        await search(each, "platypus")
        await expect(each.locator(".hit")).to_have_count(2)
        await expect(each.locator(".bubble")).to_have_text("A secret platypus.")
    await button(page, "Delete").click()
    await expect(page.get_by_role("checkbox", name="Also delete its 2 subagents")).to_be_checked()
    await expect(page.get_by_role("dialog").locator("li")).to_have_text(["Aide", "Runner"])
    await button(page, "Delete for good").click()
    for each in (page, other):
        await expect(each.get_by_text("Nothing matches.")).to_be_visible()
    await expect(other.get_by_text("This session has been deleted.")).to_be_visible()
    await expect(other.get_by_text("Boss", exact=True)).to_have_count(0)
    assert await many.store.count() == 60


async def test_a_mention_is_completed_by_title_on_the_page_and_in_the_chat(tab, world, model):
    page = await tab("old")
    await expect(page.locator(".session-link")).to_have_count(60)
    await (box := page.get_by_label("Message", exact=True)).fill("As in @session:BILL")
    await expect(page.get_by_role("option")).to_contain_text(["@session:chatty"])
    await box.press("Enter")
    await expect(box).to_have_value("As in @session:chatty ")

    title, id = unique("Moving"), unique("two words")
    await log_of(world.store, id, title).say("Pack the piano.")
    model.add("Noted.")
    session = await world.start(using=["local", "recall"])
    chat = Terminal(world, ["chat", session.id])
    try:
        await chat.rests()
        chat.press(f"See @session:{title}")
        await chat.shows(id)
        chat.press("\t\r")
        await chat.shows("Noted.")
    finally:
        chat.close()
    assert f'See @session:"{id}"' in model.requests[0].text and "> Pack the piano." in model.requests[0].text


async def test_the_overview_has_old_sessions_that_wait_and_the_flat_lists_keep_their_shape(api):
    overview = (await api.get("/overview", params={"limit": 2})).json()
    assert overview["total"] == 60
    assert {each["id"] for each in overview["sessions"]} == {"long", "rewound", "job-9", *WAITING.values()}
    assert [each["id"] for each in (await api.get("/sessions?limit=2")).json()] == ["long", "rewound"]
    assert [hit["session"] for hit in (await api.get("/search?q=invoice")).json()] == ["chatty"] * 50
    exported = (await api.get("/sessions/rewound/export")).text
    assert "barn" in exported and "Rewound" in exported and "shed" not in exported
    assert "shed" in (await api.get("/sessions/rewound/export?format=jsonl")).text


async def test_ls_search_and_rm_do_the_same(perdure, many, world):
    rows = (await perdure("ls")).stdout.splitlines()[1:]
    first = [WAITING["job-20"], "job-9", "└", WAITING["job-3"], "long"]
    assert [row.split()[0] for row in rows[:5]] == first
    assert "client-a/app" in rows[0] and "client-b/app" in rows[1] and "Open example.org?" in rows[2]
    filtered = await perdure("ls", "CLIENT-B", "--state", "needs-you", "--json")
    assert json.loads(filtered.stdout)["header"]["id"] == WAITING["job-3"]

    found = await perdure("search", "invoice")
    assert [line.split()[0] for line in found.stdout.splitlines()] == [*["chatty"] * 19, "old"]
    assert found.stderr == "71 more in chatty: add --session chatty\n"
    last = await perdure("search", "invoice", "--session", "chatty", "--skip", 89)
    assert last.stdout.endswith(" invoice 0\n") and last.stdout.count("\n") == 1

    for name in ("kept", "asked"):
        await log_of(many.store, name, name).say("Go.")
        await log_of(many.store, f"{name}-aide", "Aide", parent=name).say("Go.")
    assert "kept-aide  Aide\nThey stay." in (await perdure("rm", "kept")).stderr
    assert await many.store.session("kept-aide")
    terminal = Terminal(world, ["rm", "asked", "kept-aide"])
    try:
        await terminal.shows("asked-aide", "Delete the subagents too?")
        terminal.press("\r")
        assert await terminal.ended() == 0
    finally:
        terminal.close()
    assert await many.store.count() == 60


def test_a_folder_is_named_by_as_little_as_tells_it_from_the_others():
    names = {
        "/a/x/app": "a/x/app",
        "/b/x/app": "b/x/app",
        "/app": "/app",
        "box:/app": "box:/app",
        "/w/site": "site",
        "/": "/",
    }
    assert short_names(names) == names
