"""What a job reads from commits: changes that need approval, and the project's usual check."""

import pytest

from perdure.plugins.ship.activities import inspecting
from perdure.plugins.ship.activities.git import Git
from perdure.plugins.ship.activities.mirror import Mirror
from perdure.plugins.ship.activities.usual_check import usual_check
from support.folders import sh

HISTORY = """
git init -q -b main; mkdir -p .github/workflows
save() { git add -A; git commit -qm "${2:-$1}"; git tag $1; }
ci=.github/workflows/ci.yml
seq 9 > $ci; echo hunter2 > fixture; save start
sed -i 1d $ci; echo hunter2 > more; save base
git checkout -q start; sed -i '$d' $ci; save tip
git merge -q --no-edit base; echo code > app.py; save merged
git checkout -q base -- $ci; save reverted
git checkout -q merged; rm -r .github; ln -s elsewhere .github; save linked
git checkout -q merged; printf '\\0\\n++ hunter2' > 'é b.bin'; echo A=1 > .env.local; save leak 'With hunter2'
git rm -q é* .env.local; save hidden
"""


async def test_only_the_job_s_own_changes_need_approval(tmp_path):
    sh(tmp_path, HISTORY)
    mirror = Mirror(None, Git(tmp_path, tmp_path))

    async def ci(commit, tip="tip"):
        concern = await inspecting.ci_changes(mirror, commit, tip, "base")
        return concern and concern.title.partition("?")[0].removeprefix("Push changes to ")

    async def secrets(commit):
        public = ["base", "tip"]
        found = await inspecting.secrets(
            mirror, commit, public, lambda t: t.replace("hunter2", "[masked:PW:0]")
        )
        return found and found.detail.split("\n")

    assert (await ci("merged"), await secrets("merged")) == (None, None)
    assert await ci("merged", tip=None) == await ci("reverted") == ".github/workflows/ci.yml"
    assert await ci("linked") == ".github, .github/workflows/ci.yml"
    leaks = [".env.local is a file of secrets", "a commit message has PW", "é b.bin has PW"]
    assert await secrets("hidden") == leaks
    assert [await inspecting.has_ci(mirror, commit) for commit in ("merged", "linked")] == [True, False]


def test_what_defines_ci():
    ours = [".Gitea/workflows/a.yaml", ".forgejo/actions/x/run.sh", ".gitlab-ci.yml", "tools/x/action.yml"]
    others = [".github/ISSUE_TEMPLATE/bug.md", "docs/workflows/a.yml", "transaction.yml", ".circle.py"]
    assert list(filter(inspecting.defines_ci, [*ours, *others])) == ours


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"Makefile": "\ufefftest: all\r\n", "Cargo.toml": ""}, "make test"),
        ({"Makefile": "check := 1\n", "go.mod": ""}, "go test ./..."),
        ({"package.json": '{"scripts": {"a": "${b}", "test": "jest"}}', "yarn.lock": ""}, "yarn test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test\\""}}'}, ""),
        ({"pyproject.toml": "[tool.pytest.ini_options]", "uv.lock": ""}, "uv run pytest -q"),
    ],
)
async def test_the_usual_check(tmp_path, files, check):
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    tree = sh(tmp_path, "git init -q; git add .; git write-tree").strip()
    assert await usual_check(Git(tmp_path, tmp_path), tree) == check
