"""File tools on a volume that ignores letter case, as macOS's do."""

from pathlib import Path

import pytest

from perdure.plugins.sandbox.activities import spelling

pytestmark = pytest.mark.parametrize("backend", ["bubblewrap"])


@pytest.fixture
def case_is_ignored(monkeypatch):
    """A test cannot mount such a volume, so names are looked up as it would look them up."""
    exact = spelling._identity

    def identity(path):
        found = Path("/")
        for name in path.parts[1:]:
            there = found.iterdir() if found.is_dir() else ()
            found = next((one for one in there if one.name.lower() == name.lower()), found / name)
        return exact(found)

    monkeypatch.setattr(spelling, "_identity", identity)


async def test_hidden_and_guarded_paths_match_in_any_case(box, case_is_ignored):
    box.git("init", "-q")
    box.put("../user/.ssh/id_rsa", "s3cret")
    for path in ("~/.SSH/id_rsa", "../USER/.ssh/id_rsa", "../Home/store.db"):
        assert (await box("read", file_path=path)).error.code == "SANDBOX_DENIED"
    for path in (".GIT/hooks/pre-commit", ".git/Hooks/pre-commit", ".git/CONFIG", ".git/CommonDir"):
        assert (await box("write", file_path=path, content="x")).error.code == "SANDBOX_DENIED"
    assert not (await box("write", file_path="Config", content="x")).error


async def test_where_case_counts_another_spelling_is_another_file(box):
    box.git("init", "-q")
    for path in (".GIT/hooks/pre-commit", ".git/CommonDir"):
        assert not (await box("write", file_path=path, content="x")).error
