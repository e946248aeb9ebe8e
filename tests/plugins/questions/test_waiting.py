import re
import time

from perdure.testing import call, calls
from support.waiting import eventually


async def test_every_kind_of_waiting_outlives_the_worker(mortal, model):
    """One session waits for an answer with a job, a schedule, a goal and todos; another for a plan review."""
    script = "echo once >> runs; until [ -e go ]; do sleep 0.05; done; echo built; touch ended"
    model.add(call("exit_plan_mode", plan="# Rebuild"))
    planner = await mortal.start(using=["plan"])
    await mortal.client.command(planner.id, "plan", "Think first.")
    await planner.when(lambda status: status.questions)

    model.add(
        calls(
            call("todo_write", todos=[{"content": "Build", "status": "in_progress"}]),
            call("bash", command=script, run_in_background=True),
            call("create_goal", objective="Ship it."),
            call("schedule_create", prompt="Look at the clock.", after_seconds=3),
            call("ask_user_question", questions=[{"id": "name", "question": "Which name?"}]),
        )
    )
    using = ["local", "shell", "jobs", "todo", "questions", "goals", "schedule"]
    session = await mortal.start("Ship it.", using=using)
    before = await session.when(lambda status: status.questions)

    mortal.worker.kill()
    (mortal.cwd / "go").touch()
    await eventually((mortal.cwd / "ended").exists)
    await eventually(lambda: time.time() > before.plugins["schedule"]["schedules"][0]["due"] / 1000)
    mortal.worker.start()

    await session.until("job/end")
    after = await session.status()
    assert (after.questions, after.plugins["todo"]) == (before.questions, before.plugins["todo"])

    def reply(request):
        if goal := re.search(r"goal_id (\S+), revision 1", request.texts()[-1]):
            return call("update_goal", goal_id=goal[1], revision=1, action="complete")
        return "Fine."

    model.add(call("job_output", job_id="job-1"), *[reply] * 5)
    await session.signal("answer", "Perdure")
    assert (await session.rest()).plugins["goals"]["phase"] == "complete"
    told = model.requests[-1].text
    parts = ['"custom":"Perdure"', "<job-notice>", "built\n[completed]", "<scheduled-prompt>", "<goal-round>"]
    assert [told.count(part) for part in parts] == [1] * len(parts)
    assert (mortal.cwd / "runs").read_text() == "once\n"

    assert (await planner.status()).plugins == {"plan": {"active": True}}
    await planner.signal("answer", "approve")
    status = await planner.rest()
    assert (status.plugins, status.last_answer) == ({}, "Fine.")
