"""Stacks a preset, a profile, the config file and patch files into one list of entries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from .config import Settings, config_folder, config_path
from .documents import parse_toml, read_text, unknown, validate
from .errors import SetupError
from .layers import Choices, Insert, Layer, Patch, Placed, Preset, Profile
from .options import Adjustable, Options

L = TypeVar("L", bound=Layer)
Kind = Literal["preset", "bundle", "profile"]
Sourced = tuple[str, Layer]
"""A layer, after the name of the place where it was written."""

SHIPPED = Path(__file__).parent


@dataclass
class Slot:
    """An entry as the layers so far describe it."""

    id: str
    plugin: str
    choices: Choices
    sources: list[str]
    """The layer that inserted it, then each that patched it."""
    set_by: dict[str, str] = field(default_factory=dict)
    """The layer that last gave each key."""

    def source_of(self, key: str) -> str:
        return self.set_by.get(key, self.sources[0])


def files_of(kind: Kind) -> dict[str, Path]:
    """By name. The user's own replace shipped ones, so a release can add any name."""
    shipped = {path.stem: path for path in sorted((SHIPPED / f"{kind}s").glob("*.toml"))}
    own = {path.stem: path for path in sorted((config_folder() / f"{kind}s").glob("[!.]*.toml"))}
    return shipped | own


def with_defaults(settings: Settings, options: Options) -> Options:
    """Fill in the options that a new session left open, from its profile and the worker's config."""
    name = options.profile or settings.profile
    profile = read_profile(settings, name)[1] if name else Profile()
    defaults = profile.model_dump(exclude_none=True, include=set(Adjustable.model_fields))
    if options.model not in (None, profile.model):
        defaults |= {"base_url": None, "context_window": None}
    defaults |= {"profile": name, "preset": profile.preset or settings.preset}
    return options.replace(**{key: value for key, value in defaults.items() if getattr(options, key) is None})


def names_preset(settings: Settings, options: Options) -> bool:
    """Whether anyone chose the preset: in the options, in their profile or in the config."""
    name = options.profile or settings.profile
    in_profile = name and read_profile(settings, name)[1].preset
    return bool(options.preset or in_profile or "preset" in settings.model_fields_set)


def stack(
    settings: Settings,
    preset: str,
    profile: str | None,
    patches: Sequence[Sourced],
    unsaved: tuple[str, Preset] | None = None,
) -> list[Slot]:
    """The entries in hook order, disabled ones included. A later layer wins.

    `unsaved` stands in for the preset's file.
    """
    lineage = _lineage(preset, unsaved)
    shared: list[Sourced] = [(str(config_path()), settings), *patches]
    if profile:
        shared.insert(0, read_profile(settings, profile))
    pile = _Pile(set(lineage))
    for source, layer in _unbundled(list(lineage.values()), pile.bundled):
        pile.apply(source, layer)
    pile.shared = list(_unbundled(shared, pile.bundled))
    for source, layer in pile.shared:
        pile.apply(source, layer)
    return pile.slots


def read_preset(name: str, asker: str | None = None) -> tuple[str, Preset]:
    return _read("preset", Preset, name, asker)


def read_profile(settings: Settings, name: str) -> tuple[str, Profile]:
    """One in the config file comes before a file of that name."""
    if name in settings.profiles:
        return f"{config_path()} (profile {name})", settings.profiles[name]
    if name not in (known := names_of(settings, "profile")):
        raise SetupError(f"{config_path()}: {unknown('profile', name, known)}")
    return _read("profile", Profile, name, None)


def names_of(settings: Settings, kind: Kind) -> list[str]:
    return [*files_of(kind) | (settings.profiles if kind == "profile" else {})]


def purposes(settings: Settings, kind: Kind) -> dict[str, str]:
    """Each one's description, or why it cannot be read."""
    found: dict[str, str] = {}
    for name in names_of(settings, kind):
        try:
            shape = Preset if kind == "preset" else Layer
            _, layer = read_profile(settings, name) if kind == "profile" else _read(kind, shape, name, None)
            found[name] = layer.description
        except SetupError as error:
            found[name] = f"BROKEN: {error}"
    return found


