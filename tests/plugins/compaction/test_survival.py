from perdure.testing import Gate, call, hold
from support.plugins import installed

TASK = "Count the walruses."
CONTEXT = {"instructions": "rule-root", "skills": "- count: Counts.", "environment": "Git repository"}


async def test_context_outlives_compaction_a_killed_worker_and_continuing_as_new(mortal, model):
    (mortal.cwd / "AGENTS.md").write_text("rule-root")
    (mortal.cwd / ".agents/skills").mkdir(parents=True)
    (mortal.cwd / ".agents/skills/count.md").write_text("---\ndescription: Counts.\n---\nCount.")
    (mortal.cwd / "data").write_text("walrus\n" * 300)
    gate = Gate()
    summaries = iter([hold(gate, "Half of a")])
    steps = iter([*(call("read", file_path="data") for _ in range(9)), "Many.", "```json\n300\n```"])

    def answer(request):
        asks_for_summary = "about to be replaced with a summary" in request.texts()[-1]
        return next(summaries, "SUMMARY") if asks_for_summary else next(steps)

    model.otherwise, model.context_window = answer, 5000
    using = ["local", "files", *installed(*CONTEXT, "repeat"), "compaction", "output_schema"]
    # The window is left unknown, so that each compaction comes between a refused request and its retry.
    session = await mortal.start(TASK, using=using, output_schema={"type": "integer"}, history={"events": 30})
    await gate.wait()
    mortal.worker.kill()
    mortal.worker.start()
    status = await session.rest()

    assert (status.last_answer, status.last_reason.kind) == ("300", "completed")
    for request in model.requests:
        if "about to be replaced" not in request.text:
            for part in (TASK, *map(CONTEXT.get, installed(*CONTEXT))):
                assert request.text.count(part) == 1, (request.number, part)
    assert "SUMMARY" in model.requests[-1].text and "Half of a" not in model.requests[-1].text
    reminders = [
        event for event in await session.events("user/message") if event.body.source.name == "repeat"
    ]
    assert len(reminders) == (3 if installed("repeat") else 0)
    assert len(await session.events("survey/found")) == len(installed(*CONTEXT))
    assert len(await session.histories()) > 2
    assert "count" in [command.name for command in status.commands]
