import pytest

from perdure.core.blobs import offload
from perdure.core.errors import TooLarge
from perdure.core.events import AssistantMessage, SystemMessage, ToolAnswered
from perdure.core.messages import Message, Source, Text, ToolCall, ToolResult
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
        at(AssistantMessage, ToolCall(id="1", name="grep", arguments='{"pattern": "n\\u00e9edle"}')),
        at(ToolAnswered, ToolResult(call_id="1", content=(Text(text=long),)), name="grep"),
        blobs=blobs,
    )
    result, call = await store.search("needle")
    assert (call.type, call.snippet) == ("assistant/message", "néedle")
    assert result.type == "tool/result"
    assert "ßß the Needle .." in result.snippet
    assert await store.search("beyond") == []
