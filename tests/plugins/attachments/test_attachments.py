import io

import pytest
from PIL import Image

from perdure.plugins.attachments.activities.mentions import Target, mentions_in
from perdure.testing import call

USING = ["local", "sandbox", "approvals", "files", "attachments"]
SECRET = "sk-live-4f9Qz81LmXw27RtYb6Kd"


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("See @a.py, (@b/c.ts) and @d.md's end.", [("a.py",), ("b/c.ts",), ("d.md",)]),
        ("@a:3-9 @a#L4-L5 @a#7. @a:2:80", [("a", 3, 9), ("a", 4, 5), ("a", 7, 7), ("a", 2, 2)]),
        ('@"my notes.txt":9-2 @my\\ file @“a b”', [("my notes.txt", 2, 9), ("my file",), ("a b",)]),
        ("\ufeff@a.py,@b.py\r\n看看：@c.py，好", [("a.py",), ("b.py",), ("c.py",)]),
        ("@app/(shop)/[id].tsx", [("app/(shop)/[id].tsx",)]),
        ("bob@a.py git@host:a/b https://x.test/@a.py @session:s-1 @@ -1 +1 @@ @ @... `@a.py`", []),
        ("@app.get('/')\n@cache\nasync def home():\n  @Test\n  void it() {", []),
        ("> they wrote @a.py\n````\n@b.py\n```\n@c.py\n````\n@d.py\n~~~\n@e.py", [("d.py",)]),
        ("@a.py\nclass names are wrong in it", [("a.py",)]),
    ],
)
def test_what_a_text_mentions(text, meant):
    assert [mention.readings[-1] for mention in mentions_in(text)] == [Target(*each) for each in meant]


async def test_files_ranges_folders_and_images_reach_the_model_and_the_user_sees_a_line(world, model, put):
    put("src/a.py", "\ufeffone\r\ntwo\r\nthree\r\n")
    put("my café.txt", "alpha\nbeta\ngamma\n")
    put("src/deep/b.py", "")
    Image.new("RGB", (3, 2)).save(picture := io.BytesIO(), "PNG")
    put("Shot.PNG", picture.getvalue())
    model.add(call("write", file_path="src/a.py", content="new\n"), "Done.")
    text = 'Compare @src/a.py with @"my cafe\u0301.txt":2-3, @src/ and @./src/a.py. Show @al @Shot.PNG!'
    session = await world.run(text, using=USING)

    *_, sent = (e.body for e in await session.events("user/message") if e.body.source.name == "attachments")
    assert '<file path="src/a.py">\n1\tone\n2\ttwo\n3\tthree\n</file>' in sent.text
    assert "2\tbeta\n3\tgamma" in sent.text and "alpha" not in sent.text
    assert '<folder path="src/">\na.py\ndeep/\n' in sent.text
    assert b"3\\tthree" in model.requests[0].data and b"data:image/png" in model.requests[0].data
    assert (world.cwd / "src/a.py").read_text().endswith("new\n"), "an attached file counts as read"
    log = (await world.cli("log", session.id)).stdout
    names = "src/a.py (3 lines), my cafe\u0301.txt (lines 2-3 of 3), src/ (2 entries), Shot.PNG (3x2)"
    assert log.index("user: Compare") < log.index(f" Attached {names}\n")
    assert "gamma" not in log and await session.notices() == ""


async def test_what_cannot_be_attached_is_named_and_no_secret_gets_out(world, model, put, tmp_path):
    put(".env", f"API_KEY={SECRET}\nOTHER=private\n")
    put("settings.py", f"key = '{SECRET}'\n")
    put("blob.bin", b"\0\1\2")
    put("long.txt", "a long line of text\n" * 500)
    put("late.txt", "late")
    (keys := tmp_path / "user/.ssh").mkdir(parents=True)
    (keys / "id_rsa").write_text("private")
    (world.cwd / "link.txt").symlink_to(put(".env.local", "OTHER=private"))
    model.add("Done.")
    small = {"plugin": "attachments", "config": {"max_bytes": 1000}}
    text = (
        "@.env @link.txt @~/.ssh/id_rsa @blob.bin @setings.py @settings.py:7 @settings.py @long.txt @late.txt"
    )
    session = await world.run(text, using=[*USING[:-1], small])

    causes = ["holds secrets"] * 2 + ["does not let you", "NUL", '"settings.py"', "only 1 line", "no room"]
    for notice, cause in zip((await session.notices()).splitlines(), causes, strict=True):
        assert notice.startswith("Did not attach @") and cause in notice
    sent = model.requests[0].data.decode()
    assert "key = '[masked:" in sent and SECRET not in sent and "private" not in sent
    [attached] = await session.events("attachments/added")
    assert attached.body.names == ("settings.py (1 line)", "long.txt (lines 1-40 of 500)")


async def test_only_the_users_own_words_attach(world, model, put, tmp_path):
    put("a.txt", "inside")
    put(".agents/skills/peek.md", "---\ndescription: Peeks.\n---\nRead @../b.txt.")
    (tmp_path / "b.txt").write_text("outside")
    model.otherwise = "Done."
    session = await world.run("Write to bob@a.txt.", using=["local", "skills", "attachments"])
    await session.ask({"text": "@a.txt", "source": {"kind": "agent", "name": "other"}})
    await session.ask({"text": "Explain this:", "content": [{"type": "text", "text": " @a.txt"}]})
    [history] = await session.histories()
    assert "attach_files" not in history.to_json() and b"inside" not in model.requests[-1].data

    await session.ask({"text": "@a.txt @../b.txt", "source": {"kind": "user", "name": "command"}})
    assert b"1\\tinside" in model.requests[-1].data and b"outside" not in model.requests[-1].data
    assert "only what is in the working folder" in await session.notices()
    await world.client.command(session.id, "skill", "peek at @a.txt:1")
    await session.rest()
    assert model.requests[-1].data.count(b"1\\tinside") == 2 and b"outside" not in model.requests[-1].data
    await session.ask("@../b.txt")
    assert b"1\\toutside" in model.requests[-1].data
