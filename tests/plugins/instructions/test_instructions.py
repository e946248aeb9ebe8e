import re

from perdure.testing import call, calls

USING = ["local", "files", "instructions"]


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
    assert (await session.notices()).count("deep/AGENTS.md: it is not UTF-8") == 1


async def test_links_reach_neither_git_credentials_nor_a_home_kept_in_git(world, model, put, monkeypatch):
    monkeypatch.setenv("HOME", str(world.cwd))
    download = put("download/README", "").parent
    (download / "AGENTS.md").symlink_to(put(".netrc", "hunter2"))
    (download / "CLAUDE.md").symlink_to(put("download/vendor/.git/config", "hunter2"))
    model.add("Done.")
    session = await world.run(using=USING, cwd=str(download))

    assert "hunter2" not in model.requests[0].text
    assert re.search("AGENTS.md.*out of the project.\n.*CLAUDE.md.*into .git", await session.notices())


async def test_broad_instructions_give_way_when_the_window_is_small(world, model, put):
    put("AGENTS.md", "rule-root")
    put("app/AGENTS.md", "rule-app " + "x" * 30_000)
    model.add("Done.")
    session = await world.run(using=USING, cwd=str(world.cwd / "app"), context_window=8000)

    instructions = model.requests[0].texts()[-1]
    assert re.findall(r"rule-\w+", instructions) == ["rule-app"] and len(instructions) < 7200
    assert [line.split()[0] for line in (await session.notices()).splitlines()] == ["Skipped", "Shortened"]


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
    told = await session.notices()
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
    assert re.search("Shortened .*big.md.*\n.*Skipped .*more.md", await session.notices())
