"""Opens the system prompt: who the agent is and how it works."""

from ...plugin import Plugin, Typed, section


class Config(Typed):
    text: str | None = None
    """Takes the place of the shipped persona. `{{cwd}}` and `{{model}}` are filled in."""


class Persona(Plugin):
    config: Config

    @section(0)
    def persona(self) -> str:
        return self.entry.prompts["persona"] if self.config.text is None else self.config.text
