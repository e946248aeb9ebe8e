from perdure.client.follow import LiveOutput
from perdure.core import events as ev
from perdure.core.messages import Message, ToolResult
from perdure.core.stream import Frame
from perdure.core.wire import Status

RUNNING = Status(id="a", status="running", turn=1, step=2)


def frame(kind, stream, step=2, **more):
    return Frame(kind=kind, stream=stream, turn=1, step=step, **more)


def passed(live, *frames, status=RUNNING):
    return [(one.kind, one.text or one.stream) for one in live.fresh(frames, status)]


def test_a_reply_that_is_in_the_log_is_not_streamed_again():
    live = LiveOutput()
    assert passed(live, frame("start", "r")) == [("start", "r")]
    reply = ev.AssistantMessage(turn=1, step=2, message=Message.of("hi", id="r", role="assistant"))
    live.settle(ev.Event.of(reply, 5, 0, "append"))
    assert passed(live, frame("chunks", "r"), frame("end", "r")) == [("end", "r")]


def test_a_lost_worker_that_streams_on_is_not_heard_once_another_has_taken_over():
    frames = [frame("start", "old"), frame("start", "new"), frame("chunks", "old"), frame("chunks", "new")]
    assert passed(LiveOutput(), *frames) == [("start", "old"), ("start", "new"), ("chunks", "new")]


def test_frames_left_over_from_an_earlier_step_or_an_ended_turn_are_dropped():
    assert passed(LiveOutput(), frame("start", "r", step=1)) == []
    assert passed(LiveOutput(), frame("start", "r"), status=RUNNING.replace(status="idle")) == []


def test_output_that_a_new_worker_repeats_is_shown_once_and_none_after_the_result():
    live = LiveOutput()
    pieces = [(0, "one "), (0, "one "), (2, "e two"), (9, "!")]
    frames = [frame("output", "k", call_id="c", offset=offset, text=text) for offset, text in pieces]
    assert "".join(text for _, text in passed(live, *frames[:3])) == "one two"
    result = Message(role="tool", content=(ToolResult(call_id="c", content=()),))
    live.settle(ev.Event.of(ev.ToolAnswered(turn=1, step=2, name="bash", message=result), 5, 0, "append"))
    assert passed(live, frames[3]) == []
