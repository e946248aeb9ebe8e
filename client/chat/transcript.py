"""What stays in the terminal's scrollback. It cannot be taken back, so it comes only from the log."""

from collections.abc import Mapping

from pydantic import JsonValue
from rich.console import Group, RenderableType
from rich.text import Text

from ...core import events as ev
from ...core.messages import Image, Message, ToolResult, text_of
from ...core.records import one_line, shorten
from ...core.stepping import Dispatched, DispatchEnded
from ...core.tools import ToolFault
from ...plugins.todo.records import Todo, TodoWrite
from ..cli.describe import describe_call, describe_notice
from ..cli.questions import fields_of
from ..export import describe_answer, describe_end
from .painting import as_overwritten, diff, excerpt, indented, marked, plain, prose, row

_MESSAGE_LINES = 30
_RESULT_LINES = 5
_DIFF_LINES = 40
_REMEMBERED = 1024
_SHOWN_OTHERWISE = ("todo_write", "ask_user_question", "exit_plan_mode")
_TODO_MARKS = {"completed": ("✓", "dim"), "in_progress": ("▸", "bold"), "pending": ("○", "")}


class Transcript:
    def __init__(self) -> None:
        self.running: dict[str, str] = {}
        """What each call does that has no result yet, by its id."""
        self.last_output = ""
        self.queued: dict[str, str] = {}
        """The text of each waiting message that is nothing but text, by its id."""
        self._asked: dict[str, ev.Question] = {}
        self._put: str | None = None
        self._commands: dict[str, str] = {}
        self._shown: dict[int, int] = {}
        self._undone: set[int] = set()

    def entry(self, event: ev.Event) -> RenderableType | None:
        """None for bookkeeping, and for an event that was shown on a branch that has since died."""
        if event.surface_op not in (None, "append") or (entry := self._describe(event)) is None:
            return None
        identity = hash((event.type, event.message.text if event.message else repr(event.data)))
        self._shown[event.seq] = identity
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
        self._asked[question.id], self._put = question, question.id
        title = marked("?", "bold magenta", plain(question.title, "bold magenta", exact=True))
        if not question.detail:
            return title
        detail = prose(question.detail) if question.kind == "plan" else plain(question.detail, exact=True)
        return Group(title, indented(detail))

    def _describe(self, event: ev.Event) -> RenderableType | None:
        match event.body:
            case ev.InboxSpliced(inserted=messages):
                self.queued |= {message.id: message.text for message in messages if _is_plain(message)}
            case ev.UserMessage() as message:
                self.queued.pop(message.id, None)
                return _said(message)
            case ev.AssistantMessage(message=message) if message.text.strip():
                return indented(prose(message.text))
            case ev.ToolCalled(call_id=id) | Dispatched(call_id=id) as call:
                self.running[id] = describe_call(call)
            case ev.ToolAnswered(message=message) as ended:
                id = next((block.call_id for block in message.content if isinstance(block, ToolResult)), "")
                return self._result(id, ended.name, message.text, ended.error, ended.meta or {})
            case DispatchEnded() as ended:
                text = text_of(ended.content)
                return self._result(ended.call_id, ended.name, text, ended.error, ended.meta or {})
            case TodoWrite(todos=todos) if todos:
                return Group(marked("●", "green", "Todos"), indented(*map(_todo, todos)))
            case ev.PersonAsked() as question:
                self._asked[question.id] = question
            case ev.PersonAnswered(id=id, answer=answer):
                return self._answer(self._asked.pop(id, None), answer)
            case ev.CommandRun(command_id=id, name=name, args=args):
                # With `--blob` a client fetches a report, which it shows in its own way.
                if not (args or "").startswith("--blob"):
                    self._commands[id] = name
                    return typed(f"/{name} {args or ''}")
            case ev.CommandDone(command_id=id, kind=kind, text=text):
                if self._commands.pop(id, None) and text:
                    return failure(text) if kind == "error" else indented(plain(text))
            case _ if event.type.startswith("workflow/") and (news := describe_notice(event)):
                return indented(plain(news, "dim"))
            case _ if event.type == "compaction/end" and "compact" in self._commands.values():
                pass  # The command's result says the same.
            case ev.TurnEnd(reason=reason):
                self.running.clear()
                return _ending(reason)
            case _:
                return warning(notice) if (notice := describe_notice(event)) else None
        return None

    def _answer(self, question: ev.Question | None, answer: ev.Answer | None) -> RenderableType:
        """It names the question, unless that is the one just above."""
        said = describe_answer(answer) if answer else "withdrawn"
        if question and answer and answer.values and (fields := fields_of(question)):
            said = "\n".join(f"{one.question}  {_value(answer.values.get(one.id))}" for one in fields)
        elif question and question.id != self._put:
            said = f"{question.title}  {said}"
        return marked("→", "magenta", plain(said, "magenta"))

    def _result(
        self, id: str, name: str, text: str, error: ToolFault | None, meta: Mapping[str, JsonValue]
    ) -> RenderableType | None:
        summary, patch = self.running.pop(id, name), meta.get("diff")
        if name in _SHOWN_OTHERWISE and not error:
            return None
        self.last_output = patch if isinstance(patch, str) and patch else as_overwritten(text)
        title = marked("●", "red" if error or meta.get("exit_code") else "green", row(summary))
        if isinstance(patch, str) and patch:
            return Group(title, indented(diff(excerpt(patch, _DIFF_LINES))))
        if not text.strip() or ("path" in meta and not error):
            return title
        lines = excerpt(self.last_output, _RESULT_LINES, end=name == "bash")
        if error:
            return Group(title, indented(*(plain(shorten(line, 500), "red") for line in lines)))
        return Group(title, indented(*(row(line, "dim") for line in lines)))


def typed(text: str) -> RenderableType:
    return marked("›", "bold cyan", plain(text, "bold"))


def warning(text: str) -> RenderableType:
    return marked("!", "yellow", plain(text, "yellow"))


def failure(text: str) -> RenderableType:
    return marked("✗", "red", plain(text, "red"))


def _said(message: Message) -> RenderableType | None:
    """What plugins tell the model is not part of the conversation."""
    source = message.source
    if source.kind == "agent":
        return marked("‹", "cyan", plain(f"{source.name}: {one_line(message.text, 300)}", "dim"))
    if source.kind != "user":
        return None
    lines = (shorten(line, 5000) for line in excerpt(message.text, _MESSAGE_LINES))
    return typed("\n".join(lines) + " [image]" * sum(isinstance(block, Image) for block in message.content))


def _value(value: JsonValue) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)


def _is_plain(message: Message) -> bool:
    return all(block.type == "text" and not block.blob for block in message.content)


def _todo(todo: Todo) -> RenderableType:
    mark, style = _TODO_MARKS[todo.status]
    return marked(mark, style, plain(todo.content, style))


def _ending(reason: ev.EndReason) -> RenderableType | None:
    match reason:
        case ev.EndReason(kind="completed" | "forked"):
            return None
        case ev.EndReason(code="BUDGET"):
            return warning(f"{reason.reason} (/budget raises it)")
        case ev.EndReason(kind="aborted", reason=None):
            return marked("■", "yellow", Text("Stopped.", "yellow"))
        case ev.EndReason(kind="error"):
            return failure(describe_end(reason).removeprefix("error: "))
        case _:
            return warning(describe_end(reason))
