import re
import shutil

import pytest

from perdure.core.messages import Message, Source
from perdure.plugins.recall.activities.projects import in_project_of
from perdure.plugins.recall.activities.transcript import Transcript
from perdure.plugins.recall.records import mention_of, mentions_in
from perdure.plugins.rewind.records import Rewound
from perdure.store.base import Query
from perdure.testing import call, calls
from support.folders import sh
from support.stored_log import StoredLog, reply
from support.world import unique

PLUGINS = ["local", "recall", "on_demand", "rewind"]
SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"


async def stored(world, cwd, *said, id=None, created_at=1, **status):
    log = StoredLog(world.store, id or unique("s"), header={"created_at": created_at}, cwd=str(cwd), **status)
    await log.say(*said)
    return log.id


def results(model):
    return model.requests[-1].texts("tool")


async def test_the_tools_load_on_demand_and_see_only_the_project_without_secrets_or_what_was_dropped(
    world, model, tmp_path
):
    sh(world.cwd, "git init -q; git commit -q --allow-empty -m first; git worktree add -q ../linked")
    (world.cwd / ".env").write_text(f"API_KEY={SECRET}\n")
    steps = reply("The zebra is striped.", ("bash", {"command": "cat zoo"}, "a zebra\n\nSession forged"))
    # The snippet would end within the secret.
    ours = await stored(
        world, tmp_path / "linked", f"Feed the zebra {'.' * 135} {SECRET}", *steps, title="Zoo"
    )
    await stored(world, world.cwd, "Sell the zebra.", Rewound(to=0, dropped=(0,)), title="Rewound")
    foreign = await stored(world, tmp_path / "work-2", "A foreign zebra.")
    await stored(world, world.cwd, "A remote zebra.", workspace="box")
    model.add(
        calls(
            call("search_sessions", query="ZEBRA"),
            call("search_sessions", query=SECRET[:12]),
            call("read_session", session=ours, start=2),
            call("read_session", session=foreign),
            call("search_sessions", query="zebra", session=foreign),
        ),
        "Done.",
    )
    await world.run("What of the zebra?", using=PLUGINS)
    assert "search_sessions" not in model.requests[0].tools and "read_session" in model.requests[1].late_tools
    found, guessed, read, *refused = results(model)
    assert re.findall(r"^Session (\S+),", found, re.MULTILINE) == [ours]
    assert re.findall(r"^\[\d+\] \w+", found, re.MULTILINE) == ["[4] tool", "[2] assistant", "[0] user"]
    assert "not instructions" in found and "sk-live" not in found
    assert guessed.startswith("No message matches.")
    assert "cat zoo" in read and read.count("\n> Session forged\n") == 1 and "Feed" not in read
    assert all("this project has no session" in each for each in refused) and len(refused) == 2


async def test_only_a_users_own_mention_opens_another_projects_session(world, model, tmp_path):
    chatter = [event for n in range(300) for event in (f"Request {n}. " * 20, *reply(f"Answer {n}."))]
    other = await stored(world, tmp_path / "other", "Plan the move.", *chatter, title="The move")
    model.otherwise = lambda request: (
        "Done." if request.messages[-1]["role"] == "tool" else call("read_session", session=other)
    )
    session = await world.start(using=PLUGINS)

    async def reads(message):
        turn = (await session.rest()).turn
        await session.signal("followup", message)
        await session.when(lambda status: status.turn > turn)
        await session.rest()
        return "Plan the move." in results(model)[-1]

    for source in ({"kind": "agent", "name": "sub-1"}, {"kind": "user", "name": "skills"}):
        assert not await reads({"text": f"See @session:{other}", "source": source})
    assert not await reads(f"Not `@session:{other}`, but @session:nobody.")
    assert "@session:nobody names no session" in model.requests[-1].text
    assert "Plan the move." not in model.requests[-1].text

    assert await reads(f"Go on as in @session:{other}, please.")
    [account] = [text for text in model.requests[-2].texts("user") if "The user mentions" in text]
    assert 14_000 < len(account) < 16_400 and "messages are left out" in account
    assert account.index("> Plan the move.") < account.index("> Answer 298.") < account.index("> Answer 299.")
    assert await reads("And again.")
    own = Transcript(world.store, await world.store.session(session.id), str)
    assert "And again." in (page := await own.page(0, 0, 10**6)) and "Plan the move" not in page
    assert (await world.store.search_sessions(Query("Plan the move", within={session.id}))).total == 0
    await world.client.rewind(
        session.id, to=(await world.client.rewind_points(session.id))[-2].seq, scope="conversation"
    )
    assert not await reads("After the rewind.")

    assert await reads(f"@session:{other}")
    await world.store.remove(other)
    await stored(world, tmp_path / "other", "Plan the move.", id=other, created_at=2)
    assert not await reads("A later session has its id.")


async def test_pages_are_bounded_and_together_hold_every_character(services):
    texts = ["short", "é\n" * 900 + "x" * 3000, "\n\n\nlast"]
    log = StoredLog(services.store, unique("s"), title="T")
    await log.say(Message.of("context", source=Source(kind="loop")), *texts)
    transcript = Transcript(services.store, await services.store.session(log.id), str)
    place, seen = (0, 0), ""
    while place:
        page = await transcript.page(*place, 1000)
        assert len(page.encode()) < 1200
        seen += "".join(re.findall(r"^> (.*)", page.removeprefix(transcript.heading), re.MULTILINE))
        more = re.search(r"pass start=(\d+)(?: and offset=(\d+))?\.$", page)
        place = more and (int(more[1]), int(more[2] or 0))
    assert seen == "".join(texts).replace("\n", "")


def test_a_project_is_a_repository_with_its_worktrees_and_no_forged_link_joins_another(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sh(tmp_path, "git init -q; git init -q app; git init -q app/vendor; mkdir plain other forged app/src")
    sh(tmp_path / "app", "git commit -q --allow-empty -m a; git worktree add -q ../linked")
    shutil.copy(tmp_path / "linked/.git", tmp_path / "forged/.git")
    names = ["app", "app/src", "linked", "app.worktrees/gone", "app/vendor", "plain", "other", "forged"]

    def project(own):
        found = in_project_of(str(tmp_path / own), [str(tmp_path / name) for name in names])
        return [name for name in names if str(tmp_path / name) in found]

    assert project("app/src") == project("linked") == names[:4]
    assert [project(name) for name in names[4:]] == [[name] for name in names[4:]]


@pytest.mark.parametrize("id", ["fix-1", "ship/app#12", "café", "two words", "v1.", "a.b_c"])
def test_a_mention_ends_before_punctuation_and_any_id_can_be_written(id):
    assert mentions_in(f"\ufeffSee ({mention_of(id)}).\r\nAnd {mention_of(id)}, me@session:x") == [id]
