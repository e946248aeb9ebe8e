import os
import random
import stat

import pytest

from perdure.activities.workspace import reading
from perdure.activities.workspace.reading import Window
from perdure.activities.workspace.text import replace_text, rewrite_text, unified_diff

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc\n", b"a\nB\nnew\nc\n"),
        (b"a\r\nb\r\nc\r\n", b"a\r\nB\r\nnew\r\nc\r\n"),
        (BOM + b"a\r\nb\r\nc", BOM + b"a\r\nB\r\nnew\r\nc"),
        (b"a\nb\r\nc\n", b"a\nB\r\nnew\r\nc\n"),
        (b"caf\xe9\r\na\nb\nc", b"caf\xe9\r\na\nB\nnew\nc"),
    ],
)
async def test_an_edit_changes_no_byte_but_those_asked_for(tools, before, after):
    path = tools.put("f", before)
    shown = (await tools("read", file_path="f")).text
    assert "\r" not in shown and "\ufeff" not in shown and "\tb\n" in shown
    assert ("not UTF-8" in shown) == (b"\xe9" in before)
    output = await tools("edit", file_path="f", old_string="a\nb\nc", new_string="a\nB\nnew\nc")
    assert path.read_bytes() == after
    assert output.meta["path"] == str(path) and "\n-b\n+B\n+new\n c" in output.meta["diff"]


def test_any_mix_of_line_ends_survives_a_change_to_one_line():
    rng = random.Random(1)
    for _ in range(300):
        lines = [f"<{n}>".encode() + rng.choice([b"\n", b"\r\n"]) for n in range(rng.randint(1, 12))]
        data, index = b"".join(lines), rng.randrange(len(lines))
        old = "\n".join(f"<{n}>" for n in range(rng.randint(0, index), rng.randint(index + 1, len(lines))))
        expected = data.replace(f"<{index}>".encode(), b"X")
        assert (
            replace_text(data, old, old.replace(f"<{index}>", "X"), everywhere=False, name="f")[0] == expected
        )
        assert rewrite_text(data, expected.decode().replace("\r", ""), "f") == expected


def test_lines_between_two_distant_changes_keep_their_ends():
    rng = random.Random(1)
    middle = b"".join(b"%d%b" % (n % 700, rng.choice([b"\n", b"\r\n"])) for n in range(5000))
    expected = b"new\nfirst\n" + middle + b"end\n"
    data = b"old\n" + middle + b"last\n"
    assert middle in rewrite_text(data, expected.decode().replace("\r", ""), "f")


def test_each_of_many_replacements_takes_the_end_of_its_own_line():
    new, count = replace_text(b"a,b,c\r\nd,e\nf,g\r\nh,i", ",", "\n", everywhere=True, name="f")
    assert (new, count) == (b"a\r\nb\r\nc\r\nd\ne\nf\r\ng\r\nh\r\ni", 5)


def test_a_window_shows_the_same_lines_however_the_file_is_cut_into_chunks():
    rng = random.Random(2)
    for _ in range(1000):
        text = "".join(rng.choices(["é", "x", "\n", "\r\n"], k=rng.randint(0, 30)))
        data, size = text.encode(), rng.randint(1, 12)
        window = Window(rng.randint(1, 8), rng.randint(1, 5), 100, 10_000)
        for start in range(0, len(data), size):
            window.feed(data[start : start + size])
        window.finish()
        assert window.lines == text.splitlines()[window.first - 1 :][: window.max_lines]
        assert window.total == len(text.splitlines())


def test_a_diff_has_true_line_numbers_deep_in_a_long_file():
    before = "".join(f"{n}\n" for n in range(1, 100_001)).encode()
    diff = unified_diff(before, before.replace(b"\n70000\n", b"\nX\nY\n"), 2000)
    assert diff == "@@ -69997,7 +69997,8 @@\n 69997\n 69998\n 69999\n-70000\n+X\n+Y\n 70001\n 70002\n 70003"
    assert len(unified_diff(b"", before, 2000)) == 2000


