import random
from contextlib import suppress
from itertools import pairwise

import pytest

from perdure.activities.workspace.loose import Tokens, replace_loosely
from perdure.core.errors import ToolError


def loosely(text, old, new):
    found = replace_loosely(text.encode(), old, new, name="f", whole=[])
    return found and found[0].decode()


async def test_text_that_matches_once_is_proof_of_that_text_alone(tools):
    async def edit(old, new, **more):
        return await tools("edit", file_path="f", old_string=old, new_string=new, **more)

    tools.put("f", "a x\nb x\n")
    assert (await edit("a", "A")).text == "Edited f."
    assert (await edit("x", "y", replace_all=True)).error.code == "FS_NOT_OBSERVED"
    assert (await tools("write", file_path="f", content="")).error.code == "FS_NOT_OBSERVED"
    await tools("read", file_path="f")
    tools.put("f", "A x\nb x\nthe user's line\n")
    assert (await edit("b", "B")).text == "Edited f. It had changed since you read it."
    assert (await tools("write", file_path="f", content="")).error.code == "FS_STALE_VERSION"
    assert tools.text("f") == "A x\nB x\nthe user's line\n"


async def test_several_edits_are_made_in_order_and_all_or_none(tools):
    async def edit(*pairs):
        first, *more = [{"old_string": old, "new_string": new} for old, new in pairs]
        return await tools("edit", file_path="f", **first, more_edits=more)

    path = tools.put("f", "one\r\ntwo\r\n\tthree = 3\r\n")
    failed = await edit(("one", "1"), ("two", "2"), ("three = 4", "x"))
    assert "edit 3 of 3 failed, so none was made" in failed.text and "\n3\t\tthree = 3" in failed.text
    assert path.read_bytes() == b"one\r\ntwo\r\n\tthree = 3\r\n"
    done = await edit(("one", "1\nnew"), ("new\ntwo", "2"), ("  three=3", "  three=4"))
    assert done.text.startswith("Edited f in 3 places. The old text of edit 3 differed from line 3 on")
    assert path.read_bytes() == b"1\r\n2\r\n\tthree = 4\r\n"
    assert "-one" in done.meta["diff"] and "+\tthree = 4" in done.meta["diff"]


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        # Indentation: tabs, another width, a block copied without its margin, a first line without its own.
        ("\ta\n\t\tb\n", "    a\n        b", "    a\n        c\n            b", "\ta\n\t\tc\n\t\t\tb\n"),
        ("f:\n    a\n", "f:\n  a\n", "f:\n  if b:\n    a\nc\n", "f:\n    if b:\n        a\nc\n"),
        ("  f:\n    a\n  g\n", "f:\n  a\n", "f:\n  b\nh:\n  a\n", "  f:\n    b\n  h:\n    a\n  g\n"),
        ("    f:  \n        a\n", "f:\n        a", "f:\n        a\n    b", "    f:  \n        a\n    b\n"),
        ("f:\n\ta\n\tb\nc\n", "    a\n    b\n", "    a\nb\n", "f:\n\ta\nb\nc\n"),
        ("all:\n\tcc a\n", "all:\n  cc a\n", "all:\n  cc a\n  strip a\n", "all:\n\tcc a\n\tstrip a\n"),
        ("a\n\tb = 1\nc\n", "    b = 1\n", "", "a\nc\n"),
        # What is the same in both texts keeps the file's bytes.
        (
            "a  =\u00a01 \r\n\r\n\r\nb\r\n",
            "a = 1\n\nb",
            "a = 2\n\nb\nc",
            "a  =\u00a02 \r\n\r\n\r\nb\r\nc\r\n",
        ),
        ("It’s “old” – 5−3\n", 'It\'s "old" - 5-3', 'It\'s "new" - 5-3', "It’s “new” – 5−3\n"),
        ('f("a")\n', "f(“a”)", "f(“a”, “b”)", 'f("a", "b")\n'),
        ("\ufeffa\n  b", "  a\n    b\n", "  a\n    c\n", "\ufeffa\n  c"),
        ("f(a,\n  b)\n", "f(a, b)", "f(a, b, c)", "f(a,\n  b, c)\n"),
        ("  a\n    b\n  c\n", "a\nb\nc", "a\nB\nc", "  a\n    B\n  c\n"),
        # The file's gaps join no words and split no operator.
        ("x = a+b\n", "a + b", "a and b", "x = a and b\n"),
        ("a < b\n", "a<b", "a<=b", "a <=b\n"),
        ("a b\n", "a\nb", "a\nc b", "a\nc b\n"),
        # Indented text is a line's start, and a space at an edge is in the file too.
        ("\tself.n = 0\n\tn = 0\n", "    n = 0", "    n = 1", "\tself.n = 0\n\tn = 1\n"),
        ("\tself.n = 0\n", "    n = 0", "    n = 1", None),
        ("\t# run()\n", "    run()\n", "", None),
        ("x = 1.5\n", "x = 1 ", "x = 2 ", None),
        ("a = -b\n", " b", " c", None),
        # It would take a guess.
        ("  a\n    b\n  c\n", "a\nb\nc", "a\nb\nnew\nc", None),
        ("a(); b()\n", "a();\nb()", "// a();\nb()", None),
        ("max =  10\n", "x = 1", "x = 2", None),
        ("notable  x\n", "not able x", "y", None),
        ("A  b\n", "a b", "c", None),
    ],
)
def test_a_loose_match_keeps_the_files_own_layout(text, old, new, expected):
    assert loosely(text, old, new) == expected


