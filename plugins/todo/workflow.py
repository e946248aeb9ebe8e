"""A todo list, with which the model shows how a long task stands."""

from typing import Annotated

from pydantic import Field, JsonValue

from ...plugin import Plugin, tool
from .records import Todo, TodoState, TodoWrite

_BOXES = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


class Todos(Plugin):
    state: TodoState

    @tool
    def todo_write(self, todos: Annotated[list[Todo], Field(max_length=100)]) -> str:
        """Replace your whole todo list, which the user sees.

        Use it for work of several steps, and update it as you start and finish each. It is cleared
        when the next turn begins.
        """
        self.agent.log.emit(TodoWrite(todos=tuple(todos)))
        done = sum(todo.status == "completed" for todo in todos)
        return f"{done} of {len(todos)} completed."

    def report(self) -> JsonValue:
        return TodoWrite(todos=self.state.todos).to_data() if self.state.todos else None

    def describe(self) -> str:
        return "\n".join(f"{_BOXES[todo.status]} {todo.content}" for todo in self.state.todos)