async def test_a_change_keeps_the_mode_and_goes_through_a_link(tools):
    script = tools.put("bin/run", BOM + b"old\r\n")
    script.chmod(0o751)
    (tools.cwd / "link").symlink_to("bin/run")
    await tools("read", file_path="link")
    await tools("write", file_path="bin/run", content="new\nnew\n")
    output = await tools("edit", file_path="link", old_string="new", new_string="é", replace_all=True)
    assert output.text == "Edited link in 2 places."
    assert script.read_bytes() == BOM + "é\r\né\r\n".encode()
    assert stat.S_IMODE(script.stat().st_mode) == 0o751 and (tools.cwd / "link").is_symlink()
    assert list(script.parent.iterdir()) == [script]


async def test_a_program_gets_the_text_of_a_change_as_its_prompt_declares(tools):
    output = await tools.attempt("write", tools.request(file_path="f", content="a").replace(nested=True))
    assert (output.value, output.text) == (None, "Created f.")


async def test_only_the_version_that_this_session_saw_can_be_replaced(tools):
    async def code(name, **arguments):
        error = (await tools(name, file_path="deep/er/f", **arguments)).error
        return error and error.code

    assert await code("edit", old_string="a", new_string="b") == "FS_NOT_FOUND"
    assert await code("write", content="a") is None
    assert await code("edit", old_string="a", new_string="b") is None
    tools.put("deep/er/f", "c")
    assert await code("write", content="d") == "FS_STALE_VERSION"
    assert await code("read") is None
    (tools.cwd / "deep/er/f").touch()
    assert await code("edit", old_string="c", new_string="e") is None
    await tools.open()
    assert await code("write", content="f") == "FS_NOT_OBSERVED"
    assert tools.text("deep/er/f") == "e"


@pytest.mark.parametrize(
    ("data", "old", "new", "said"),
    [
        (b"x\ny\nx\n", "x", "z", "more than once (line 1, 3)"),
        (b"aaa", "aa", "b", "more than once"),
        (b"\tx = 10\n", "    x = 1", "y", "other whitespace"),
        ("cafe\u0301".encode(), "café", "y", "accents"),
        (b"caf\xe9 x", "x", "é", "not UTF-8"),
        (b"a\rb\r", "a\nb", "y", "CR alone"),
        (b"x", "", "y", "must not be empty"),
    ],
)
async def test_an_edit_that_is_unclear_says_why_and_changes_nothing(tools, data, old, new, said):
    path = tools.put("f", data)
    await tools("read", file_path="f")
    output = await tools("edit", file_path="f", old_string=old, new_string=new)
    assert output.error and said in output.text
    assert path.read_bytes() == data and list(tools.cwd.iterdir()) == [path]


async def test_what_is_not_a_text_file_is_refused_at_once(tools):
    os.mkfifo(tools.cwd / "pipe")
    tools.put("wide", "text".encode("utf-16-le"))
    tools.put("binary", b"\x7fELF\0")
    (tools.cwd / "loop").symlink_to("loop")
    causes = {"pipe": "pipe", "/dev/zero": "device", ".": "folder", "wide": "NUL", "binary": "NUL"}
    for name, cause in (causes | {"loop": "symbolic links", "none": "not exist", "a\0": "NUL"}).items():
        output = await tools("read", file_path=name)
        assert output.error and cause in output.text
    assert "not a regular file" in (await tools("write", file_path="pipe", content="x")).text


async def test_a_read_is_bounded_and_says_how_to_go_on(tools, monkeypatch):
    tools.put("long", "".join(f"line {n}\n" for n in range(1, 5001)))
    tools.put("wide", ("x" * 3000 + "\n") * 100)
    assert (await tools("read", file_path="long")).text.endswith(
        "[Lines 1-2000 of 5000. Go on with offset=2001.]"
    )
    assert (await tools("read", file_path="long", offset=5000)).text == "5000\tline 5000"
    assert "only 5000 lines" in (await tools("read", file_path="long", offset=5001)).text
    wide = (await tools("read", file_path="wide")).text
    assert 50_000 < len(wide.encode()) < 51_300 and "[line cut at 2000 characters]" in wide
    monkeypatch.setattr(reading, "MAX_EDIT_BYTES", 1000)
    assert (
        await tools("read", file_path="long", limit=1)
    ).text == "1\tline 1\n[Lines 1-1. Go on with offset=2.]"
    assert (await tools("edit", file_path="long", old_string="a", new_string="b")).error.code == "TOO_LARGE"
