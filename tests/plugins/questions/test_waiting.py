import re
import time

from perdure.testing import call, calls
from support.plugins import installed
from support.waiting import eventually

BUILD = "echo once >> runs; until [ -e go ]; do sleep 0.05; done; echo built; touch ended"
BEGUN = {
    "jobs": call("bash", command=BUILD, run_in_background=True),
    "todo": call("todo_write", todos=[{"content": "Build", "status": "in_progress"}]),
    "goals": call("create_goal", objective="Ship it."),
    "schedule": call("schedule_create", prompt="Look at the clock.", after_seconds=3),
    "questions": call("ask_user_question", questions=[{"id": "name", "question": "Which name?"}]),
}
TOLD = {
    "jobs": ["<job-notice>", "built\n[completed]"],
    "goals": ["<goal-round>"],
    "schedule": ["<scheduled-prompt>"],
    "questions": ['"custom":"Perdure"'],
}


async def test_every_kind_of_waiting_outlives_the_worker(mortal, model):
    """One session waits for an answer with a job, a schedule, a goal and todos; another for a plan review."""
    model.add(call("exit_plan_mode", plan="# Rebuild"))
    planner = await mortal.start(using=["plan"])
    await mortal.client.command(planner.id, "plan", "Think first.")
    await planner.when(lambda status: status.questions)

    using = installed(*BEGUN)
    model.add(calls(*map(BEGUN.get, using)))
    session = await mortal.start("Ship it.", using=["local", "shell", *using])
    before = await session.when(lambda status: status.questions)

    mortal.worker.kill()
    (mortal.cwd / "go").touch()
    if "jobs" in using:
        await eventually((mortal.cwd / "ended").exists)
    if "schedule" in using:
        await eventually(lambda: time.time() > before.plugins["schedule"]["schedules"][0]["due"] / 1000)
    mortal.worker.start()

    if "jobs" in using:
        await session.until("job/end")
        model.add(call("job_output", job_id="job-1"))
    after = await session.status()
    assert after.questions == before.questions
    if "todo" in using:
        assert after.plugins["todo"] == before.plugins["todo"]

    def reply(request):
        if goal := re.search(r"goal_id (\S+), revision 1", request.texts()[-1]):
            return call("update_goal", goal_id=goal[1], revision=1, action="complete")
        return "Fine."

    model.add(*[reply] * 5)
    await session.signal("answer", "Perdure")
    rested = await session.rest()
    if "goals" in using:
        assert rested.plugins["goals"]["phase"] == "complete"
    told = model.requests[-1].text
    parts = [part for name in installed(*TOLD) for part in TOLD[name]]
    assert [told.count(part) for part in parts] == [1] * len(parts)
    if "jobs" in using:
        assert (mortal.cwd / "runs").read_text() == "once\n"

    assert (await planner.status()).plugins == {"plan": {"active": True}}
    await planner.signal("answer", "approve")
    status = await planner.rest()
    assert (status.plugins, status.last_answer) == ({}, "Fine.")
