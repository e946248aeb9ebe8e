import pytest

from perdure.core.blobs import offload
from perdure.core.errors import TooLarge
from perdure.core.events import AssistantMessage, SystemMessage, ToolAnswered
from perdure.core.messages import Message, Source, Text, ToolCall, ToolResult
from perdure.plugins.rewind.records import Rewound
from perdure.store import schema
from perdure.store.base import Query
from perdure.store.text import MAX_SEARCHED_CHARS
from support.stored_log import StoredLog

SAID = [
    "Le Café de Zoë, Straße 5",
    "東京都の天気は晴れです",
    "ПРИВЕТ, мир. İstanbul",
    'a "quoted" NEAR(x) 100% of_it* C:\\dir',
    "before\0after \x1b[31mred",
    "안녕하세요 ＦＵＬＬ ｶﾞｷﾞ",
]
FOUND = {
    0: ["cafe", "CAFÉ", "cafe\u0301", "STRASSE", "zoe le", "5"],
    1: ["天", "天気", "京都の天"],
    2: ["привет", "ISTANBUL"],
    3: ['"quoted"', '"', "NEAR(x)", "%", "_", "it*", "c:\\d"],
    4: ["before\0after", "after"],
    5: ["하세", "full", "ガギ"],
}
NOT_FOUND = ["", "  ", "大阪", "cafe OR 東京", "caf*", "c_fe", "le%zoe", "カキ", "'; --", "\ud800"]


@pytest.fixture(params=["indexed", "encrypted"])
async def store(request, opened, url):
    if request.param == "encrypted":
        request.getfixturevalue("key")
    return await opened(url)


async def test_text_is_found_in_any_language_and_a_query_is_never_syntax(store):
    await StoredLog(store).say(*SAID)
    for seq, queries in FOUND.items():
        for query in queries:
            assert [hit.seq for hit in await store.search(query)] == [seq], query
    for query in NOT_FOUND:
        assert await store.search(query) == [], query
    assert [hit.snippet for hit in await store.search("red")] == ["before after [31mred"]
    assert [hit.seq for hit in await store.search("e", limit=2)] == [4, 3]
    with pytest.raises(TooLarge, match="1,000"):
        await store.search("x" * 1001)


async def test_calls_results_and_offloaded_text_are_searched_but_not_the_system_prompt_or_plugins(store):
    def at(body, block, **more):
        return body(turn=1, step=1, message=offload(Message(content=(block,)), blobs), **more)

    blobs = {}
    long = "ß" * 200_000 + " the Needle " + "." * MAX_SEARCHED_CHARS + " beyond"
    await StoredLog(store).say(
        at(SystemMessage, Text(text="needle")),
        Message.of("needle", source=Source(kind="plugin", name="instructions")),
        Message.of("needle", source=Source(kind="loop", name="runtime-context")),
        at(AssistantMessage, ToolCall(id="1", name="grep", arguments='{"pattern": "n\\u00e9edle"}')),
        at(ToolAnswered, ToolResult(call_id="1", content=(Text(text=long),)), name="grep"),
        blobs=blobs,
    )
    result, call = await store.search("needle")
    assert (call.type, call.snippet) == ("assistant/message", "néedle")
    assert result.type == "tool/result"
    assert "ßß the Needle .." in result.snippet
    assert await store.search("beyond") == []


async def grouped(store, text, **asked):
    found = await store.search_sessions(Query(text, **asked))
    pages = [(each.session, each.total, [hit.seq for hit in each.hits]) for each in found.sessions]
    return found.total, pages


async def test_hits_are_grouped_and_paged_and_a_rewind_drops_them_only_where_it_happened(store):
    await StoredLog(store, "old").say("one invoice")
    await StoredLog(store, "chatty").say(*["invoice"] * 90)
    assert await grouped(store, "invoice") == (2, [("chatty", 90, [89, 88, 87]), ("old", 1, [0])])
    assert await grouped(store, "invoice", start=1) == (2, [("old", 1, [0])])
    assert await grouped(store, "invoice", limit=1, skip=88) == (2, [("chatty", 90, [1, 0])])
    assert await grouped(store, "invoice", hits=50, room=3) == (
        2,
        [("chatty", 90, [89, 88]), ("old", 1, [0])],
    )
    masked = await grouped(store, "one", mask=lambda text: text.replace("one", "[masked]"))
    assert masked[1] == []

    async def plans():
        return [(hit.session, hit.seq, hit.dropped) for hit in await store.search("plan")]

    log = StoredLog(store, "rewound")
    before = await log.say("plan A", "plan B")
    await log.say(Rewound(to=1, dropped=(1,)), "plan C")
    await StoredLog(store, "late fork", log.head).say("later")
    assert await plans() == [("rewound", 3, False), ("rewound", 1, True), ("rewound", 0, False)]
    assert await grouped(store, "plan", within={"late fork"}, dropped=False) == (
        1,
        [("late fork", 2, [3, 0])],
    )
    await StoredLog(store, "early fork", before).say("earlier")
    assert await plans() == [("rewound", 3, False), ("early fork", 1, False), ("rewound", 0, False)]
    assert [event.seq async for event in store.read_standing(log.head)] == [0, 2, 3]


async def test_the_index_of_the_first_format_is_made_again(opened, url, monkeypatch):
    def index_as_it_did(sql):
        for seq, said in enumerate(("network rules", "network cable")):
            sql.run("INSERT INTO texts (time, seq, strand, folded) VALUES (1, ?, 1, ?)", seq, said)
        sql.run("UPDATE strands SET indexed_to = 3")

    with monkeypatch.context() as first:
        first.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        old = await opened(url)
    context = Message.of("network rules", source=Source(kind="loop"))
    await StoredLog(old).say(context, "network cable", Rewound(to=1, dropped=(1,)))
    await old.backend.log.write(index_as_it_did)
    store = await opened(url)
    [matches] = (await store.search_sessions(Query("network"))).sessions
    assert (matches.total, [(hit.seq, hit.dropped) for hit in matches.hits]) == (1, [(1, True)])
    await store.remove("a")
    assert await store.search("network") == []
