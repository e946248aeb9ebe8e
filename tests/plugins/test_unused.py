from perdure.testing import call
from support.plugins import installed

ALL = ["jobs", "images", "web", "todo", "questions", "plan", "goals", "schedule", "title", "switch"]


async def test_features_that_are_not_used_cost_no_event_activity_or_timer(world, model):
    async def trace(*plugins):
        model.add(call("bash", command="true"), "Done.")
        session = await world.run(using=["local", "shell", *plugins])
        await session.signal("close")
        await session.handle.result()
        [history] = await session.histories()
        activities = [e.activity_task_scheduled_event_attributes.activity_type.name for e in history.events]
        timers = sum(e.HasField("timer_started_event_attributes") for e in history.events)
        return await session.types(), list(filter(None, activities)), timers

    assert await trace(*installed(*ALL)) == await trace()
