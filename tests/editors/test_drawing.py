"""Replies, calls and prompts, with no agent."""

import pytest
from acp import schema

from perdure.activities.workspace.text import unified_diff
from perdure.client.acp.calls import Card
from perdure.client.acp.drawing import Drawing
from perdure.client.acp.markdown import literal
from perdure.client.acp.prompts import Typed
from perdure.client.acp.replies import AGAIN, Streamed
from perdure.client.items import Call, Reply, Request
from perdure.core.errors import SetupError
from perdure.core.messages import Text
from perdure.core.stream import Frame, TextDelta

AT = {"seq": 1, "time": 1}
BASH = Call(**AT, id="c", name="bash", terminal=True)


def link(uri):
    return schema.ResourceContentBlock(name="it", uri=uri)


def diffs(diff):
    card = Card("c", "/work").end(BASH.replace(diff=diff, path="/work/a"))
    return [
        (one.path, one.old_text, one.new_text, at.line)
        for one, at in zip(card.content, card.locations, strict=True)
    ]


@pytest.mark.parametrize(
    ("attempts", "logged", "shown"),
    [
        ([], "One two.", "One two."),
        ([["One", " tw"]], "One two.", "One two."),
        ([["One", " tw"], ["O", "ne", " ", "two", "."]], "One two.", "One two."),
        ([["One two"], ["On"], []], "One two.", "One two."),
        ([["\n", "\nOne", "\n"]], "One", "One\n"),
        ([["One two"], ["One", " three"]], "One three.", f"One two{AGAIN}One three."),
        ([["One"], ["Two"], ["Tw", "o."]], "Two.", f"One{AGAIN}Two."),
        ([["One"]], "Two.", f"One{AGAIN}Two."),
    ],
)
def test_an_attempt_that_starts_again_sends_only_what_is_new(attempts, logged, shown):
    streamed, sent = Streamed(), []
    for texts in attempts:
        sent += streamed.add(start := Frame(kind="start", stream="same", turn=1, step=1))
        for text in texts:
            sent += streamed.add(start.replace(kind="chunks", chunks=(TextDelta(index=0, text=text),)))
    sent += streamed.finish((Text(text=logged),))
    assert "".join(chunk.content.text for chunk in sent) == shown


def test_a_dead_branch_is_not_drawn_twice_and_what_it_lost_is_told():
    drawing = Drawing("/work")
    kept, lost = (Reply(seq=seq, time=1, content=(Text(text=f"{seq}"),), final=False) for seq in (5, 6))
    assert [len(drawing.item(item, {})) for item in (kept, lost)] == [1, 1]
    drawing.rewind(5)
    assert drawing.item(kept, {}) == []
    assert "1 of the entries" in next(drawing.retraction()).content.text


def test_a_call_id_that_comes_again_gets_a_card_of_its_own_and_output_streams_into_it():
    drawing, cards = Drawing("/work"), []
    for step in (1, 2):
        drawing.item(Request(**AT, turn=1, step=step), {})
        cards += drawing.item(BASH, {})
    for text in ("10%", "\r\x1b[31m90%\n```"):
        (update,) = drawing.frame(Frame(kind="output", stream="k", turn=1, step=2, call_id="c", text=text))
    assert cards[0].tool_call_id != cards[1].tool_call_id == update.tool_call_id
    assert update.content[0].content.text == "````\n90%\n```\n````"


def test_each_hunk_is_a_diff_in_its_own_file():
    assert diffs(unified_diff(b"", b"new\n", 999)) == [("/work/a", None, "new\n", 1)]
    first, second = unified_diff(b"a\r\n-- b\r\n", b"a\r\n", 999), unified_diff(b"c\n", b"@@\n", 999)
    assert diffs(f"--- x\n{first}\n--- /y\n{second}") == [
        ("/work/x", "a\n-- b\n", "a\n", 2),
        ("/y", "c\n", "@@\n", 1),
    ]


def test_a_diff_that_was_cut_is_shown_as_text():
    card = Card("c", "/work").end(BASH.replace(diff=unified_diff(b"a\n" * 9, b"b\n" * 9, 50), path="/work/a"))
    assert card.content[0].content.text.startswith("```diff\n@@")


@pytest.mark.parametrize("text", ["![x](http://example.com/x)", "<b>", "# One", "- one", "a\nb"])
def test_what_is_not_the_models_is_never_markup(text):
    assert literal(text) == f"```\n{text}\n```"


@pytest.mark.parametrize(
    ("uri", "text"),
    [
        ("file:///a/caf%C3%A9%20x.py", '@"/a/café x.py"'),
        ("FILE://localhost/a.py?symbol=f#L3:9", '@"/a.py":3-9'),
        ("file:///a.py#L3-L9", '@"/a.py":3-9'),
        ("file:///a.py#L3", '@"/a.py":3'),
        ("https://example.com/a#L3", "https://example.com/a#L3"),
    ],
)
def test_a_link_to_a_file_is_a_mention(uri, text):
    assert Typed.of([schema.TextContentBlock(text="See"), link(uri)]).text == f"See {text}"


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (schema.AudioContentBlock(data="", mime_type="audio/wav"), "audio"),
        (schema.ImageContentBlock(data="é", mime_type="image/png"), "image 1 is not base64"),
        (
            schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents(uri="x:y", blob="")),
            "x:y is neither",
        ),
    ],
)
def test_what_cannot_be_sent_is_refused_with_the_cause(part, cause):
    with pytest.raises(SetupError, match=cause):
        Typed.of([part])
