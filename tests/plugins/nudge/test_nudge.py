"""A reply that is no answer, because it is empty or is a tool call as text, does not end the turn."""

import pytest

from perdure.core.extension import tool
from perdure.plugins.nudge.printed_calls import is_printed_call
from perdure.testing import call, say

JSON = '{"name": "look", "arguments": {"path": "a.txt"}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
MARKED = [
    TAGGED,
    f"<tools>{JSON}</tools>",
    f"<tool_call>{JSON[:-1]}",
    '<tool_call>{"arguments": {"path": "a ``` b"}, "name": "look"}</tool_call>',
    "<tool_call>look\n<arg_key>path</arg_key>\n<arg_value>a.txt</arg_value>\n</tool_call>",
    "<function=look>\n<parameter=path>\na.txt\n</parameter>\n</function>\n</tool_call>",
    f"[TOOL_CALLS] [{JSON}]",
    '[TOOL_CALLS]look[ARGS]{"path": "a.txt"}',
    '<|python_tag|>{"name": "look", "parameters": {}}',
    f"<|tool_call|>[{JSON}]",
    '<|tool_call>call:look{path:<|"|>a.txt<|"|>}<tool_call|>',
    '<|tool_call_start|>[look(path="a.txt")]<|tool_call_end|>',
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.look:0<|tool_call_argument_begin|>{}",
    '<\uff5cDSML\uff5ctool_calls>\n<\uff5cDSML\uff5cinvoke name="look">\n</\uff5cDSML\uff5cinvoke>',
    '<|channel|>commentary to=functions.look <|constrain|>json<|message|>{"path": "a.txt"}',
]
BARE = [JSON, f"[{JSON}]", '{"type": "function", "name": "look", "parameters": {}}', '[look(path="a.txt")]']


@tool(brief=True)
async def look(path: str) -> str:
    """Read a file."""
    return "walnut"


USING = ["local", "retry", "nudge", look]


@pytest.mark.parametrize("form", [*MARKED, *BARE])
def test_each_form_is_a_call_unless_it_is_quoted(form):
    for lead in (
        "",
        "\n",
        "The bug is in a.txt.\n\n",
        "I'll see what it contains: ",
        "Je lis le fichier.\r\n",
    ):
        assert is_printed_call(lead + form, ["look"]), lead
    inline = form.replace("\n", " ").replace("`", "")
    for quoted in (
        f"The parser takes this:\n\n````\n{form}\n````",
        f"Der Aufruf sieht so aus:\n\n````json\n{form}\n````",
        f"A call looks like this:\n{form}",
        f"The log contains:\n\n{form}",
        f"It arrives as text: `{inline}`",
        f"It failed on\n> {inline}",
        f"Some models write {inline}",
        f"{inline} is what Qwen writes.",
        f"Voici la trace.\n{form}\nRien de plus.",
    ):
        assert not is_printed_call(quoted, ["look"]), quoted


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"```json\n{JSON}\n```", True),
        (f"Let me open the file.\n```json\n{JSON}\n```", True),
        (f"Let me give an example.\n```json\n{JSON}\n```", False),
        (f"```xml\n{TAGGED}\n```", False),
        (f"{TAGGED}\nI have now read the file.", True),
        (TAGGED.replace("look", "open_file"), True),
        (JSON.replace("look", "get_weather"), False),
        ('{"name": "look", "version": "1.0"}', False),
        ("<tool_call> is the tag that Qwen puts around a call to look (in JSON)", False),
        ("[look](docs/look.md)", False),
        ("", False),
    ],
)
def test_doubtful_replies(text, expected):
    assert is_printed_call(text, ["look"]) is expected


async def test_a_printed_call_is_corrected_once_each_time_and_is_never_the_answer(world, model):
    model.add(TAGGED, call("look", path="a.txt"), JSON, "It says walnut.")
    session = await world.run(using=USING)
    status = await session.status()
    assert (status.last_reason.kind, status.last_answer) == ("completed", "It says walnut.")
    corrected = ["nothing ran" in request.texts()[-1] for request in model.requests]
    assert corrected == [False, True, False, True]

    model.add(TAGGED, TAGGED)
    status = await session.ask()
    assert (status.last_reason.failure.code, model.count) == ("TOOL_CALL_AS_TEXT", 6)
    assert not status.last_answer


async def test_a_model_that_stops_without_a_word_is_asked_once_and_a_lost_reply_is_retried(world, model):
    stop, lost = say("", usage=(9, 1)), say("")
    model.add(call("look", path="a"), lost, say("", reasoning="Hm."), call("look", path="b"), stop)
    session = await world.run(using=USING)
    assert await session.endings() == ["completed"]
    asked = ["had no text" in request.texts()[-1] for request in model.requests]
    assert asked == [False, False, False, True, False]
    assert len(await session.events("agent/notice")) == 1

    model.add(say("", reasoning="Hm.", finish="length"))
    assert ((await session.ask()).last_reason.kind, model.count) == ("max-tokens", 6)
