"""The todo list's records and event."""

from typing import Literal

from pydantic import Field

from ...plugin import Body, Event, Folded, Record
from ...plugin.events import TurnStart


class Todo(Record):
    content: str = Field(pattern=r"\S", max_length=1000)
    status: Literal["pending", "in_progress", "completed"]


class TodoWrite(Body, type="todo/write"):
    todos: tuple[Todo, ...]


class TodoState(Folded):
    todos: tuple[Todo, ...] = ()

    def apply(self, event: Event) -> None:
        match event.body:
            case TodoWrite(todos=todos):
                self.todos = todos
            case TurnStart():
                self.todos = ()
