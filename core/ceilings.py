"""Limits in a worker's config that hold only if a session has the plugin which enforces them."""

from .composition import Composition
from .config import Settings, config_path
from .errors import SetupError
from .records import Typed
from .registry import Registry


class Ceiling(Typed):
    """The base of a `WorkerConfig` that no preset, profile or patch may leave out."""

    @property
    def lowered(self) -> bool:
        raise NotImplementedError


def require_ceilings(settings: Settings, registry: Registry, composition: Composition) -> None:
    for name in settings.worker.keys() - {entry.plugin for entry in composition.entries}:
        kind = registry.plugins[name].worker_config if name in registry.plugins else Typed
        if issubclass(kind, Ceiling) and settings.section(name, kind).lowered:
            raise SetupError(
                f"[worker.{name}] in {config_path()} sets a limit, so every session needs the plugin "
                f"{name!r}. Add it to the preset {composition.preset!r}, and do not disable it."
            )
