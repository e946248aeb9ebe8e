import re
from itertools import pairwise

from perdure.core.config import config_folder
from perdure.testing import call, calls
from support.plugins import installed

USING = ["local", "files", "instructions", "skills", *installed("environment")]
SKILL = "---\nname: {name}\ndescription: Déploie {name}.\n{more}---\nRun the {name} script."


def skill(name, more=""):
    return SKILL.format(name=name, more=more)


async def test_instructions_come_once_from_broad_to_specific_and_again_when_they_change(world, model, put):
    files = [
        put(config_folder() / "AGENTS.md", "rule-user"),
        put("AGENTS.md", "rule-root"),
        put("CLAUDE.md", "rule-root"),
        put("app/CLAUDE.local.md", "rule-app {{cwd}}"),
    ]
    put("../AGENTS.md", "rule-outside")
    model.otherwise = "Done."
    session = await world.run("Hello.", using=USING, cwd=str(world.cwd / "app"))
    prompt, *facts, instructions = model.requests[0].texts("user")
    assert (prompt, len(facts)) == ("Hello.", len(installed("environment")))
    assert re.findall(r"rule-\w+", instructions) == ["rule-user", "rule-root", "rule-app"]

    found = len(await session.events("survey/found"))
    await session.ask()
    assert len(await session.events("survey/found")) == found
    assert model.requests[1].text.count("rule-root") == 1
    put("AGENTS.md", "rule-new")
    await session.ask()
    assert "rule-new" in model.requests[2].texts()[-1]
    for file in files:
        file.unlink()
    await session.ask()
    assert "no longer apply" in model.requests[3].texts()[-1]

    assert all(b.messages[: len(a.messages)] == a.messages for a, b in pairwise(model.requests))
    (history,) = await session.histories()
    scheduled = [
        event.activity_task_scheduled_event_attributes.activity_type.name for event in history.events
    ]
    assert scheduled.count("survey") == 4


async def test_files_work_as_people_save_them_or_the_user_is_told_why_not(world, model, put):
    put("agents.MD", "\ufeffcafé\r\nau lait".encode())
    put("CLAUDE.md", "rule".encode("utf-16"))
    put("AGENTS.local.md", "x" * (2 << 20))
    put(".agents/skills/windows/skill.md", ("\ufeff\n" + skill("windows")).replace("\n", "\r\n"))
    put(".agents/skills/Short.MD", "---\nDescription:\xa0>\n  Two\n  lines.\n---")
    put(".agents/skills/wide.md", skill("wide").encode("utf-16-le"))
    put(".agents/skills/bare.md", "Just text.")
    put(".agents/skills/colon.md", "---\ndescription: 'Use when: always\n---\n")
    put(".agents/skills/README.md", "About these skills.")
    model.add(call("skill", name="windows"), call("skill", name="colon"), "Done.")
    session = await world.run(using=USING)

    assert "\ncafé\nau lait\n" in model.requests[0].text
    assert "- short: Two lines.\n- windows: Déploie windows.\n" in model.requests[0].text
    loaded, broken = await session.results()
    assert "\nRun the windows script.\n" in loaded.message.text and "not valid YAML" in broken.message.text
    told = (await session.notices()).splitlines()
    causes = ["CLAUDE.md: it is not UTF-8", "local.md: it is larger", "bare.md: it must start with front"]
    causes += ["colon.md: its front matter is not valid YAML", "wide.md: it is not UTF-8"]
    assert len(told) == len(causes) and all(cause in line for cause, line in zip(causes, told, strict=True))


async def test_links_out_of_the_project_are_not_followed(world, model, put):
    secret = put("../private/key.md", skill("hunter2"))
    put("docs/rules.md", "rule-inside")
    put("lib/a.py", "a")
    (world.cwd / ".agents/skills").mkdir(parents=True)
    (world.cwd / ".claude").mkdir()
    links = {"AGENTS.md": secret, "lib/AGENTS.md": secret, ".agents/skills/key.md": secret}
    for name, target in {**links, ".claude/skills": secret.parent, "CLAUDE.md": "docs/rules.md"}.items():
        (world.cwd / name).symlink_to(target)
    model.add(calls(call("read", file_path="lib/a.py"), call("skill", name="key")), "Done.")
    session = await world.run(using=USING)

    assert "hunter2" not in model.requests[-1].text and "rule-inside" in model.requests[-1].text
    assert (await session.notices()).count("leads out of the project") == 4
