import re

import pytest
from rich.cells import cell_len

from perdure.client.chat.painting import paint, prose
from perdure.client.chat.streaming import Streaming
from perdure.client.chat.transcript import Transcript
from perdure.client.items import Reply
from perdure.core import events as ev
from perdure.core.messages import Text
from perdure.core.stream import Frame, TextDelta


def uncoloured(rows):
    return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(rows))


def reply(seq, text):
    return Reply(seq=seq, time=0, content=(Text(text=text),), final=True)


@pytest.mark.parametrize(
    "text",
    [
        "a&#13;b&#x202e;c&#27;[2J",
        "[link](http://x/\x1b]0;t\x07) ![a\x9b](b)",
        "```\x1b[2J\n\x1bc\x01\x02\n```",
        "| a\x1bc | b |\n|---|---|\n| &#12; | \x08 |",
    ],
)
def test_markdown_cannot_spell_a_control_character(text):
    shown = uncoloured(paint(prose(text), 60))
    assert shown.strip() and shown.replace("\n", "").isprintable()


def test_long_lines_wrap_and_lose_nothing():
    rows = paint(prose(f"{'語' * 90}\n\n```py\n{'x' * 200}\n```\n\n<div>kept</div>"), 40)
    shown = uncoloured(rows)
    assert (shown.count("語"), shown.count("x")) == (90, 200)
    assert "<div>kept</div>" in shown
    assert max(map(cell_len, shown.split("\n"))) <= 40


def test_a_command_up_for_approval_is_shown_whole():
    question = ev.Question(id="q", kind="approval", title="Run?", detail="a\x1b[8m" + "\nz" * 500 + "\r")
    shown = uncoloured(paint(Transcript().question(question), 40))
    assert "a\\x1b[8m" in shown and shown.endswith("z\\r") and shown.count("z") == 500


def test_the_end_of_a_long_streaming_code_block_is_still_code():
    streaming = Streaming()
    for text in ["```python\n", *(f"# **note {number}**\n" for number in range(2000))]:
        streaming.add(
            Frame(kind="chunks", stream="m", turn=1, step=1, chunks=(TextDelta(index=0, text=text),))
        )
    rows = streaming.rows((), 80)
    assert uncoloured(rows).endswith("# **note 1999**") and len(rows) < 600


def test_after_a_rewind_nothing_is_repeated_and_what_did_not_come_back_is_retracted():
    transcript = Transcript()
    assert transcript.entry(reply(5, "same")) and transcript.entry(reply(6, "dead"))
    transcript.rewind(5)
    assert transcript.entry(reply(6, "same")) is None
    assert "1 of the entries" in uncoloured(paint(transcript.retraction(), 80))
    assert transcript.entry(reply(7, "same")) and transcript.retraction() is None


def test_an_image_stays_in_its_place_and_shows_its_address():
    [shown] = paint(prose("See ![plot](http://a.test/p.png) here."), 80)
    assert shown.index("See") < shown.index("plot") < shown.index("http://a.test/p.png") < shown.index("here")
