import re
from itertools import pairwise

import pytest

from perdure.core.config import config_folder
from perdure.core.registry import PluginDefinition
from perdure.testing import call, calls
from support.world import unique

USING = ["local", "files", "instructions", "skills", "environment", "repeat"]
SKILL = "---\nname: {name}\ndescription: Déploie {name}.\n{more}---\nRun the {name} script."


@pytest.fixture
def put(world, tmp_path, monkeypatch):
    """Write a file in a project that is a git repository."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (world.cwd / ".git").mkdir()
    written = []

    def put(name, content):
        path = world.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        written.append(path)
        return path

    yield put
    for path in written:
        path.unlink(missing_ok=True)


def skill(name, more=""):
    return SKILL.format(name=name, more=more)


async def notices(session):
    return "\n".join(event.body.text for event in await session.events("agent/notice"))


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
    prompt, facts, instructions = model.requests[0].texts("user")
    assert prompt == "Hello."
    assert re.findall(r"rule-\w+", instructions) == ["rule-user", "rule-root", "rule-app"]
    assert re.search(r"Date: \d{4}-\d\d-\d\d \(UTC.*\)\nPlatform: \w+", facts)
    assert f"Git repository: {world.cwd}" in facts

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


async def test_a_folders_instructions_come_with_the_first_file_touched_there(world, model, put):
    put("lib/AGENTS.md", "rule-lib")
    put("lib/deep/claude.md", "rule-deep")
    put("lib/deep/AGENTS.md", "é".encode("latin-1"))
    put("other/AGENTS.md", "rule-other")
    put("lib/deep/a.py", "a")

    def read():
        return call("read", file_path="lib/deep/a.py")

    def after_removal(_):
        (world.cwd / "lib/AGENTS.md").unlink()
        return call("write", file_path="lib/new.py", content="b")

    model.add(calls(read(), read(), call("read", file_path="other/none")), read(), after_removal, "Done.")
    session = await world.run(using=USING)
    assert re.findall(r"rule-\w+", model.requests[-1].text) == ["rule-lib", "rule-deep"]
    assert f"files in {world.cwd / 'lib'} are gone" in model.requests[-1].texts()[-1]
    assert (await notices(session)).count("deep/AGENTS.md: it is not UTF-8") == 1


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
    told = (await notices(session)).splitlines()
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
    assert (await notices(session)).count("leads out of the project") == 4


async def test_links_reach_neither_git_credentials_nor_a_home_kept_in_git(world, model, put, monkeypatch):
    monkeypatch.setenv("HOME", str(world.cwd))
    download = put("download/README", "").parent
    (download / "AGENTS.md").symlink_to(put(".netrc", "hunter2"))
    (download / "CLAUDE.md").symlink_to(put("download/vendor/.git/config", "hunter2"))
    model.add("Done.")
    session = await world.run(using=USING, cwd=str(download))

    assert "hunter2" not in model.requests[0].text
    assert re.search("AGENTS.md.*out of the project.\n.*CLAUDE.md.*into .git", await notices(session))


async def test_broad_instructions_give_way_when_the_window_is_small(world, model, put):
    put("AGENTS.md", "rule-root")
    put("app/AGENTS.md", "rule-app " + "x" * 30_000)
    model.add("Done.")
    session = await world.run(using=USING, cwd=str(world.cwd / "app"), context_window=8000)

    instructions = model.requests[0].texts()[-1]
    assert re.findall(r"rule-\w+", instructions) == ["rule-app"] and len(instructions) < 7200
    assert [line.split()[0] for line in (await notices(session)).splitlines()] == ["Skipped", "Shortened"]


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


async def test_identical_calls_earn_reminders_until_the_user_speaks(world, model, put):
    put("a", "text")
    orders = [{"file_path": "a", "limit": 1}, {"limit": 1, "file_path": "a"}]
    model.add(*(call("read", **orders[index % 2]) for index in range(4)))
    model.add(calls(call("read", **orders[0]), call("read", **orders[0])), "Done.")
    model.add(call("read", **orders[0]), call("read", **orders[0]), "Done.")
    session = await world.run(using=USING)
    await session.ask()

    assert re.findall(r"same call (\d) times", model.requests[-1].text) == ["3", "6"]
    assert not any(result.error for result in await session.results())


async def test_imports_are_followed_for_four_hops_within_the_project(world, model, put):
    put("AGENTS.md", "rule-agents")
    lines = [
        "@AGENTS.md",
        "- See @docs/hop1.md, **@docs/__x__.txt** and (@docs/two\\ café.md#part).",
        "Ask @alice or me@docs/code.md about @types/node, `@docs/code.md` and @/components/Button.",
        "```\n@docs/code.md\n```",
        "@../outside.md @.env @docs/link.md @.git/config @docs/gone.md",
        "rule-claude",
    ]
    put("CLAUDE.md", b"\xef\xbb\xbf" + "\r\n\r\n".join(lines).encode())
    for hop in range(1, 6):
        put(f"docs/hop{hop}.md", f"rule-hop{hop} @hop{hop + 1}.md @hop1.md @../CLAUDE.md")
    put("docs/__x__.txt", "rule-x")
    put("docs/two café.md", "rule-two")
    for name in ("docs/code.md", "../outside.md", ".env", ".git/config"):
        put(name, "rule-never")
    for link in ("docs/link.md", "CLAUDE.local.md"):
        (world.cwd / link).symlink_to(world.cwd / ".env")
    put("app/CLAUDE.md", "@style.md")
    put("app/style.md", "rule-style")
    put("app/main.py", "pass")
    model.add(call("read", file_path="app/main.py"), "Done.")
    session = await world.run(using=USING)

    found = re.findall(r"rule-(\w+)", model.requests[1].text)
    assert found == ["agents", "hop4", "hop3", "hop2", "hop1", "x", "two", "claude", "style"]
    told = await notices(session)
    for cause in (
        "hop5.md: .*4 hops",
        "outside.md .*outside",
        ".env: .*credentials",
        "gone.md .*no such file",
    ):
        assert re.search(cause, told)
    assert "alice" not in told and "Button" not in told


async def test_an_import_never_crowds_out_an_instruction_file(world, model, put):
    put("AGENTS.md", "rule-agents")
    put("CLAUDE.md", "rule-claude @big.md @more.md")
    put("big.md", "rule-big " + "x" * 100_000)
    put("more.md", "rule-more " + "y" * 1000)
    model.add("Done.")
    session = await world.run(using=USING)
    assert re.findall(r"rule-(\w+)", model.requests[0].text) == ["agents", "big", "claude"]
    assert len(model.requests[0].texts("user")[-1]) < 67_000
    assert re.search("Shortened .*big.md.*\n.*Skipped .*more.md", await notices(session))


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
