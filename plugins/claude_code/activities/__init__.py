"""Reads the files that a project and a user keep for Claude Code, and acts on them."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from pydantic import JsonValue

from ....plugin import (
    LOOK,
    SURVEY,
    WORKSPACE,
    Draft,
    Findings,
    Message,
    Nothing,
    Source,
    ToolContext,
    ToolError,
    ToolOutput,
    Workspace,
    dynamic_tools,
    hook,
    implements,
    look_around,
    on_compose,
    overwrite,
    parse_arguments,
    paths,
    printable_path,
    read_if_there,
    resumable,
    unmasks,
)
from ...approvals.records import Script
from ...mcp.records import PROJECT_SERVERS
from ...sandbox.records import HOST
from ..names import names_of, their_input
from ..records import (
    ACCEPT,
    JUDGE,
    RUN_HOOKS,
    Acceptance,
    AgentType,
    Config,
    Expanded,
    Imported,
    Invocation,
    Judge,
    Known,
    Occasion,
    Offer,
    Ruling,
    Slash,
    Trigger,
    Use,
)
from .commands import expand
from .documents import ALIASES
from .guarded import Guarded, path_rules
from .hooks import run_hooks
from .project import Project
from .rules import Attempt, is_public
from .settings import PATH_TOOLS, Rule
from .trust import Policy, Review

MAX_OFFER_CHARS = 60_000
MAX_AGENTS = 100
_POLICY = "claude-code-policy.json"


@on_compose
def expect_files(draft: Draft) -> None:
    places = [paths.claude_folder()]
    if not draft.options.workspace and os.path.isdir(cwd := draft.options.cwd or "."):  # noqa: PTH112 - never raises
        project = Project(Path(cwd))
        places += [project.cwd / ".claude", project.root / ".claude", project.record]
    if any(map(os.path.exists, places)):
        draft.chosen = draft.config(Config).replace(expects_files=True)


@implements(SURVEY)
async def survey(ctx: ToolContext, _: Nothing) -> Findings:
    return await look_around(ctx)


@hook(LOOK)
async def look(ctx: ToolContext) -> Imported:
    review = await _review(ctx)
    policy, project, role = review.policy, review.project, _known(ctx).role_name
    servers = {name: server.to_data() for name, server in review.accepted_servers().items()}
    _save(ctx.folder.path / PROJECT_SERVERS, json.dumps(servers).encode(), needed=bool(servers))
    _save(ctx.folder.path / _POLICY, policy.to_json(), needed=bool(policy.hooks or policy.rules))
    limits = [rule for rule in policy.rules if rule.kind != "allow"]
    agents = [one for at, one in enumerate(review.agents.values()) if at < MAX_AGENTS]
    found = Imported(
        commands=tuple(Slash(name=one.name, help=one.help) for one in review.commands.values()),
        agents=tuple(
            [await _with_model(ctx, one.replace(prompt=None) if one.name != role else one) for one in agents]
        ),
        triggers=(*dict.fromkeys(Trigger(event=one.event, matcher=one.matcher) for one in policy.hooks),),
        denied=tuple(sorted({rule.tool for rule in limits if rule.kind == "deny" and not rule.pattern})),
        judged=tuple(sorted({tool for rule in limits for tool in _judged_for(rule)})),
        guards_files=bool(path_rules(policy)),
        allows=len(limits) < len(policy.rules),
        offer=_fit_to_ask(review.offer),
        problems=(*project.skipped, *_summary(project.unsupported)),
    )
    return found if found == Imported() else found.replace(root=printable_path(project.root))


@hook(WORKSPACE)
async def guard_files(ctx: ToolContext, next: Callable[[], Awaitable[Workspace]]) -> Workspace:
    workspace = await next()
    if ctx.name == SURVEY.name:  # It follows the imports of instructions before the rules are in the log.
        policy = await Review.policy_of(_project(ctx, workspace))
    elif _known(ctx).finding.guards_files:
        policy = await _policy(ctx, workspace)
    else:
        return workspace
    return Guarded(workspace, policy) if path_rules(policy) else workspace


@implements(ACCEPT)
async def accept(ctx: ToolContext, request: Acceptance) -> Nothing:
    (await _review(ctx)).accept(request.id)
    return Nothing()


@implements(JUDGE)
async def judge(ctx: ToolContext, request: Judge) -> Ruling:
    attempt = await _attempt(ctx, request.use)
    if (grant := request.grant) is None:
        return await asyncio.to_thread(attempt.ruling)
    if grant.startswith("fetch:"):  # After a redirect, it is not the host of the call's URL.
        attempt.given["url"] = grant.removeprefix("fetch:")
        if (ruling := attempt.ruling()).kind == "deny":
            return ruling
    more = [Rule.read("allow", text) for text in _known(ctx).allowed]
    allowed = await asyncio.to_thread(attempt.allows, grant, more)
    if allowed and grant.startswith(HOST):
        allowed = await is_public(grant.removeprefix(HOST))
    return Ruling(kind="allow" if allowed else None)


@dynamic_tools
@resumable
@unmasks
async def run_for_the_plugin(ctx: ToolContext, name: str, arguments: JsonValue) -> ToolOutput:
    if name == RUN_HOOKS:
        occasion = Occasion.model_validate(arguments)
        attempt = occasion.use and await _attempt(ctx, occasion.use)
        said = await run_hooks(ctx, await _policy(ctx, ctx.workspace), occasion, attempt)
        return ToolOutput.of("", value=said.to_data())
    asked, review = Invocation.model_validate(arguments), await _review(ctx)
    if (template := review.commands.get(asked.name)) is None:
        raise ToolError(f"the file of /{asked.name} is gone")
    may_run = review.may_run(template)
    text = await expand(ctx, review.policy, template, asked.args, may_run=may_run)
    skipped = [f"/{asked.name} ran none of its commands. To accept them, use /trust."]
    value = Expanded(
        allowed=template.allowed if may_run else (),
        notices=tuple(skipped) if template.commands and not may_run else (),
    )
    message = Message.of(text, source=Source(kind="plugin", name=ctx.entry.id))
    return ToolOutput.of("", value=value.to_data()).replace(additional_contexts=(message,))


def _known(ctx: ToolContext) -> Known:
    return ctx.state(Known) or Known()


def _project(ctx: ToolContext, workspace: Workspace) -> Project:
    root = _known(ctx).finding.root
    return Project(workspace.root, Path(root) if root else None)


async def _review(ctx: ToolContext) -> Review:
    return await Review.of(_project(ctx, ctx.workspace))


def _save(path: Path, data: bytes, *, needed: bool) -> None:
    if (old := read_if_there(path)) != data and (needed or old is not None):
        overwrite(path, data)


async def _policy(ctx: ToolContext, workspace: Workspace) -> Policy:
    """As the turn's survey saved it. A fork, or another host, may have had no survey yet."""
    if data := read_if_there(ctx.folder.path / _POLICY):
        return Policy.model_validate_json(data)
    return await Review.policy_of(_project(ctx, workspace))


