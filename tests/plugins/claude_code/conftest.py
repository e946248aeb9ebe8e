import json

import pytest


@pytest.fixture
def lay(tmp_path, monkeypatch):
    """Write files in the project `work`, or with `~/` in the user's own folder."""
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "own"))

    def lay(files):
        for name, content in files.items():
            path = tmp_path / (name.replace("~/.claude", "own") if name[0] == "~" else f"work/{name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
            path.chmod(0o755 if name.endswith(".sh") else 0o644)
        return tmp_path / "work"

    return lay
