"""The command with which a project of a common kind is tested."""

import re

from .git import Git

_NODE = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHON = {"uv.lock": "uv run pytest -q", "poetry.lock": "poetry run pytest -q"}
_PYTEST_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements-dev.txt", "requirements.txt")
_OTHERS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "mvnw": "./mvnw -q test",
    "pom.xml": "mvn -q test",
    "mix.exs": "mix test",
}


async def usual_check(git: Git, commit: str) -> str:
    """Empty if the files at the top of the commit do not say."""
    rows = (row.split("\t", 1) for row in (await git.text("ls-tree", "-z", commit)).split("\0")[:-1])
    files = {name for info, name in rows if " blob " in info}

    async def mentions(name: str, pattern: str) -> bool:
        return name in files and bool(
            re.search(pattern, await git.text("cat-file", "blob", f"{commit}:{name}"))
        )

    for target in ("check", "test"):
        for name in ("GNUmakefile", "makefile", "Makefile"):
            if await mentions(name, rf"(?m)^\ufeff?{target}\s*:(?!=)"):
                return f"make {target}"
    if await mentions(
        "package.json", r'"scripts"\s*:\s*\{(?:"(?:\\.|[^"\\])*"|[^"}])*?"test"\s*:\s*"(?!echo )'
    ):
        return next((tool for lock, tool in _NODE.items() if lock in files), "npm") + " test"
    if files & {"pytest.ini", "conftest.py"} or any(
        [await mentions(name, "pytest") for name in _PYTEST_FILES]
    ):
        return next((command for lock, command in _PYTHON.items() if lock in files), "pytest -q")
    return next((command for name, command in _OTHERS.items() if name in files), "")