async def _attempt(ctx: ToolContext, use: Use) -> Attempt:
    arguments = (
        parse_arguments((await ctx.store.get_blob(use.blob.digest)).decode()) if use.blob else use.arguments
    )
    spec = next((spec for spec in ctx.session.composition.tools if spec.name == use.name), None)
    script = Script.of(spec, arguments)
    names, given = names_of(use.name, spec, arguments), their_input(use.name, spec, arguments)
    return Attempt(await _policy(ctx, ctx.workspace), names, given, typed=bool(script and script.typed))


def _judged_for(rule: Rule) -> list[str]:
    """The workspace itself keeps file tools from a denied path."""
    if rule.tool in PATH_TOOLS and rule.pattern:
        return ["Bash"] if rule.kind == "deny" else ["Bash", *PATH_TOOLS]
    return [rule.tool] if rule.pattern or rule.kind == "ask" else []


def _fit_to_ask(offer: Offer | None) -> Offer | None:
    return offer.replace(text="") if offer and len(offer.text) > MAX_OFFER_CHARS else offer


def _summary(unsupported: list[str]) -> list[str]:
    if len(unsupported) <= 3:
        return unsupported
    return [
        f"{len(unsupported)} entries of Claude Code's files are not supported. `perdure doctor` names them."
    ]


async def _with_model(ctx: ToolContext, role: AgentType) -> AgentType:
    asked = role.claude_model or ""
    if chosen := ctx.config(Config).models.get(asked):
        return role.replace(model=chosen, claude_model=None)
    return role.replace(claude_model=await asyncio.to_thread(_newest, asked)) if asked in ALIASES else role


def _newest(alias: str) -> str | None:
    from genai_prices.data_snapshot import get_snapshot

    listed = [
        model.id for maker in get_snapshot().providers if maker.id == "anthropic" for model in maker.models
    ]
    family = [name for name in listed if re.fullmatch(rf"claude-{alias}(-\d)+", name)]
    return max(family, default=None)
