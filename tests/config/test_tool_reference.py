import runpy
from pathlib import Path


def test_the_tool_reference_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "tool_reference.py"))
    page = script["page"]()
    assert "### `read`" in page and "| `file_path` | string | required |" in page
    assert script["PAGE"].read_text(encoding="utf-8") == page, "run `make docs`"
