"""Shows an agent its own composition, and checks and stores what it writes."""

import asyncio
from typing import Annotated

from pydantic import Field, JsonValue

from ....plugin import (
    DENIED,
    INVALID_ARGS,
    PLUGINS_LOADED,
    Context,
    Nothing,
    Registry,
    Settings,
    ToolContext,
    ToolError,
    documents,
    hook,
    implements,
    tool,
)
from .. import records as shared
from ..records import Authored, Stored, Version, Work
from . import checking, inspection, presets, versions


@tool(parallel=True, read_only=True, place="agent", summary="plugin")
async def inspect_composition(
    ctx: ToolContext,
    plugin: Annotated[str | None, Field(description="An entry's id, or an installed plugin.")] = None,
) -> JsonValue:
    """List your entries in hook order, and what else is installed. With `plugin`, show that one's hooks,
    tools, prompts, config and config schema."""
    if plugin is None:
        return inspection.overview(ctx)
    entry, installed = ctx.session.composition.entry(plugin), ctx.services.registry.plugins
    if (definition := installed.get(entry.plugin if entry else plugin)) is None:
        raise ToolError(documents.unknown("plugin", plugin, installed), code=INVALID_ARGS)
    return inspection.details(definition, entry)


@implements(shared.REVIEW_CODE)
async def review_code(ctx: Context, work: Work) -> Nothing:
    versions.require_allowed(ctx.services.settings, ctx.services.registry)
    checking.read_through(work)
    return Nothing()


@implements(shared.STORE)
async def store(ctx: Context, work: Work) -> Stored:
    if work.kind == "preset":
        summary = await asyncio.to_thread(presets.check, ctx, work)
        await asyncio.to_thread(versions.save, work)
        return Stored(summary=summary)
    registry = ctx.services.registry
    versions.require_allowed(ctx.services.settings, registry)
    if work.digest not in (ctx.state(Authored) or Authored()).approved:
        raise ToolError("the user has not approved this code", code=DENIED)
    if work.version not in registry.plugins:
        await checking.rehearse(work, ctx.services.settings)
    definition = registry.plugins.get(work.version) or await asyncio.to_thread(versions.define, work)
    await asyncio.to_thread(versions.save, work)
    registry.add(definition)
    return Stored(summary=inspection.summary(definition))


@implements(shared.VET)
def vet(ctx: Context, version: Version) -> Nothing:
    """The files that a stored preset builds on may have changed since it was checked."""
    presets.vetted(ctx, version.version, [])
    return Nothing()


@implements(shared.WITHDRAW)
async def withdraw(ctx: Context, version: Version) -> Nothing:
    path = versions.path_of(version.kind, version.version)
    await asyncio.to_thread(versions.retire, path)
    registry = ctx.services.registry
    if version.kind == "plugin" and registry.plugins.pop(version.version, None):
        registry.broken[version.version] = "it was withdrawn"
    return Nothing()


@hook(PLUGINS_LOADED)
def load_approved(registry: Registry, settings: Settings | None) -> None:
    versions.load_versions(registry, settings)
