import re


async def test_the_model_is_told_the_date_the_platform_and_the_repository(world, model, put):
    model.add("Done.")
    await world.run(using=["local", "environment"], cwd=str(put("app/a.py", "").parent))
    _, facts = model.requests[0].texts("user")
    assert re.search(r"Date: \d{4}-\d\d-\d\d \(UTC.*\)\nPlatform: \w+", facts)
    assert f"Git repository: {world.cwd}" in facts
