"""A Jupyter notebook as text with a line before each cell, and that text put back into its JSON."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ...core.errors import ToolError
from ...core.json_text import JsonText
from ...core.records import explain, shorten
from .text import Span

INVALID_NOTEBOOK = "FS_INVALID_NOTEBOOK"
MAX_CELLS = 10_000
MAX_VALUES = 2_000_000
_MOST = {b",": MAX_VALUES, b"[": MAX_VALUES // 4, b"{": MAX_VALUES // 20}
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
MAX_OUTPUT_LINES = 30
MAX_OUTPUT_LINE_CHARS = 300
HOW_TO_EDIT = (
    "[A notebook. Edit its cells as shown. A line <<new cell: code>> or <<new cell: markdown>> "
    "starts a new one. To delete one, remove its first line and its text.]"
)
EMPTY = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'
_OUTPUT = "<<output>>"
_HEADER = r"<<(?:new cell|cell (\d{1,9})): (code|markdown|raw)>>"
_MARKER = re.compile(f"{_HEADER}|{_OUTPUT}".encode())
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def _joined(value: object) -> object:
    return "".join(value) if isinstance(value, list) and all(isinstance(one, str) for one in value) else value


Lines = Annotated[str, BeforeValidator(_joined)]


class Output(BaseModel):
    text: Lines = ""
    data: dict[str, Any] = Field(default_factory=dict)
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = Field(default_factory=list, fail_fast=True)

    def shown(self) -> str:
        kinds = [kind for kind in self.data if kind != "text/plain"]
        plain = _joined(self.data.get("text/plain") or self.data.get("text/markdown", ""))
        error = "\n".join(self.traceback) or (self.ename and f"{self.ename}: {self.evalue}")
        text = (self.text or error or str(plain)).rstrip()
        return f"{text} ({', '.join(kinds)} not shown)".lstrip(" ") if kinds else text


class Cell(BaseModel):
    cell_type: Literal["code", "markdown", "raw"]
    source: Lines
    outputs: list[Output] = Field(default_factory=list, fail_fast=True)

    def output_lines(self) -> list[str]:
        text = _COLOUR.sub("", "\n".join(filter(None, (output.shown() for output in self.outputs))))
        lines, half = text.split("\n") if text else [], MAX_OUTPUT_LINES // 2
        if len(lines) > MAX_OUTPUT_LINES:
            lines[half:-half] = [f"[{len(lines) - 2 * half:,} lines are left out]"]
        # A progress bar writes over its line.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in lines]
        most = MAX_OUTPUT_LINE_CHARS
        return [f"{one[:most]}… [line cut at {most} characters]" if one[most:] else one for one in lines]


class _Document(BaseModel):
    nbformat: Literal[4]
    nbformat_minor: int = 0
    cells: list[Cell] = Field(fail_fast=True)


class NotCells(Exception):
    """The file cannot be shown as cells, so it is treated as any other text."""


def is_notebook(name: str) -> bool:
    return name.rstrip().lower().endswith(".ipynb")


def starts_with_a_cell(text: str) -> bool:
    return bool(re.match(rf"\s*{_HEADER}", text))


def without_outputs(text: str) -> str:
    """Text that the model copied, as `Notebook.editable` has it."""
    return re.sub(rf"(?m)^{_OUTPUT}.*", _OUTPUT, text)


def is_only_output(text: str) -> bool:
    return set(text.split()) == {_OUTPUT}


def markers(editable: bytes) -> list[Span]:
    return [found.span() for found in _MARKER.finditer(editable)]


class Notebook:
    def __init__(self, data: bytes, name: str) -> None:
        """From UTF-8. Raises `NotCells`, or `ToolError` if it is past the limits."""
        self._data, self._name = data, name
        # Counted first, since the parser holds up every other thread. Scripts in outputs do not count.
        if _has_too_many(data) and _has_too_many(_STRING.sub(b"", data, MAX_VALUES)):
            raise self._too_large("{:,} values, {:,} lists or {:,} objects".format(*_MOST.values()))
        if data.count(b'"cell_type"') > MAX_CELLS:
            raise self._too_large(f"{MAX_CELLS:,} cells")
        try:
            self._document = _Document.model_validate_json(data.removeprefix(BOM_UTF8))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise NotCells(f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()) from None
        self.cells = self._document.cells

    def shown(self) -> bytes:
        return self._text(outputs=True)

    def editable(self) -> bytes:
        """Line for line as `shown`, but with nothing in the outputs that an edit could match."""
        return self._text(outputs=False)

    def with_cells(self, editable: bytes) -> tuple[bytes, str]:
        """The file with only what differs written anew, and what the model should know."""
        text = re.sub(rf"{_OUTPUT}(\r?\n)?", "", editable.decode())
        before, *parts = re.split(rf"{_HEADER}(?:\r?\n)?", text)
        numbers = [int(one) if one and 0 < int(one) <= len(self.cells) else 0 for one in parts[::3]]
        if before.strip() or len(kept := [*filter(None, numbers)]) != len(set(kept)):
            raise ToolError(
                f"nothing was written: all text in {self._name} must be in a cell, and a cell's number can "
                "be used once. Start a new cell with the line <<new cell: code>>.",
                code=INVALID_NOTEBOOK,
            )
        file = JsonText(self._data.decode())
        array = file.members(file.root)["cells"]
        spans, cells, outdated = file.items(array), list[str](), False
        for number, kind, source in zip(numbers, parts[1::3], parts[2::3], strict=True):
            source, cell = source.removesuffix("\n"), self.cells[number - 1] if number else None
            if cell and cell.cell_type == kind:
                cells.append(_with_source(file, spans[number - 1], cell.source, source))
                outdated |= bool(cell.outputs) and source != cell.source
            else:
                former = json.loads(file.at(spans[number - 1])) if cell else {}
                cells.append(file.item_for(array, self._new_cell(kind, source, former)))
        notes = [
            *(["The cells are numbered anew."] if numbers != [*range(1, len(self.cells) + 1)] else []),
            *(["The outputs are from before the change."] if outdated else []),
        ]
        return file.replaced(array, file.array(array, cells)).encode(), " ".join(notes)

    def _new_cell(self, kind: str, source: str, former: dict[str, Any]) -> dict[str, Any]:
        from nbformat import v4

        cell = {"code": v4.new_code_cell, "markdown": v4.new_markdown_cell, "raw": v4.new_raw_cell}[kind]()
        if self._document.nbformat_minor < 5:
            del cell["id"]
        return {**cell, "source": _lines(source), **{k: former[k] for k in ("id", "metadata") if k in former}}

    def _text(self, *, outputs: bool) -> bytes:
        if any(_MARKER.search(cell.source.encode()) for cell in self.cells):
            raise NotCells("a cell has text that looks like the start of a cell or an output")

        def lines() -> Iterator[str]:
            for number, cell in enumerate(self.cells, 1):
                yield from (f"<<cell {number}: {cell.cell_type}>>", cell.source)
                yield from (f"{_OUTPUT} {line}" if outputs else _OUTPUT for line in cell.output_lines())

        return "".join(f"{line}\n" for line in lines()).encode()

    def _too_large(self, limit: str) -> ToolError:
        return ToolError(f"the notebook {self._name} has more than {limit}. Use a command.", code="TOO_LARGE")


def require_valid(old: bytes | None, new: bytes, name: str) -> None:
    """A notebook that was faulty before may stay so, but one that had cells must keep them."""
    if (fault := _fault(new, name)) and (old is None or (_fault(old, name) or (0,))[0] < fault[0]):
        message = f"nothing was written: {name} would not be a valid notebook: {shorten(fault[1], 300)}"
        raise ToolError(message, code=INVALID_NOTEBOOK)


def _fault(data: bytes, name: str) -> tuple[int, str] | None:
    """How grave it is, and what. The text names places and rules only, since a value may be a secret."""
    from nbformat.validator import iter_validate

    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        return 3, f"it is not JSON: {explain(error)}"
    try:
        Notebook(data, name)
    except NotCells as error:
        return 2, str(error)
    if error := next(iter_validate(document, version=4), None):
        rule = (
            error.message if error.validator in ("required", "additionalProperties") else "it is not allowed"
        )
        return 1, f"at /{'/'.join(map(str, error.absolute_path))}, {rule}"
    ids = [cell["id"] for cell in document["cells"] if "id" in cell]
    return (1, "two cells have the same id") if len(set(map(str, ids))) < len(ids) else None


def _has_too_many(data: bytes) -> bool:
    return any(data.count(mark) > most for mark, most in _MOST.items())


def _with_source(file: JsonText, cell: Span, old: str, new: str) -> str:
    if old == new:
        return file.at(cell)
    source = file.members(cell)["source"]
    if file.at(source).startswith("["):
        spelled = {json.loads(file.at(line)): file.at(line) for line in file.items(source)}
        value = file.array(source, [spelled.get(line) or file.item_for(source, line) for line in _lines(new)])
    else:
        value = file.item_for(source, new)
    return file.at((cell[0], source[0])) + value + file.at((source[1], cell[1]))


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
