"""The one shape that presets, bundles, profiles, the config file and patch files all have."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from .options import Adjustable
from .records import Typed

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]


class Simplified(Typed):
    """A tool as a small model should see it."""

    description: str | None = Field(default=None, min_length=1)
    arguments: tuple[str, ...] | None = None
    """The optional arguments to offer. Required ones always are."""


class Choices(Typed):
    config: dict[str, JsonValue] | None = None
    """The plugin's settings. They are logged with the session, so secrets go in `[worker.<plugin>]`."""
    tools: tuple[str, ...] | None = None
    """Offer only these of the plugin's tools."""
    simplify: dict[str, Simplified] | None = None
    """Your own description or fewer arguments for the plugin's tools, by name."""
    prompts: dict[str, str] | None = None
    """Text to use in place of the plugin's own prompts, by name."""
    disabled: bool | None = None


class Placed(Choices):
    before: Name | None = None
    after: Name | None = None
    presets: tuple[Name, ...] | None = None
    """Apply only to these presets, and to those that extend them."""

    @model_validator(mode="after")
    def _has_one_neighbour(self) -> Self:
        if self.before and self.after:
            raise ValueError("give `before` or `after`, not both")
        return self


class Insert(Placed):
    """A new entry. It goes last, unless it names a neighbour."""

    plugin: Name
    id: Name | None = None
    """By default, the plugin's name."""


class Patch(Placed):
    """A change to an entry. Each key that it gives is replaced whole."""

    id: Name
    plugin: Name | None = None
    """Another plugin to take the entry's place, starting from its own defaults."""


def _spelled_out(entry: object) -> object:
    return {"plugin": entry} if isinstance(entry, str) else entry


class Layer(Typed):
    """Its bundles apply first, then its new entries, then its patches."""

    description: str = ""
    bundles: tuple[Name, ...] = Field(default=(), max_length=100)
    plugins: tuple[Annotated[Insert, BeforeValidator(_spelled_out)], ...] = Field(default=(), max_length=500)
    patch: tuple[Patch, ...] = Field(default=(), max_length=500)


class Preset(Layer):
    extends: Name | None = None


class Profile(Layer, Adjustable):
    """A layer, with defaults for a session's options."""

    preset: Name | None = None
