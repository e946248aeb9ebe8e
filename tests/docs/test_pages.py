"""The manual's links and paths lead somewhere, and its generated pages match the code."""

import re
import runpy
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "docs" / "README.md"
MANUAL = sorted(INDEX.parent.rglob("*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("examples/*/README.md")]
FOLDERS = "activities benchmarks client core deploy docs examples frontend host plugins schemas scripts store"
SOURCE_PATH = re.compile(rf"(?<![\w/.~@$-])(?:{FOLDERS.replace(' ', '|')}|testing|tests|workflows)/[\w./-]*")


def each_of(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda page: str(page.relative_to(ROOT)))


def inline(page):
    tokens = MarkdownIt().enable("table").parse(page.read_text())
    return [child for token in tokens for child in token.children or ()]


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline(page)]
    parts = [target.partition("#") for target in targets if target and "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = MarkdownIt().parse(page.read_text())
    headings = [
        tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_of(PAGES)
def test_links_and_anchors_resolve(page):
    broken = [
        (to, anchor)
        for to, anchor in links(page)
        if not to.exists() or (anchor and anchor not in anchors(to))
    ]
    assert broken == []


@each_of(set(PAGES) - {ROOT / "CHANGELOG.md"})
def test_the_source_paths_and_make_targets_that_a_page_names_exist(page):
    code = "\n".join(token.content for token in inline(page) if token.type == "code_inline")
    paths = [path.replace("NAME", "*") for path in SOURCE_PATH.findall(code)]
    assert [path for path in paths if not list(ROOT.glob(path))] == []
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make ([\w-]+)", code, re.MULTILINE)) <= set(targets)


def test_the_pages_that_the_source_names_exist():
    folders = [ROOT / name for name in FOLDERS.split() if name != "frontend"] + [ROOT / "workflows"]
    sources = [*ROOT.glob("*.py"), *(path for folder in folders for path in folder.rglob("*.py"))]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_index_lists_every_page():
    assert set(MANUAL) - {to for to, _ in links(INDEX)} == {INDEX}


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]()
    assert "- `read(file_path, offset=, limit=, page=)`: Read a text file" in "".join(pages.values())
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"
