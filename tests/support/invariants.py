"""What must hold for any log, checked without the product's own fold."""

from collections import Counter


def check_log(events):
    """Seqs are gapless, brackets balance, and every call has one result, in model order."""
    assert [event.seq for event in events] == list(range(len(events)))
    depth, owed = 0, []
    for event in events:
        match event.type:
            case "turn/start" | "step/start":
                assert depth == (event.type == "step/start"), f"{event.seq} opens a bracket out of place"
                depth += 1
            case "step/end" | "turn/end":
                depth -= 1
                assert depth == (event.type == "step/end"), f"{event.seq} closes a bracket out of place"
                assert owed == [], f"{event.seq} leaves calls unanswered"
            case "assistant/message":
                owed = [call.id for call in event.message.tool_calls]
            case "tool/result" if event.surface_op == "append":
                assert event.message.content[0].call_id == owed.pop(0)
    assert depth == 0


def fates(events):
    """How often each message's text was `inserted`, `claimed`, `discarded` and left `queued`."""
    counts = {fate: Counter() for fate in ("inserted", "claimed", "discarded", "queued")}
    lists = {"next-turn": [], "next-step": []}
    for splice in (event.body for event in events if event.type == "agent/inbox/spliced"):
        where = slice(splice.start, splice.start + (splice.removed_count or 0))
        counts["discarded" if splice.outcome else "claimed"].update(lists[splice.target][where])
        lists[splice.target][where] = texts = [message.text for message in splice.inserted]
        counts["inserted"].update(texts)
    counts["queued"].update(lists["next-turn"] + lists["next-step"])
    return counts