def test_a_loose_match_must_be_the_only_one_and_change_something():
    with pytest.raises(ToolError, match=r"more than once \(line 1, 2\)"):
        loosely("a  b\na\tb\n", "a b", "c")
    with pytest.raises(ToolError, match="already has"):
        loosely("x\n\ta = 1\n", "    a=1", "    a = 1")
    assert loosely("a " * 100_000, "aa" * 5000, "b") is None


def test_an_edit_typed_with_other_indentation_gives_what_the_exact_edit_would():
    def typed(lines, unit, margin=0):
        return "".join(f"{unit * (depth - margin)}{word}\n" for depth, word in lines)

    rng = random.Random(3)
    for _ in range(500):
        lines = [(0, "top"), (1, "inner")]
        for number in range(12):
            lines.append((rng.randint(max(lines[-1][0] - 1, 0), lines[-1][0] + 1), f"call({number})"))
        start = rng.randrange(10)
        old = lines[start : start + rng.randint(2, 4)]
        new, at = [*old], rng.randrange(len(old))
        added = [(old[at][0], "if new:"), (old[at][0] + 1, old[at][1])]
        new[at : at + 1] = rng.choice([[], [(old[at][0], "other")], added, [old[at], added[0]]])
        own, models = rng.sample(["\t", "  ", "    "], 2)
        margin = rng.choice([0, min(depth for depth, _ in old)])
        expected = typed(lines[:start] + new + lines[start + len(old) :], own)
        if (wanted := typed(old, models, margin)) not in (text := typed(lines, own)):
            assert loosely(text, wanted, typed(new, models, margin)) == expected, (wanted, new)


def test_a_loose_edit_gives_the_words_and_marks_of_the_new_text():
    def spaced(words):
        gaps = (
            rng.choice([" ", "  ", "\n", "\n  ", *[""] * 3 * (not (a + b).isalpha())])
            for a, b in pairwise(words)
        )
        return words[0] + "".join(gap + word for gap, word in zip(gaps, words[1:], strict=True))

    rng, applied = random.Random(4), 0
    for _ in range(3000):
        words = ["start", *rng.choices("ab+=(,", k=4), "end"]
        old = spaced(words)
        at = rng.randrange(5, len(old) - 2)
        new = old[:at] + rng.choice(["", " x ", "+", "\n", " = "]) + old[at + rng.randint(0, 1) :]
        with suppress(ToolError):
            if got := loosely(spaced(words), old, new):
                applied += 1
                assert Tokens.of(got).words == Tokens.of(new).words, (old, new, got)
    assert applied > 500


