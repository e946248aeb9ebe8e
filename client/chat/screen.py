"""The terminal: scrollback above, and below it a region that is redrawn, with the input in it."""

import asyncio
import os
import sys
from typing import Protocol

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus, is_searching
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, Dimension, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import RenderableType

from .completion import is_completable
from .painting import paint

_INPUT_ROWS = 8
_MENU_ROWS = 8
_ESCAPE_SECONDS = 0.05
"""How long after Esc another key still makes an Alt combination."""
_HOLD, _RELEASE = "\x1b[?2026h", "\x1b[?2026l"
"""Between these a terminal shows no half-drawn screen."""
_STYLE = Style.from_dict(
    {
        "faint": "ansibrightblack",
        "message": "ansicyan bold",
        "answer": "ansimagenta bold",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:ansicyan bold reverse",
        "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
        "completion-menu.meta.completion.current": "bg:default fg:default",
    }
)


class Presenter(Protocol):
    """What the screen shows, and whom it tells about keys."""

    @property
    def working(self) -> bool: ...
    @property
    def answering(self) -> bool: ...
    @property
    def placeholder(self) -> str: ...
    def rows_above(self, width: int) -> list[str]: ...
    def rows_below(self, width: int) -> list[str]: ...
    def submit(self, text: str, *, queue: bool) -> None: ...
    def stop(self) -> None: ...
    def before_drawing(self) -> None: ...


class Screen:
    def __init__(self, presenter: Presenter, completer: Completer, history: History) -> None:
        self._presenter = presenter
        self._unwritten: list[str] = []
        self.input = Buffer(history=history, completer=completer, complete_while_typing=True)
        output = Vt100_Output.from_pty(sys.stdout, term=os.environ.get("TERM"), enable_bell=False)
        output.enable_cpr = False  # Nothing here depends on the cursor's row.
        self._app: Application[None] = Application(
            layout=self._layout(),
            key_bindings=self._keys(),
            style=_STYLE,
            output=output,
            erase_when_done=True,
            min_redraw_interval=0.03,
            before_render=self._write,
            after_render=self._release,
        )
        self._app.ttimeoutlen = self._app.timeoutlen = _ESCAPE_SECONDS
        self._holding = False

    async def run(self) -> None:
        """Until the user leaves, or the terminal goes away."""
        ticking = asyncio.create_task(self._tick())
        try:
            await self._app.run_async()
        except EOFError:
            pass
        finally:
            ticking.cancel()

    def leave(self) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit()

    def print(self, entry: RenderableType | None) -> None:
        """Add to the scrollback, with the next drawing."""
        if entry is not None:
            self._unwritten += ["", *paint(entry, self._width)]
            self.redraw()

    def flush(self) -> None:
        """Write what has come since the screen closed."""
        self._app.output.write_raw("".join(f"{line}\n" for line in self._unwritten))
        self._app.output.flush()
        self._unwritten.clear()

    def redraw(self) -> None:
        self._app.invalidate()

    def give_back(self, text: str) -> None:
        """Put text in the input, before whatever has been typed since."""
        self.input.document = Document("\n".join(filter(None, [text, self.input.text])))

    @property
    def text(self) -> str:
        """The input. Bytes that were not UTF-8 become `?`."""
        return self.input.text.encode(errors="replace").decode()

    @property
    def _width(self) -> int:
        return self._app.output.get_size().columns - 1

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            if self._presenter.working:
                self.redraw()

    def _write(self, app: Application[None]) -> None:
        """`run_in_terminal` would leave raw mode for this, and garble the keys pressed meanwhile."""
        self._presenter.before_drawing()
        if self._unwritten:
            self._holding = True
            app.output.write_raw(_HOLD)
            app.renderer.erase()
            self.flush()

    def _release(self, app: Application[None]) -> None:
        if self._holding:
            self._holding = False
            app.output.write_raw(_RELEASE)
            app.output.flush()

    def _above(self) -> ANSI:
        """The newest rows that fit: what is pushed off the top could not be erased again."""
        lines = self.input.document.line_count + len(self.input.text) // max(self._width, 1)
        menu = _MENU_ROWS if self.input.complete_state else 0
        room = self._app.output.get_size().rows - min(lines, _INPUT_ROWS) - menu - 4
        return ANSI("\n".join(self._presenter.rows_above(self._width)[-max(room, 1) :]))

    def _prefix(self, line: int, wrap: int) -> StyleAndTextTuples:
        if line or wrap:
            return [("", "  ")]
        return [("class:answer", "? ")] if self._presenter.answering else [("class:message", "› ")]

    def _layout(self) -> Layout:
        search = SearchToolbar(backward_search_prompt="Search history: ", ignore_case=True)
        placeholder = AfterInput(lambda: self._presenter.placeholder, style="class:faint")
        control = BufferControl(
            self.input,
            input_processors=[
                ConditionalProcessor(placeholder, Condition(lambda: not self.input.text) & ~is_searching)
            ],
            search_buffer_control=search.control,
            preview_search=True,
        )
        below = FormattedTextControl(lambda: ANSI("\n".join(self._presenter.rows_below(self._width))))
        rows = [
            Window(FormattedTextControl(self._above), dont_extend_height=True),
            Window(char="─", height=1, style="class:faint"),
            Window(
                control,
                height=Dimension(min=1, max=_INPUT_ROWS),
                dont_extend_height=True,
                wrap_lines=True,
                get_line_prefix=self._prefix,
            ),
            Window(char="─", height=1, style="class:faint"),
            search,
            CompletionsMenu(max_height=_MENU_ROWS),
            Window(below, height=1),
        ]
        return Layout(HSplit(rows), focused_element=control)

    def _keys(self) -> KeyBindings:
        keys, input, presenter = KeyBindings(), self.input, self._presenter
        typing, empty = has_focus(input), Condition(lambda: not input.text)

        @keys.add("enter", filter=typing)
        def send(_: KeyPressEvent) -> None:
            if input.complete_state and (chosen := input.complete_state.current_completion):
                input.apply_completion(chosen)
            else:
                self._submit(queue=False)

        @keys.add("tab", filter=typing)
        def complete_or_queue(_: KeyPressEvent) -> None:
            if (menu := input.complete_state) and menu.completions:
                input.apply_completion(menu.current_completion or menu.completions[0])
            elif is_completable(input.document):
                input.start_completion(select_first=True)
            elif presenter.working:
                self._submit(queue=True)

        @keys.add("c-j", filter=typing)
        @keys.add("escape", "enter", filter=typing)
        def new_line(_: KeyPressEvent) -> None:
            input.insert_text("\n")

        @keys.add("escape", filter=typing)
        def stop(_: KeyPressEvent) -> None:
            if input.complete_state:
                input.cancel_completion()
            else:
                presenter.stop()

        @keys.add("c-c", filter=typing)
        @keys.add("<sigint>")
        def clear_or_stop(_: KeyPressEvent) -> None:
            if input.text:
                self.take()
            else:
                presenter.stop()

        keys.add("c-d", filter=typing & empty)(lambda _: self.leave())
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        return keys

    def _submit(self, *, queue: bool) -> None:
        if self.input.text.strip():
            self._presenter.submit(self.take(), queue=queue)

    def take(self) -> str:
        """Empty the input, and keep its text in the history."""
        text = self.text
        if not self._presenter.answering and [text] != self.input.history.get_strings()[-1:]:
            self.input.history.append_string(text)
        self.input.reset()
        return text
