"""Text for the terminal. All that a chat shows is painted here, so only our own colour codes get out."""

import os
import re
from collections.abc import Iterable
from functools import cache

from markdown_it import MarkdownIt
from rich.console import COLOR_SYSTEMS, Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.padding import Padding
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from ...core.records import shorten
from ..cli.terminal import printable

MAX_MARKDOWN_CHARS = 100_000
"""A longer text is shown as it is: formatting it would hold up the keyboard."""
_LINE_CHARS = 500
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_DIFF_HEADER = re.compile(r"diff --git |(---|\+\+\+) (\"?[ab]/|/dev/null)")
# The terminal's own palette and no backgrounds, to suit both light and dark.
_THEME = Theme({"markdown.code": "cyan", "markdown.link_url": "dim", "markdown.h1": "bold underline"})
# An image becomes a link, whose address is shown.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("image")


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_light", word_wrap=True)
        yield Padding(code, (0, 0, 0, 2))


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Prose(Markdown):
    """Unlike rich's own, it keeps line breaks and what looks like HTML, such as `List<T>`."""

    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "heading_open": _Heading}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":
                token.type = "hardbreak"


def plain(text: str, style: str = "", *, exact: bool = False) -> Text:
    return Text(printable(text, exact=exact), style=style, overflow="fold")


def row(text: str, style: str = "") -> Text:
    """One row of the screen, cut to fit."""
    line = printable(text[:_LINE_CHARS]).replace("\n", " ").expandtabs(4)
    return Text(line, style=style, no_wrap=True, overflow="ellipsis")


def prose(text: str) -> RenderableType:
    return _Prose(printable(text)) if len(text) <= MAX_MARKDOWN_CHARS else plain(text)


def marked(mark: str, style: str, body: RenderableType) -> RenderableType:
    """A body that hangs beside a mark."""
    grid = Table.grid(padding=(0, 1), expand=True)
    grid.add_column(no_wrap=True)
    grid.add_column(ratio=1, overflow="fold")
    grid.add_row(Text(mark, style=style), body)
    return grid


def indented(*parts: RenderableType) -> RenderableType:
    return Padding(Group(*parts), (0, 0, 0, 2))


def excerpt(text: str, limit: int, *, end: bool = False) -> list[str]:
    """The first lines of a text, or those at its `end`, with a count of the rest."""
    lines = text.strip("\n").split("\n")
    if len(lines) <= limit + 1:
        return lines
    rest = f"… {len(lines) - limit:,} more lines"
    return [rest, *lines[-limit:]] if end else [*lines[:limit], rest]


def as_overwritten(output: str) -> str:
    """A command's output with only the last state of each progress bar."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))


def diff(lines: Iterable[str]) -> Text:
    def style(line: str) -> str:
        return "bold" if _DIFF_HEADER.match(line) else _DIFF_STYLES.get(line[:1], "dim")

    return Text("\n", overflow="fold").join(plain(shorten(line, _LINE_CHARS), style(line)) for line in lines)


def paint(renderable: RenderableType, width: int) -> list[str]:
    """Rows with colour codes. They are made printable last, since Markdown can spell `&#13;`."""
    console = _console()
    options = console.options.update(width=max(width, 10))
    return [_paint_row(segments) for segments in console.render_lines(renderable, options, pad=False)]


def _paint_row(segments: list[Segment]) -> str:
    while segments and not segments[-1].text.strip():
        segments.pop()
    colours = None if os.environ.get("NO_COLOR") else COLOR_SYSTEMS["standard"]
    texts = [printable(segment.text) for segment in segments]
    texts[-1:] = map(str.rstrip, texts[-1:])
    return "".join(
        segment.style.update_link(None).render(text, color_system=colours) if segment.style else text
        for segment, text in zip(segments, texts, strict=True)
    )


@cache
def _console() -> Console:
    return Console(theme=_THEME, markup=False, emoji=False, highlight=False, tab_size=4)
