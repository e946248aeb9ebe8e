"""What stays in the terminal's scrollback. It cannot be taken back, so it comes only from the log."""

from rich.console import Group, RenderableType

from ...core import events as ev
from ...core.records import one_line, shorten
from ..cli.lines import lines_of
from ..items import Asked, Call, Discarded, Item, Notice, Reply, Said, Slash, Turn, text_in
from .painting import as_overwritten, diff, excerpt, indented, marked, plain, prose, row

_MESSAGE_LINES = 30
_RESULT_LINES = 5
_DIFF_LINES = 40
_REMEMBERED = 1024


class Transcript:
    def __init__(self) -> None:
        self.last_output = ""
        self._put: str | None = None
        self._shown: dict[int, int] = {}
        self._undone: set[int] = set()
        self.dropped: set[int] = set()
        """The seqs that the user's rewinds had dropped before the chat opened."""

    def entry(self, item: Item) -> RenderableType | None:
        """None for bookkeeping, and for an item that was shown on a branch that has since died."""
        if item.seq in self.dropped or (entry := self._draw(item)) is None:
            return None
        self._shown[item.seq] = identity = hash(lines_of(item))
        if len(self._shown) > _REMEMBERED:
            del self._shown[next(iter(self._shown))]
        if identity in self._undone:
            self._undone.remove(identity)
            return None
        return entry

    def rewind(self, seq: int) -> None:
        self._undone |= {self._shown.pop(later) for later in list(self._shown) if later >= seq}

    def retraction(self) -> RenderableType | None:
        """Call it once the events after a rewind have come."""
        count, self._undone = len(self._undone), set()
        if not count:
            return None
        return warning(f"The run went back: {count} of the entries above no longer count.")

    def question(self, question: ev.Question) -> RenderableType:
        """In full and with nothing dropped, because the reader decides on it."""
        self._put = question.id
        title = marked("?", "bold magenta", plain(question.title, "bold magenta", exact=True))
        if not question.detail:
            return title
        detail = prose(question.detail) if question.kind == "plan" else plain(question.detail, exact=True)
        return Group(title, indented(detail))

    def _draw(self, item: Item) -> RenderableType | None:
        match item:
            case Said(by="user"):
                lines = excerpt(text_in(item.content), _MESSAGE_LINES)
                return typed("\n".join(shorten(line, 5000) for line in lines))
            case Said(by="agent"):
                return marked("‹", "cyan", plain(one_line(lines_of(item) or "", 300), "dim"))
            case Reply() if text := text_in(item.content):
                return indented(prose(text))
            case Call(ended=int()):
                return self._result(item)
            case Asked(answer=str(said)):
                # It names the question, unless that is the one just above.
                said = f"{item.title}  {said}" if item.title and item.id != self._put else said
                return marked("→", "magenta", plain(said, "magenta"))
            case Slash(typed=str(text), ended=None):
                return typed(text)
            case Slash(typed=str(), result=str(text)) if text:
                return failure(text) if item.tone else indented(plain(text))
            case Discarded():
                return warning(f"{lines_of(item)}" + "\n/resend sends it again." * item.resendable)
            case Turn(text=str(text), reason=ev.EndReason(code="BUDGET")):
                return warning(f"{text} (/budget raises it)")
            case Notice(text=str(text), minor=False) | Turn(text=str(text)):
                text = lines_of(item) or "" if isinstance(item, Notice) else text
                return {"error": failure, "warning": warning, None: _news}[item.tone](text)
            case _:
                return None

    def _result(self, call: Call) -> RenderableType:
        self.last_output = call.diff or as_overwritten(text_in(call.content))
        how = f" ({call.failure})" if call.failure else ""
        title = marked("●", "red" if call.failure else "green", row(shorten(call.title, 120) + how))
        if call.diff:
            return Group(title, indented(diff(excerpt(call.diff, _DIFF_LINES))))
        if not self.last_output or (call.path and not call.failure):
            return title
        lines = excerpt(self.last_output, _RESULT_LINES, end=call.terminal)
        if call.failure:
            return Group(title, indented(*(plain(shorten(line, 500), "red") for line in lines)))
        return Group(title, indented(*(row(line, "dim") for line in lines)))


def typed(text: str) -> RenderableType:
    return marked("›", "bold cyan", plain(text, "bold"))


def warning(text: str) -> RenderableType:
    return marked("!", "yellow", plain(text, "yellow"))


def failure(text: str) -> RenderableType:
    return marked("✗", "red", plain(text, "red"))


def _news(text: str) -> RenderableType:
    return marked("·", "dim", plain(text))
