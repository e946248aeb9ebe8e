"""Checks that an authored preset resolves, and gives a child nothing that its author lacks."""

from collections.abc import Iterator

from ....plugin import (
    DENIED,
    INVALID_ARGS,
    Composition,
    Context,
    Entry,
    Preset,
    Sourced,
    ToolError,
    documents,
    resolve_preset,
    saved_patch,
)
from ..records import Authored, Config, Work


def check(ctx: Context, work: Work) -> str:
    """Resolve it without storing it, and say how it differs from the author's own composition."""
    source = f"the preset {work.name}"
    preset = documents.validate(Preset, documents.parse_toml(work.source, source), source)
    if preset.extends is None:
        raise ToolError('the preset needs a line such as: extends = "standard"', code=INVALID_ARGS)
    child = vetted(ctx, preset.extends, [(source, preset)])
    mine, its = ({spec.name for spec in each.tools} for each in (ctx.session.composition, child))
    return (
        f"Tools that it adds to yours: {', '.join(sorted(its - mine)) or 'none'}.\n"
        f"Tools of yours that it lacks: {', '.join(sorted(mine - its)) or 'none'}."
    )


def vetted(ctx: Context, preset: str, layers: list[Sourced]) -> Composition:
    """It is resolved at the author's depth, since that decides some tools."""
    session, services = ctx.session, ctx.services
    patches = [*map(saved_patch, session.options.patches or ()), *layers]
    options, depth = session.options.replace(preset=preset), session.session.delegation_depth or 0
    child = resolve_preset(services.settings, services.registry, options, patches, depth=depth).composition
    config, own = ctx.config(Config), (ctx.state(Authored) or Authored()).versions
    free = {*config.adjustable, *own}
    if problems := list(_widenings(session.composition, child, free, set(config.optional))):
        raise ToolError(
            f"a preset cannot go beyond its author, but it {'; it '.join(problems)}.", code=DENIED
        )
    return child


def _widenings(author: Composition, child: Composition, free: set[str], optional: set[str]) -> Iterator[str]:
    """A plugin that is not known to be harmless may be someone's policy, so it has to stay as it is."""
    mine = {entry.id: entry for entry in author.entries if entry.plugin not in free}
    its = {entry.id: entry for entry in child.entries if entry.plugin not in free}
    for id, entry in mine.items():
        if id not in its and entry.plugin not in optional:
            yield f"drops {id!r}"
    for id, entry in its.items():
        if id not in mine:
            yield f"adds {id!r}"
        elif entry != mine[id]:
            yield f"reconfigures {id!r}"
        elif more := _tools(child, entry) - _tools(author, entry):
            yield f"adds the tools {', '.join(sorted(more))}"
    if [id for id in mine if id in its] != [id for id in its if id in mine]:
        yield "changes the order of entries"


def _tools(composition: Composition, entry: Entry) -> set[str]:
    return {spec.name for spec in composition.tools if spec.plugin == entry.id}
