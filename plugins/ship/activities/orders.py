"""Putting an order into words for the agent. What the forge says stays out of the job's history."""

from collections.abc import Sequence

from ....plugin import Nothing, ToolContext, implements, one_line, render
from ..forge import Check, Comment, ForgeError, ForgeUnavailable
from ..job import GIVE, Give
from ..records import Ordered
from ..wording import as_people_see_it, quoted
from .access import reach, without_token
from .forges import Forge
from .session import tell

COMMENTS_CHARS = 100_000
"""For all the comments of one order, and as much for all of its logs."""
MAX_LOG_CHARS = 16_000
MAX_LOGS = 10


@implements(GIVE)
async def give(ctx: ToolContext, request: Give) -> Nothing:
    def text(prompt: str, **values: object) -> str:
        return render(ctx.entry.prompts[prompt], values)

    order, parts = request.order, [request.brief]
    if order.task:
        parts += [request.check and text("check", check=request.check), text("attempted") * request.attempted]
    if request.pull and (order.comments or order.checks):
        async with reach(request.plan.repo) as forge:
            if order.comments:
                comments = (await forge.look(request.pull)).comments
                parts.append(text("comments", comments=describe_comments(comments, order.comments)))
            if order.checks:
                parts.append(text("checks", checks=await _describe_checks(forge, order.checks)))
            parts = [without_token(forge, part) for part in (*parts, text("moved"))]
    if order.conflicts:
        files = "\n".join(order.conflicts)
        parts.append(text("conflicts", files=quoted(files, MAX_LOG_CHARS)))
    if order.failure is not None:
        parts.append(text("failure", check=request.check, output=quoted(order.failure, 2 * MAX_LOG_CHARS)))
    if order.refusal:
        parts.append(text("refusal", refusal=order.refusal))
    whole = (await ctx.mask()).text("\n\n".join(filter(None, parts)))
    ordered = Ordered(id=order.id, text=whole, comments=order.comments)
    await tell(ctx.services, request.plan.session, "ship_order", ordered)
    return Nothing()


def describe_comments(comments: Sequence[Comment], wanted: Sequence[str]) -> str:
    """Of a thread, only what people with write access said in it is shown."""
    trusted, room = [comment for comment in comments if comment.can_write], COMMENTS_CHARS // len(wanted)
    parts: list[str] = []
    for index, comment in enumerate(trusted):
        if comment.id not in wanted:
            continue
        place = f" on {one_line(comment.path, 500)}" if comment.path else ""
        line = f", {'old ' * (comment.line < 0)}line {abs(comment.line)}" if comment.line else ""
        verdict = {"approved": ", who approves", "changes": ", who asks for changes"}.get(
            comment.verdict or ""
        )
        parts.append(f"## Comment {comment.id} by {comment.author}{verdict or ''}{place}{line}")
        if comment.hunk:
            parts.append(quoted(comment.hunk[-room // 4 :], room))
        earlier = [each for each in trusted[:index] if comment.thread and each.thread == comment.thread]
        if said := "\n\n".join(f"{each.author}: {as_people_see_it(each.body)}" for each in earlier):
            parts += ["Earlier in the thread:", quoted(said[-room // 4 :], room), "The comment:"]
        parts.append(quoted(as_people_see_it(comment.body), room))
    return "\n\n".join(parts) or "They have since been deleted."


async def _describe_checks(forge: Forge, checks: Sequence[Check]) -> str:
    shown, parts = checks[:MAX_LOGS], list[str]()
    room = min(MAX_LOG_CHARS, COMMENTS_CHARS // len(shown))
    for check in shown:
        try:
            log = await forge.log(check, room)
        except ForgeUnavailable:
            raise
        except ForgeError as error:
            log = f"{check.summary}\nThe log could not be read: {error}"
        parts.append(quoted(f"Check: {one_line(check.name, 200)}\n{log}", 2 * room))
    more = [f"{len(checks) - len(shown)} more have failed."] if checks[MAX_LOGS:] else []
    return "\n\n".join([*parts, *more])