async def test_an_edit_that_is_not_found_shows_the_closest_lines(tools):
    text = "".join(f"def f{n}():\n    return {n}\n" for n in range(500))
    tools.put("f", f"{text}def total(items):\n    return sum(item.price for item in items)\n)\n{text}")
    old = "def total(items):\n    return sum(i.price for i in items)"
    output = await tools("edit", file_path="f", old_string=old, new_string="x")
    assert output.error.code == "FS_EDIT_NOT_FOUND"
    assert output.text.endswith(
        "The closest lines:\n1000\t    return 499\n1001\tdef total(items):\n"
        "1002\t    return sum(item.price for item in items)\n1003\t)"
    )
    assert "closest" not in (await tools("edit", file_path="f", old_string="ZZZ QQQ", new_string="x")).text


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-32-le"])
async def test_a_wide_file_is_read_as_text_and_keeps_its_encoding(tools, codec):
    path = tools.put("f", "\ufeffcafé 😀\r\nb\r\n".encode(codec))
    assert (await tools("read", file_path="f")).text == "1\tcafé 😀\n2\tb"
    output = await tools("edit", file_path="f", old_string="😀\nb", new_string="😀\nü\nb")
    assert path.read_bytes() == "\ufeffcafé 😀\r\nü\r\nb\r\n".encode(codec) and "+ü" in output.meta["diff"]
    await tools("write", file_path="f", content="né\n")
    assert path.read_bytes() == "\ufeffné\r\n".encode(codec)
    tools.put("f", damaged := path.read_bytes()[:-1])
    assert "\tné" in (await tools("read", file_path="f")).text
    assert "not valid utf-" in (await tools("edit", file_path="f", old_string="n", new_string="m")).text
    assert path.read_bytes() == damaged


async def test_a_character_that_two_chunks_share_is_read_whole(tools):
    tools.put("f", ("\ufeff" + "\n" * (2**19 - 2) + "😀").encode("utf-16-le"))
    assert (await tools("read", file_path="f", offset=2**19 - 1)).text == f"{2**19 - 1}\t😀"


async def test_the_one_name_that_looks_the_same_is_used_and_otherwise_the_closest_are_listed(tools):
    path = tools.put("Re\u0301sume\u0301/Ada’s 9.41\u202fAM.txt", "a")
    typed = "Résumé/Ada's 9.41 AM.txt"
    spelling = r'[On disk it is spelled "Re\u0301sume\u0301/Ada\u2019s 9.41\u202fAM.txt".]'
    assert (await tools("read", file_path=typed)).text == f"1\ta\n{spelling}"
    assert (await tools("write", file_path=typed, content="b")).meta["path"] == str(path)
    assert (await tools("edit", file_path=typed, old_string="b", new_string="c")).text.endswith(spelling)
    assert "1: c" in (await tools("grep", pattern="c", path=typed)).text
    assert path.name in (await tools("glob", pattern="Résumé/* AM.txt")).text
    await tools("write", file_path="Résumé/new/file", content="")
    assert sorted(tools.cwd.rglob("*")) == [path.parent, path, path.parent / "new", path.parent / "new/file"]

    tools.put("a\u00a0b", "one"), tools.put("a\u202fb", "two"), tools.put("README.md", "")
    assert r'The closest: "a\u00a0b", "a\u202fb".' in (await tools("read", file_path="a b")).text
    assert (await tools("read", file_path="a\u202fb")).text == "1\ttwo"
    for output in (
        await tools("read", file_path="readme.md"),
        await tools("edit", file_path="REDME.md", old_string="a", new_string="b"),
    ):
        assert output.error.code == "FS_NOT_FOUND" and 'The closest: "README.md".' in output.text


async def test_a_name_that_looks_different_is_another_file(tools):
    tools.put("x².py", "square")
    await tools("read", file_path="x².py")
    assert (await tools("write", file_path="x2.py", content="second")).text == "Created x2.py."
    assert tools.text("x².py") == "square"
