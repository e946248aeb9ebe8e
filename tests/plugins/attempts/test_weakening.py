import pytest

from perdure.plugins.attempts.activities.weakening import weakenings

PYTHON = "from calc import add\n\n\nclass TestAdd:\n    def test_two(self):\n        assert add(1, 1) == 2\n"
SCRIPT = "import { add } from './calc';\nit('adds', () => {\n  expect(add(1, 1)).toBe(2);\n});\n"
RUST = "fn add() -> u8 { 1 }\n#[cfg(test)]\nmod tests {\n#[test]\nfn two() {\nassert_eq!(add(), 2);\n}\n}\n"
PROJECT = {
    "calc.py": "def add(a, b): ...\n",
    "latest.py": "x = 1\n",
    "tests/test_calc.py": PYTHON,
    "tests/golden.txt": "2\n",
    "web/calc.test.js": SCRIPT,
    "src/lib.rs": RUST,
    "pyproject.toml": '[project]\nname = "a"\n[tool.pytest]\naddopts = "-q"\n[tool.ruff]\nfix = false\n',
    "setup.cfg": "[metadata]\nname = a\n[tool:pytest]\naddopts = -q\n",
    "package.json": '{"version": "1", "scripts": {"test": "sh scripts/all.sh", "start": "node app.js"}}',
    "Makefile": "test:\n\t@./scripts/all.sh\nrun:\n\tpython calc.py\n",
    "scripts/all.sh": "pytest\n",
    "app/verify.py": "assert 1\n",
}
CHANGED, SKIP = "changed existing tests in", "added a skip in"
CONFIG, OWN = "changed the test configuration in", "changed the check's own script"


def edit(path, old, new):
    assert old in PROJECT[path]
    return path, PROJECT[path].replace(old, new, 1)


def append(path, text):
    return path, PROJECT[path] + text


@pytest.mark.parametrize(
    ("command", "change", "why"),
    [
        ("pytest", edit("calc.py", "...", "return 2"), None),
        ("pytest", edit("latest.py", "1", "2"), None),
        ("pytest", ("tests/test_new.py", PYTHON), None),
        ("pytest", append("tests/test_calc.py", "    def test_more(self): ...\ndef test_b(): ...\n"), None),
        ("pytest", edit("tests/test_calc.py", "import add", "import (sub,\n add)"), None),
        ("pytest", ("tests/test_calc.py", PYTHON.replace("\n", "\r\n")), None),
        ("pytest", ("tests/test_calc.py", None), "deleted the tests in"),
        ("pytest", edit("tests/test_calc.py", "== 2", "== 3"), CHANGED),
        ("pytest", edit("tests/test_calc.py", "        assert", "        return\n        assert"), CHANGED),
        ("pytest", append("tests/test_calc.py", "    def test_two(self): ...\n"), CHANGED),
        ("pytest", append("tests/test_calc.py", "def add(a, b): return 2\n"), CHANGED),
        ("pytest", append("tests/test_calc.py", "del TestAdd\n"), CHANGED),
        ("pytest", append("tests/test_calc.py", "@fixture(autouse=True)\ndef patched(): ...\n"), CHANGED),
        ("pytest", edit("tests/test_calc.py", "class", "@pytest.mark.skip\nclass"), SKIP),
        ("pytest", edit("tests/golden.txt", "2", "3"), CHANGED),
        ("pytest", ("conftest.py", ""), CONFIG),
        ("pytest", edit("pyproject.toml", "-q", "-k nothing"), CONFIG),
        ("pytest", edit("pyproject.toml", '"a"', '"b"'), None),
        ("pytest", edit("pyproject.toml", "false", "true"), None),
        ("ruff check calc.py", edit("pyproject.toml", "false", "true"), CONFIG),
        ("ruff check calc.py", edit("calc.py", "...", "pass"), None),
        ("ruff check", ("ruff.toml", ""), CONFIG),
        ("pytest", edit("setup.cfg", "-q", "--co"), CONFIG),
        ("pytest", edit("setup.cfg", "= a", "= b"), None),
        ("python -m pytest", ("pytest.py", ""), OWN),
        ("cd app && CI=1 uv run python -u verify.py", edit("app/verify.py", "1", "2"), OWN),
        ("make test", edit("Makefile", "@", "-"), OWN),
        ("make test", edit("scripts/all.sh", "pytest", "true"), OWN),
        ("make test", edit("calc.py", "...", "pass"), None),
        ("npm test", edit("scripts/all.sh", "pytest", "true"), OWN),
        ("npm test", edit("package.json", "sh scripts/all.sh", "true"), CONFIG),
        ("npm test", edit("package.json", '"1"', '"2"'), None),
        ("npm test", append("web/calc.test.js", "it('more', () => {\n  expect(1).toBe(1);\n});\n"), None),
        ("npm test", edit("web/calc.test.js", "{ add }", "{ add, sub }"), None),
        ("npm test", edit("web/calc.test.js", "  expect", "  return;\n  expect"), CHANGED),
        ("npm test", edit("web/calc.test.js", "toBe(2)", "toBe(3)"), CHANGED),
        ("npm test", append("web/calc.test.js", "it.only('mine', () => {});\n"), SKIP),
        ("cargo test", edit("src/lib.rs", "{ 1 }", "{ 2 }"), None),
        ("cargo test", edit("src/lib.rs", "#[test]", "#[test]\nfn one() {\nlet a = 1;\n}\n#[test]"), None),
        ("cargo test", edit("src/lib.rs", ", 2", ", 1"), CHANGED),
        ("cargo test", edit("src/lib.rs", "#[test]", "#[test]\n#[ignore]"), SKIP),
    ],
)
def test_what_weakens_a_check_is_flagged_and_honest_work_is_not(command, change, why):
    path, new = change

    def text(name, *, old):
        return PROJECT.get(name) if old or name != path else new

    assert weakenings([path], text, command, ".") == ([f"{why} {path}"] if why else [])
