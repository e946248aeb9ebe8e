"""Finding the plugins' `records`, where they describe their own events and status."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from ..core.description import Description
from ..core.wire import Status

_BUILT_IN = Path(__file__).parents[1] / "plugins"


@cache
def load_records() -> dict[str, ModuleType]:
    """By the plugin's name. One that is a single module is its own `records`."""
    names = {point.name: point.module for point in entry_points(group="perdure.plugins")}
    names |= {folder.name: f"perdure.plugins.{folder.name}" for folder in _BUILT_IN.glob("*/")}
    found: dict[str, ModuleType] = {}
    for plugin, name in names.items():
        # `perdure doctor` reports a plugin that does not load. Its events are shown as data.
        with suppress(Exception, SystemExit):
            found[plugin] = import_module(name)
            found[plugin] = import_module(f"{name}.records")
    return found


def headlines(status: Status) -> Iterator[Description]:
    """What plugins say of their reports. One whose `headline` is missing or fails says nothing."""
    for name, report in status.plugins.items():
        with suppress(Exception):
            if told := load_records()[name].headline(report):
                yield told