def _read(kind: Kind, shape: type[L], name: str, asker: str | None) -> tuple[str, L]:
    files = files_of(kind)
    if name not in files:
        problem = unknown(kind, name, files)
        raise SetupError(f"{asker}: {problem}" if asker else problem)
    path = files[name]
    source = f"shipped {kind} {name}" if path.parent.parent == SHIPPED else str(path)
    return source, validate(shape, parse_toml(read_text(path), source), source)


def _lineage(name: str | None, unsaved: tuple[str, Preset] | None) -> dict[str, Sourced]:
    """A preset and those that it extends, the most basic first."""
    found: dict[str, Sourced] = {}
    source = None
    while name:
        if name in found:
            raise SetupError(f"{source}: presets extend each other in a circle: {', '.join(found)}")
        source, preset = unsaved if unsaved and not found else read_preset(name, source)
        found[name], name = (source, preset), preset.extends
    return dict(reversed(found.items()))


def _unbundled(layers: Sequence[Sourced], seen: set[str]) -> Iterator[Sourced]:
    """Each layer after its bundles. A bundle applies once, where it is first named."""
    for source, layer in layers:
        for name in layer.bundles:
            if name not in seen:
                seen.add(name)
                yield from _unbundled([_read("bundle", Layer, name, source)], seen)
        yield source, layer


@dataclass
class _Pile:
    lineage: set[str]
    slots: list[Slot] = field(default_factory=list)
    bundled: set[str] = field(default_factory=set)
    shared: list[Sourced] = field(default_factory=list)
    """The layers that are not the preset's own, once it is their turn."""

    def apply(self, source: str, layer: Layer) -> None:
        for change in (*layer.plugins, *layer.patch):
            for name in change.presets or ():
                if name not in (presets := files_of("preset")):
                    raise SetupError(f"{source}: {unknown('preset', name, presets)}")
            if change.presets is not None and self.lineage.isdisjoint(change.presets):
                continue
            if isinstance(change, Insert):
                self._insert(source, change)
            else:
                self._patch(source, change)

    def _insert(self, source: str, insert: Insert) -> None:
        id = insert.id or insert.plugin
        if present := next((slot for slot in self.slots if slot.id == id), None):
            if present.plugin == insert.plugin and insert.model_fields_set <= {"plugin", "id", "presets"}:
                return
            raise SetupError(
                f"{source}: {present.sources[0]} already has an entry {id!r}. "
                "Change it with a [[patch]], or give the new one another `id`."
            )
        slot = Slot(id, insert.plugin, Choices(), [])
        self.slots.append(slot)
        self._change(slot, source, insert)

    def _patch(self, source: str, patch: Patch) -> None:
        if slot := self._find(source, patch.id):
            if patch.plugin and patch.plugin != slot.plugin:
                slot.plugin, slot.choices, slot.set_by = patch.plugin, Choices(), {"plugin": source}
            self._change(slot, source, patch)

    def _change(self, slot: Slot, source: str, change: Placed) -> None:
        given = {key: getattr(change, key) for key in change.model_fields_set & set(Choices.model_fields)}
        slot.choices = slot.choices.replace(**given)
        slot.set_by |= dict.fromkeys(given, source)
        if source not in slot.sources:
            slot.sources.append(source)
        wanted = change.before or change.after
        if wanted and (neighbour := self._find(source, wanted)) and neighbour is not slot:
            self.slots.remove(slot)
            self.slots.insert(self.slots.index(neighbour) + bool(change.after), slot)

    def _find(self, source: str, id: str) -> Slot | None:
        """None for an entry that only other presets have, since a shared layer serves them all."""
        if slot := next((slot for slot in self.slots if slot.id == id), None):
            return slot
        elsewhere = self._ids_elsewhere() if self.shared else set[str]()
        if id in elsewhere:
            return None
        known = elsewhere | {slot.id for slot in self.slots}
        raise SetupError(f"{source}: {unknown('entry', id, known)} A new entry goes in `plugins = [...]`.")

    def _ids_elsewhere(self) -> set[str]:
        layers = list(self.shared)
        for name in files_of("preset"):
            try:
                layers += _unbundled([read_preset(name)], set())
            except SetupError:
                continue  # It is reported to the sessions that use it.
        return {insert.id or insert.plugin for _, layer in layers for insert in layer.plugins}
