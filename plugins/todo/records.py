"""The todo list's records and event."""

from typing import Any, Literal

from pydantic import Field

from ...plugin import Body, Description, Event, Folded, Record
from ...plugin.events import TurnStart


class Todo(Record):
    content: str = Field(pattern=r"\S", max_length=1000)
    status: Literal["pending", "in_progress", "completed"]


class TodoWrite(Body, type="todo/write"):
    todos: tuple[Todo, ...]

    def describe(self) -> Description | None:
        marks = {"completed": "✓", "in_progress": "▸", "pending": "○"}
        lines = "\n".join(f"{marks[todo.status]} {todo.content}" for todo in self.todos)
        return Description(text="Todos", detail=lines) if lines else None


class TodoState(Folded):
    todos: tuple[Todo, ...] = ()

    def apply(self, event: Event) -> None:
        match event.body:
            case TodoWrite(todos=todos):
                self.todos = todos
            case TurnStart():
                self.todos = ()


def headline(report: dict[str, Any]) -> Description | None:
    todos = TodoWrite.model_validate(report).todos
    current = next((todo.content for todo in todos if todo.status == "in_progress"), None)
    done = sum(todo.status == "completed" for todo in todos)
    return Description(detail=f"{done}/{len(todos)} done, now: {current}") if current else None
