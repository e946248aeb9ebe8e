"""The shipped profiles and bundles."""

from perdure.activities.composition import compose
from perdure.client.configuration import inventory
from perdure.core.config import Settings
from perdure.core.options import Options
from perdure.core.stacking import files_of, with_defaults
from perdure.testing import call


async def test_a_review_cannot_write_and_a_flag_overrides_an_unattended_budget(world, model):
    model.add(call("bash", command="echo changed > a.txt"), "No findings.", "Done.")
    await world.run("Review.", profile="review")
    assert {"read", "grep"} <= set(model.requests[0].tools) and "edit" not in model.requests[0].tools
    assert "# You are reviewing" in model.requests[0].texts("system")[0]
    assert not (world.cwd / "a.txt").exists()

    status = await (await world.run("Work.", profile="unattended", max_steps=7)).status()
    assert "edit" in model.requests[-1].tools and "ask_user_question" not in model.requests[-1].text
    assert "# Nobody is watching" in model.requests[-1].texts("system")[0]
    limits = {name: meter["limit"] for name, meter in status.plugins["budget"].items()}
    assert limits == {"steps": 7, "time": 14400}


def test_they_fit_every_shipped_preset_are_listed_and_give_way_to_the_users_own(
    services, tmp_path, monkeypatch
):
    monkeypatch.setenv("PERDURE_CONFIG", str(tmp_path / "config.toml"))
    for preset in files_of("preset"):
        for profile, entry in {"review": "reviewer", "unattended": "unattended"}.items():
            options = Options(preset=preset, profile=profile)
            assert compose(Settings(), services.registry, options, depth=0).entry(entry)
    own = Settings.model_validate({"profiles": {"review": {"description": "Mine.", "effort": "low"}}})
    options = with_defaults(own, Options(profile="review"))
    assert (options.effort, options.permission) == ("low", None)
    rows = [line.split(maxsplit=2)[:2] for line in inventory(own, services.registry).splitlines()]
    assert ["review", "Mine."] in rows and ["reviewer", "Asks"] in rows and ["unattended", "For"] in rows
