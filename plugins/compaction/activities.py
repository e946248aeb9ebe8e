"""Shortens messages for compaction, which sees only their outline."""

from collections.abc import Sequence

from ...plugin import (
    IMAGE_TOKENS,
    Content,
    ContentBlock,
    Context,
    Image,
    Message,
    Shown,
    Text,
    ToolResult,
    blobs,
    estimate_tokens,
    excerpt,
    fair_share,
    implements,
    shorten,
    without_middle,
)
from ...plugin.events import ToolAnswered, UserMessage
from .records import PRUNE, TRANSCRIBE, Prune, Pruned, Transcribe, Transcript

PREVIEW_CHARS = 80
MIN_ENTRY_BYTES = 120
USER_WEIGHT = 6
"""In a transcript, what the user and earlier summaries said gets this many times the room of the rest."""


@implements(PRUNE)
async def prune(ctx: Context, request: Prune) -> Pruned:
    stored: blobs.Blobs = {}
    pruned = Pruned(results={}, messages={})
    for shown in await _surface(ctx):
        if (tokens := request.sizes.get(seq := shown.event.seq)) is None:
            continue
        message, body = await ctx.store.in_full(shown.message), shown.event.body
        saved = (body.meta or {}).get("spill") if isinstance(body, ToolAnswered) else None
        content = _shorten(message.content, tokens, f" The whole text is in {saved}" if saved else "", stored)
        message = message.replace(id=f"pruned-{seq}", content=content)
        if estimate_tokens(message) >= estimate_tokens(shown.message):
            continue
        if isinstance(body, ToolAnswered):
            pruned.results[seq] = body.replace(message=message)
        else:
            pruned.messages[seq] = UserMessage.wrap(message)
    await ctx.store.put_blobs(stored)
    return pruned


@implements(TRANSCRIBE)
async def transcribe(ctx: Context, request: Transcribe) -> Transcript:
    """The start of the conversation as one text of a given size, for when it does not fit as it is."""
    limit, surface = request.tokens * 4, await _surface(ctx)
    end = [shown.event.seq for shown in surface].index(request.through_seq) + 1
    entries: list[tuple[str, int]] = []
    for shown in surface[1:end]:
        message = await ctx.store.in_full(shown.message)
        weight = USER_WEIGHT if message.role == "user" and message.source.mark is None else 1
        entries.append((excerpt(_entry(message), limit), weight))
    parts = [len(text.encode()) // weight for text, weight in entries for _ in range(weight)]
    share = max(fair_share(parts, limit * 3 // 4), MIN_ENTRY_BYTES)
    whole = "\n\n".join(excerpt(text, share * weight) for text, weight in entries)
    if len(data := whole.encode()) > limit:
        # The start says what the work is, and the end where it stands.
        whole = without_middle(data, limit // 2, limit // 2, "\n[...]\n")
    stored: blobs.Blobs = {}
    text = _by_reference(whole, stored)
    await ctx.store.put_blobs(stored)
    return Transcript(text=text)


async def _surface(ctx: Context) -> list[Shown]:
    async with ctx.services.views.at(ctx.session.session.id, ctx.head, exact=True) as view:
        return list(view.surface)


def _shorten(
    blocks: Sequence[ContentBlock], tokens: int, hint: str, stored: blobs.Blobs
) -> tuple[ContentBlock, ...]:
    if results := [block for block in blocks if isinstance(block, ToolResult)]:
        return tuple(one.replace(content=_shorten(one.content, tokens, hint, stored)) for one in results)
    text = "\n".join(block.text for block in blocks if isinstance(block, Text))
    images = [block for block in blocks if isinstance(block, Image)]
    kept: list[Content] = [*images[: max(tokens - min(len(text) // 4, tokens // 2), 0) // IMAGE_TOKENS]]
    text = excerpt(text, (tokens - len(kept) * IMAGE_TOKENS) * 4, hint)
    if dropped := len(images) - len(kept):
        text += f"\n[Images left out to fit the context window: {dropped}.]"
    return (_by_reference(text, stored), *kept) if text else tuple(kept)


def _by_reference(text: str, stored: blobs.Blobs) -> Text:
    """Temporal's history already has this text once, so it travels as a digest."""
    return Text(text=shorten(text, PREVIEW_CHARS), blob=blobs.keep(text.encode(), stored))


def _entry(message: Message) -> str:
    calls = "".join(f"\n{call.name}({call.arguments})" for call in message.tool_calls)
    return f"[{message.role}] {message.text}{calls}"
