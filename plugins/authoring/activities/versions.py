"""The files of authored presets and plugins. Each is named by its content, and never changes."""

import linecache
import re
import sys
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel

from ....plugin import (
    DENIED,
    Ceiling,
    PluginDefinition,
    Registry,
    Settings,
    SetupError,
    Tool,
    ToolError,
    config_folder,
    config_path,
    explain,
    load_settings,
    paths,
    write_once,
)
from ..records import VERSION, Kind, Work, WorkerConfig

ORIGIN = "authored"
MODULE_PREFIX = "perdure._authored_"


def path_of(kind: Kind, version: str) -> Path:
    if kind == "preset":
        return config_folder() / "presets" / f"{version}.toml"
    return paths.home() / "authored" / f"{version}.py"


def require_allowed(settings: Settings, registry: Registry) -> None:
    """Code in the worker is above every ceiling, and whoever drives a session can approve it."""
    allowed = settings.section("authoring", WorkerConfig).allow_code
    if allowed is None:
        kinds = {name: plugin.worker_config for name, plugin in registry.plugins.items()}
        ceilings = [settings.section(name, kind) for name, kind in kinds.items() if issubclass(kind, Ceiling)]
        allowed = not (settings.workspace_roots or any(ceiling.lowered for ceiling in ceilings))
    if not allowed:
        raise ToolError(
            "this worker runs no code that an agent wrote. Its owner can set allow_code = true under "
            f"[worker.authoring] in {config_path().name}.",
            code=DENIED,
        )


def save(work: Work) -> None:
    path, data = path_of(work.kind, work.version), work.source.encode()
    if write_once(path, data, mode=0o400) != data:
        raise ToolError(f"{path} exists with other content. Choose another name.")


def retire(path: Path) -> None:
    """The text stays on disk, so that a person can still see what ran."""
    retired = path.with_suffix(".withdrawn")
    if path.exists():
        path.replace(retired)
    elif not retired.exists():
        raise ToolError(f"this worker has no version {path.stem}")


def define(work: Work) -> PluginDefinition:
    """Runs the code. The module sits below `perdure`, so that the workflow sandbox passes it through."""
    module = ModuleType(f"{MODULE_PREFIX}{work.name}_{work.digest}")
    filename = f"{work.version}.py"
    linecache.cache[filename] = (len(work.source), None, work.source.splitlines(keepends=True), filename)
    sys.modules[module.__name__] = module
    exec(compile(work.source, filename, "exec"), vars(module))
    definition = PluginDefinition.of(work.version, module, origin=ORIGIN)
    definition.tool_specs(work.version)
    models = [value for value in vars(module).values() if isinstance(value, type(BaseModel))]
    for model in [*models, *(mark.arguments for mark, _ in definition.marked_methods(Tool))]:
        if issubclass(model, BaseModel) and model is not BaseModel:
            model.model_rebuild(raise_errors=False)  # On first use would be too slow for a workflow task.
    return definition


def load_versions(registry: Registry, settings: Settings | None) -> None:
    """Add the plugins that were approved earlier. One that cannot be loaded is noted in `broken`."""
    for path in sorted((paths.home() / "authored").glob("*.py")):
        if path.stem in registry.plugins:
            continue
        try:
            require_allowed(settings or load_settings(), registry)
            work = Work(kind="plugin", name=path.stem.rpartition("-")[0], source=path.read_bytes().decode())
            if work.version != path.stem or not re.fullmatch(VERSION, path.stem):
                raise SetupError(f"{path} is not the code that was approved")
            registry.add(define(work))
        except (Exception, SystemExit) as error:
            registry.broken[path.stem] = explain(error)
