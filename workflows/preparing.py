"""What a worker does before it runs workflows."""

from dataclasses import replace

from pydantic import BaseModel
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from ..core.extension import Tool
from ..core.records import Record
from ..core.registry import Registry
from ..core.state import Folded
from .verbs import prepare_readers


def sandbox_for(registry: Registry, runner: SandboxedWorkflowRunner | None = None) -> SandboxedWorkflowRunner:
    """For the user's own workflows, which may import Perdure and its plugins."""
    runner = runner or SandboxedWorkflowRunner()
    halves = {plugin.half.__module__.partition(".")[0] for plugin in registry.plugins.values() if plugin.half}
    halves |= {each.__module__.partition(".")[0] for each in registry.workflows().values()}
    passed = runner.restrictions.with_passthrough_modules("perdure", "pydantic_core", "structlog", *halves)
    return replace(runner, restrictions=passed)


def build_validators(registry: Registry) -> None:
    """Records build their validators on first use, which is too slow for a workflow task."""
    for model in (*_descendants(Record), *_descendants(Folded)):
        model.model_rebuild(raise_errors=False)
    for plugin in registry.plugins.values():
        for tool, _ in plugin.marked_methods(Tool):
            tool.arguments.model_rebuild()
    prepare_readers()


def _descendants(model: type[BaseModel]) -> list[type[BaseModel]]:
    return [kind for child in model.__subclasses__() for kind in (child, *_descendants(child))]
