import re

from perdure.core.config import config_folder
from perdure.core.registry import PluginDefinition
from perdure.testing import call, calls
from support.world import unique

USING = ["local", "files", "skills"]
SKILL = "---\nname: {name}\ndescription: Déploie {name}.\n{more}---\nRun the {name} script."


def skill(name, more=""):
    return SKILL.format(name=name, more=more)


async def test_skills_are_listed_by_priority_loaded_afresh_and_started_by_command(world, model, put):
    put(".agents/skills/deploy/SKILL.md", skill("deploy", "user-invocable: false\n"))
    put(config_folder() / "skills/deploy.md", "---\ndescription: Shadowed.\n---")
    put("../user/.agents/skills/release.md", skill("release", "disable-model-invocation: true\n"))
    shipper = PluginDefinition(unique("shipper"), prompts={"skill-shipped": skill("shipped")})
    world.services.registry.add(shipper)

    def after_edit(_):
        put(".agents/skills/deploy/SKILL.md", skill("deploy", "user-invocable: false\n") + " Twice.")
        return calls(*(call("skill", name=name) for name in ("deploy", "shipped", "release")))

    model.add(after_edit, "Done.", "Released.")
    session = await world.run(using=[*USING, shipper.name])
    assert "- deploy: Déploie deploy.\n- shipped: Déploie shipped.\n</skills>" in model.requests[0].text
    deploy, shipped, release = await session.results()
    assert "script. Twice." in deploy.message.text and "skills/deploy" in deploy.message.text
    assert "shipped script" in shipped.message.text and release.error.code == "UNKNOWN_SKILL"

    assert (await world.client.command(session.id, "skill", "deploy")).kind == "error"
    assert (await world.client.command(session.id, "release", "version 2")).kind == "success"
    assert (await session.rest()).last_answer == "Released."
    assert re.search("/release version 2.*Run the release script", model.requests[-1].text, re.DOTALL)


async def test_a_description_may_hold_a_colon_and_1024_characters(world, model, put):
    put(
        ".claude/skills/pdf.md",
        '---\r\ndescription: Use when: the user says "PDF"\r\n  or: scan\r\n---\r\nGo.',
    )
    put(".claude/skills/long.md", f"---\ndescription: {'x' * 1024}\n---\nGo.")
    model.add("Done.")
    await world.run(using=USING)
    assert '- pdf: Use when: the user says "PDF" or: scan\n' in model.requests[0].text
    assert f"- long: {'x' * 1024}\n" in model.requests[0].text
