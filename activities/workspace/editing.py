"""The changes that a model asks for, on any kind of text file: UTF-8, UTF-16 or a notebook."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ...core.errors import ToolError
from ...core.masks import Mask
from ...core.records import Typed
from ...core.tools import ToolOutput
from . import notebooks
from .changes import Original, revise_file
from .closest import closest_lines
from .context import ToolContext
from .loose import MAX_LOOSE_BYTES, replace_loosely
from .names import NOT_FOUND
from .notebooks import NotCells, Notebook, is_notebook
from .pdfs import is_pdf
from .text import CRLF, EDIT_NOT_FOUND, as_utf8, encoded_like, replace_text, require_text, rewrite_text


class Edit(Typed):
    """One replacement of literal text."""

    old_string: str
    new_string: str
    replace_all: bool = False


async def edit_file(
    ctx: ToolContext, name: str, edits: Sequence[Edit], *, must_be_seen: bool, max_diff_chars: int
) -> ToolOutput:
    """Apply all of the edits in order, or none. Text that matches once shows that the file was seen."""

    def revise(original: Original) -> tuple[bytes, str]:
        # The sandbox asks before such a file is read, and an edit must not be a way around that.
        private = original.holds_secrets and original.unseen is not None
        if private and must_be_seen:
            original.require_seen()
        editor = _Editor(name, original.mask, shows_lines=not private)
        new, note = revise_text(original.data, name, lambda text, cells: editor.apply(text, edits, cells))
        if editor.places > len(edits) and must_be_seen:
            original.require_seen()
        if original.outdated:
            editor.notes.append("It had changed since you read it.")
        done = f"Edited {name}" + (f" in {editor.places} places." if editor.places > 1 else ".")
        return new, " ".join(filter(None, [done, *editor.notes, note]))

    return await revise_file(ctx, name, revise, max_diff_chars)


async def write_file(
    ctx: ToolContext,
    name: str,
    content: str,
    *,
    replaces: Literal["never", "seen", "any"],
    max_diff_chars: int,
) -> ToolOutput:
    """Create a file, or replace one and keep its encoding and line ends."""

    def revise(original: Original) -> tuple[bytes, str]:
        if (data := original.data) is None:
            return _whole(None, content, name, original.mask), f"Created {name}."
        if replaces == "never":
            raise ToolError(f"{name} already exists. Change it with str_replace.", code="FS_EXISTS")
        text = _text_of(data, name)
        if replaces == "seen":
            original.require_seen()
        new = _whole(text, content, name, original.mask)
        kept = ", keeping its CRLF line ends" if CRLF in new and "\r\n" not in content else ""
        return encoded_like(data, new), f"Replaced {name}{kept}."

    return await revise_file(ctx, name, revise, max_diff_chars)


def revise_text(data: bytes | None, name: str, revise: Callable[[bytes, bool], bytes]) -> tuple[bytes, str]:
    """A file's new bytes and a note for the model, from `revise(text as UTF-8, whether it is cells)`."""
    if data is None:
        raise ToolError(f"{name} does not exist.", code=NOT_FOUND)
    require_text(text := _text_of(data, name), name)
    if not is_notebook(name):
        return encoded_like(data, revise(text, False)), ""
    with suppress(NotCells):
        notebook = Notebook(text, name)
        new, note = notebook.with_cells(revise(notebook.editable(), True))
        if new == text:
            raise _outputs_are_fixed(name)
        return encoded_like(data, new), note
    notebooks.require_valid(text, new := revise(text, False), name)
    return encoded_like(data, new), ""


def _whole(text: bytes | None, content: str, name: str, mask: Mask) -> bytes:
    content = mask.restored(content, text, name)
    if is_notebook(name) and notebooks.starts_with_a_cell(content):
        try:
            notebook = Notebook(text or notebooks.EMPTY, name)
        except NotCells:
            notebook = Notebook(notebooks.EMPTY, name)
        return notebook.with_cells(notebooks.without_outputs(content).encode())[0]
    new = content.encode() if text is None else rewrite_text(text, content, name)
    if is_notebook(name):
        notebooks.require_valid(text, new, name)
    return new


def _text_of(data: bytes, name: str) -> bytes:
    if is_pdf(data, name):
        raise ToolError(f"{name} is a PDF, which can be read but not changed.", code="FS_NOT_TEXT")
    try:
        return as_utf8(data, errors="strict")
    except UnicodeDecodeError as error:
        message = f"{name} is not valid {error.encoding} at byte {error.start}, so it was not changed."
        raise ToolError(message, code="FS_NOT_TEXT") from None


def _outputs_are_fixed(name: str) -> ToolError:
    message = f"no cell of {name} would change. Outputs change only when the notebook is run."
    return ToolError(message, code="FS_EDIT_NO_CHANGE")


@dataclass
class _Editor:
    name: str
    mask: Mask
    shows_lines: bool
    places: int = 0
    notes: list[str] = field(default_factory=list)
    _missed: ToolError | None = None
    """Why the edits did not fit a notebook's cells, while they are tried on its JSON."""

    def apply(self, text: bytes, edits: Sequence[Edit], cells: bool) -> bytes:
        self.places, self.notes = 0, ["The text was in its JSON, not in a cell."] if self._missed else []
        for number, edit in enumerate(edits, 1):
            try:
                text = self._one(text, edit, cells, f" of edit {number}" if len(edits) > 1 else "")
            except ToolError as error:
                missed = error.code == EDIT_NOT_FOUND
                if missed and self._missed:
                    raise self._missed from None
                if len(edits) > 1:
                    message = f"edit {number} of {len(edits)} failed, so none was made: {error}"
                    error = ToolError(message, code=error.code)
                # As when the model saw the notebook through a command.
                if missed and cells and '"' in edit.old_string:
                    self._missed = error
                    raise NotCells from None
                raise error from None
        return text

    def _one(self, text: bytes, edit: Edit, cells: bool, which: str) -> bytes:
        old, new, name, mask = edit.old_string, edit.new_string, self.name, self.mask
        if cells:
            old, new = map(notebooks.without_outputs, (old, new))
            if (old == new and edit.old_string != edit.new_string) or notebooks.is_only_output(old):
                raise _outputs_are_fixed(name)
        whole = notebooks.markers(text) if cells else []
        try:
            text, count = replace_text(
                text, old, new, everywhere=edit.replace_all, name=name, mask=mask, whole=whole
            )
        except ToolError as error:
            if error.code != EDIT_NOT_FOUND or self._missed:
                raise
            old, new = (mask.restored(one, text, name) for one in (old, new))
            if not (
                loose := replace_loosely(text, old, new, name=name, whole=whole + mask.hidden_spans(text))
            ):
                raise ToolError(f"{error}{self._closest(text, old)}", code=error.code) from None
            text, count = loose[0], 1
            self.notes.append(
                f"The old text{which} differed from line {loose[1]} on in whitespace, quotes or dashes. "
                "The file's own were kept, and new lines follow its indentation."
            )
        self.places += count
        return text

    def _closest(self, text: bytes, old: str) -> str:
        """Masked first, so that neither a cut nor the choice of lines tells of a secret."""
        if not self.shows_lines or len(text) > MAX_LOOSE_BYTES:
            return ""
        lines = closest_lines(self.mask.data(text).decode(errors="replace"), self.mask.text(old))
        return lines and f" The closest lines:\n{lines}"
