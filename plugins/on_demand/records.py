"""Which tools a session has loaded."""

from ...plugin import Body, Event, Folded


class ToolsLoaded(Body, type="tools/loaded"):
    names: tuple[str, ...]


class Loaded(Folded):
    names: list[str] = []

    def apply(self, event: Event) -> None:
        if isinstance(event.body, ToolsLoaded):
            self.names = [*self.names, *event.body.names]
