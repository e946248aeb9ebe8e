"""Deciding what a run starts from: nothing, the stored session of its id, or another session's log."""

from collections.abc import Collection

from pydantic_core import to_json
from temporalio import activity

from ..core.activity_types import Open, Opened
from ..core.ceilings import require_ceilings
from ..core.composition import Composition
from ..core.drafts import check_sections
from ..core.errors import SetupError, UnknownSession
from ..core.events import SessionHeader
from ..core.options import Adjustable, Options
from ..core.segments import Head
from ..core.stacking import files_of, with_defaults
from ..core.state import SessionState
from ..core.wire import AgentInput, Fork
from .composition import compose, compose_again
from .context import Services, session_id
from .default_preset import suit_model
from .redelivery import Runs

MAX_ID_CHARS = 200


async def open_session(services: Services, request: Open) -> Opened:
    id, input = session_id(), request.input
    if len(id) > MAX_ID_CHARS:
        raise SetupError(f"a session's id may have at most {MAX_ID_CHARS} characters")
    runs = Runs(activity.client(), services.store, id, activity.info().workflow_run_id or "")
    notice = None
    if stored := await services.store.session(id):
        signals = await runs.unapplied(input.previous_run, stored.writer)
        head, header = stored.head, stored.header
        # The files are where they were, whichever folder the session is resumed from.
        options = _override(await _options_at(services, head), input, keep={"cwd", "workspace", "worktree"})
    else:
        first_input, signals = await runs.never_opened(input.previous_run)
        input = AgentInput(**first_input.to_data() | input.to_data()) if first_input else input
        head = await _cut(services, input.fork) if input.fork else None
        # A subagent's input has all of its options, so one that is absent there is not the parent's.
        seed = None if input.parent else head
        inherited = (await _options_at(services, seed)).replace(worktree=None) if seed else Options()
        header = _new_header(id, request.now, input, head)
        asked = _override(inherited, input)
        options, notice = await suit_model(services, asked, with_defaults(services.settings, asked))
    composition = await _compose(services, input, options, head, header.delegation_depth or 0)
    return Opened(
        header=header.replace(agent_preset=composition.preset),
        options=options,
        composition=composition,
        head=head,
        forked=stored is None and head is not None,
        notice=notice,
        signals=await services.store.keep(to_json(signals)) if signals else None,
    )


async def _compose(
    services: Services, input: AgentInput, options: Options, head: Head | None, depth: int
) -> Composition:
    settings, registry = services.settings, services.registry
    if head:
        async with services.views.at(session_id(), head) as view:
            before = view.fold.session
            if options.preset == before.composition.preset:
                same_depth = depth == (before.session.delegation_depth or 0)
                if same_depth and options.preset not in files_of("preset"):
                    return _as_logged(services, before, recover=bool(input.recover))
                return compose_again(
                    settings, registry, options, before, depth=depth, recover=bool(input.recover)
                )
    return compose(settings, registry, options, depth=depth)


def _as_logged(services: Services, before: SessionState, *, recover: bool) -> Composition:
    """For a session whose preset has been deleted. Only `recover` does without a plugin that is gone too."""
    settings, registry, logged = services.settings, services.registry, before.composition
    for entry in () if recover else logged.entries:
        registry.require(entry, before.session.id)
    kept = {entry.id: entry for entry in logged.entries if entry.plugin in registry.plugins}
    tools = tuple(spec for spec in logged.tools if spec.plugin in kept)
    composition = logged.replace(entries=tuple(kept.values()), tools=tools)
    check_sections(settings, registry)
    require_ceilings(settings, registry, composition)
    return composition


def _new_header(id: str, now: int, input: AgentInput, seed: Head | None) -> SessionHeader:
    source = input.parent or input.fork
    return SessionHeader(
        id=id,
        created_at=now,
        parent_session=source.session if source else None,
        seed_length=seed.seq + 1 if seed else None,
        origin="subagent" if input.parent else "fork" if input.fork else None,
        delegation_depth=input.parent.depth if input.parent else None,
    )


async def _cut(services: Services, fork: Fork) -> Head:
    source = await services.store.session(fork.session)
    if source is None:
        raise UnknownSession(f"there is no session {fork.session!r} to fork")
    head = fork.head or source.head
    if fork.at is not None and fork.at > head.seq:
        raise SetupError(f"cannot fork at {fork.at}: the last event of {fork.session} is {head.seq}")
    return head if fork.at is None else await services.store.seek(head, fork.at)


async def _options_at(services: Services, head: Head) -> Options:
    async with services.views.at(session_id(), head) as view:
        return view.fold.session.options


def _override(options: Options, input: AgentInput, keep: Collection[str] = ()) -> Options:
    fixed = Options.model_fields.keys() - Adjustable.model_fields.keys() - set(keep)
    given = {name: value for name, value in input if name in fixed and value is not None}
    return options.adjusted(input).replace(**given)
