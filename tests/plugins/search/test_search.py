import os
import re
from pathlib import Path

import pytest


@pytest.fixture
def project(tools):
    names = ["a.py", "src/b.py", "src/deep/é c.ts", ".hidden/d.py", "ignored.py", "build/e.py", ".git/f.py"]
    for age, name in enumerate(names):
        os.utime(tools.put(name, b"\xef\xbb\xbffirst\r\n-needle\r\n"), (1000 - age, 1000 - age))
    tools.put(".gitignore", "ignored.py\nbuild/\n")
    return tools


async def test_glob_lists_newest_first_what_git_does_not_ignore(project):
    expected = {
        "*.py": ["a.py", "src/b.py", ".hidden/d.py"],
        "./*.py": ["a.py"],
        "src/*": ["src/b.py"],
        "**/src/**/*.{py,ts}": ["src/b.py", "src/deep/é c.ts"],
        f"{project.cwd}/src/**": ["src/b.py", "src/deep/é c.ts"],
        "build/*.py": ["build/e.py"],
        "*.rs": ["No files match."],
    }
    assert {p: (await project("glob", pattern=p)).text.split("\n") for p in expected} == expected
    assert (await project("glob", pattern="*", path="none")).error.code == "FS_NOT_FOUND"


async def test_grep_groups_matches_by_file(project):
    async def grep(pattern, **arguments):
        return (await project("grep", pattern=pattern, **arguments)).text

    assert await grep("-needle$", include="*.py") == "\n\n".join(
        f"{name}\n2: -needle" for name in (".hidden/d.py", "a.py", "src/b.py")
    )
    assert await grep("^first", include="src/**/*.ts") == "src/deep/é c.ts\n1: first"
    assert await grep("first", path="src", include="!*.ts") == "src/b.py\n1: first"
    assert await grep("first", path="ignored.py") == "ignored.py\n1: first"
    assert "one glob" in await grep("first", include="*.py,*.ts")
    assert await grep("first", include="{a.py,*.ts}") == "a.py\n1: first\n\nsrc/deep/é c.ts\n1: first"
    assert await grep("absent") == "No matches."
    assert "unclosed group" in await grep("(")
    project.put("data", b"\0needle")
    assert "binary file" in await grep("needle", path="data")


async def test_ignore_files_count_without_git_and_stop_at_a_repositorys_root(tools):
    for name in ("a.txt", "b.log", "clone/.git", "clone/src/c.log"):
        tools.put(name, "needle")
    tools.put(".gitignore", "*.log\n")
    assert (await tools("glob", pattern="./*.{txt,log}")).text == "a.txt"
    assert (await tools("grep", pattern="needle", path="clone/src")).text == "clone/src/c.log\n1: needle"


async def test_a_long_list_is_cut_and_saved_whole(tools):
    tools.put("many", "hit\n" * 300 + "hit" * 5000)
    text = (await tools("grep", pattern="hit")).text
    assert text.count(": hit") == 250
    saved = Path(re.search(r"250 of 301 matches. All are in (.*)]", text)[1]).read_text().splitlines()
    assert len(saved) == 301 and len(saved[-1]) < 2100
    await tools.open(search={"max_search_bytes": 200})
    assert "stopped before its end" in (await tools("grep", pattern="hit")).text


async def test_grep_shows_context_names_counts_and_matches_over_lines(tools):
    async def grep(pattern, **arguments):
        return (await tools("grep", pattern=pattern, **arguments)).text

    text = "hit\n2\n3\n4\n5-\nhit hit\nend\\n\n"
    tools.put("a", text), tools.put("b", text.replace("\n", "\r\n").encode("utf-16")), tools.put("c", "none")

    def both(lines):
        return f"a\n{lines}\n\nb\n{lines}"

    assert await grep("hit", context=1) == both("1: hit\n2- 2\n--\n5- 5-\n6: hit hit\n7- end\\n")
    assert await grep("hit", output="files") == "a\nb"
    assert await grep("hit", output="files", include="b", context=2) == "b"
    assert await grep("hit", output="counts") == "a: 2\nb: 2\n[4 in 2 files.]"
    assert await grep("absent", output="counts") == "No matches."
    assert "unclosed group" in await grep("(", output="files")
    assert await grep(r"^2\n+3$") == await grep("2\n3") == both("2: 2\n3: 3")
    assert await grep(r"3.*?5", multiline=True) == both("3: 3\n4: 4\n5: 5-")
    assert await grep(r"3.*?5") == "No matches."
    assert await grep(r"e[^\n]d\\n") == both("7: end\\n")
    request = tools.request(pattern="^2", path="a", context=1).replace(nested=True)
    rows = (await tools.attempt("grep", request)).value
    assert [(row["line"], row["match"]) for row in rows] == [(1, False), (2, True), (3, False)]
