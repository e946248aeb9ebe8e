"""Changing text while keeping every other byte: line ends, a BOM, and whatever is not UTF-8.

The model sees every line end as LF and no BOM, so that is how its text is matched.
"""

import difflib
import re
import unicodedata
from array import array
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ...core.blobs import MAX_CONTENT_BYTES
from ...core.errors import ToolError
from ...core.masks import Mask
from ...core.records import shorten
from ...core.tools import INVALID_ARGS

CRLF, LF = b"\r\n", b"\n"
MAX_COMPARED_LINES = 2000
MAX_REPLACEMENTS = 100_000
EDIT_NOT_FOUND = "FS_EDIT_NOT_FOUND"
PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
)
"""Typographic quotes and dashes, as a keyboard has them."""
_BARE_LF = re.compile(rb"(?<!\r)\n")
_WIDE = {"\ufeff".encode(codec): codec for codec in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")}

Span = tuple[int, int]


def wide_codec(start: bytes) -> str | None:
    """The kind of UTF-16 or UTF-32 that a file's BOM names, if it has such a one."""
    return next((codec for bom, codec in _WIDE.items() if start.startswith(bom)), None)


def as_utf8(data: bytes, errors: str = "replace") -> bytes:
    """A UTF-16 or UTF-32 file as UTF-8 with a BOM. Any other stays as it is."""
    return data.decode(codec, errors).encode() if (codec := wide_codec(data)) else data


def encoded_like(original: bytes, text: bytes) -> bytes:
    """UTF-8 text in the encoding of `original`: the reverse of `as_utf8`."""
    codec = wide_codec(original)
    return f"\ufeff{text.decode('utf-8-sig')}".encode(codec) if codec else text


def require_text(start: bytes, name: str) -> None:
    """Raise `ToolError` unless a file that starts with these bytes can be read as text."""
    if wide_codec(start):
        message = f"{name} is UTF-16 or UTF-32, not UTF-8. Use `iconv` to read or convert it."
        raise ToolError(message, code="FS_NOT_TEXT")
    if b"\0" in start[:8192]:
        raise ToolError(f"{name} is not UTF-8 text: it has NUL bytes.", code="FS_NOT_TEXT")


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def replace_text(
    data: bytes,
    old: str,
    new: str,
    *,
    everywhere: bool,
    name: str,
    mask: Mask | None = None,
    whole: Sequence[Span] = (),
) -> tuple[bytes, int]:
    """The new content, and the number of replacements.

    A masked value, and each span in `whole`, is matched whole or not at all.
    """
    if mask is not None:
        old, new = mask.restored(old, data, name), mask.restored(new, data, name)
    if not old or old == new:
        raise ToolError("the old text must not be empty, nor the same as the new text", code=INVALID_ARGS)
    require_same_encoding(data, new, name)
    wanted, given = old.encode(), new.encode()
    # Text that spells out a CR is about line ends, so it is taken literally.
    literal = b"\r" in wanted and wanted in data
    spans = _spans(data, wanted) if literal else _spans_as_shown(data, wanted.replace(CRLF, LF))
    if not (spans := whole_only(spans, [*whole, *(mask.hidden_spans(data) if mask else ())])):
        raise ToolError(f"the old text is not in {name}. {_hint(data, old)}", code=EDIT_NOT_FOUND)
    if not everywhere and (len(spans) > 1 or _overlaps_itself(data, spans[0])):
        raise ambiguous(data, spans, name)
    if len(spans) * (len(given) - len(wanted)) > MAX_CONTENT_BYTES:
        raise ToolError(f"{name} would grow by more than {MAX_CONTENT_BYTES:,} bytes.", code="TOO_LARGE")
    plain = literal or LF not in given
    parts, position = [], 0
    for (start, end), usual in zip(spans, _line_ends_at(data, spans), strict=True):
        parts += [data[position:start], given if plain else with_line_ends(given, data[start:end], usual)]
        position = end
    return b"".join([*parts, data[position:]]), len(spans)


def whole_only(spans: list[Span], whole: Sequence[Span]) -> list[Span]:
    """Those that neither start nor end inside one of `whole`."""
    starts = sorted(start for start, _ in whole)
    reach = [0, *accumulate((end for _, end in sorted(whole)), max)]
    return [span for span in spans if all(reach[bisect_left(starts, at)] <= at for at in span)]


def ambiguous(data: bytes, spans: list[Span], name: str, how: str = "") -> ToolError:
    lines = ", ".join(str(data.count(LF, 0, start) + 1) for start, _ in spans[:10])
    message = f"{how}the old text is in {name} more than once (line {lines}). Include more of its context."
    return ToolError(message, code="FS_AMBIGUOUS_EDIT")


def rewrite_text(data: bytes, content: str, name: str) -> bytes:
    """New content for a whole file, with the BOM and line ends that the file had."""
    if "\ufffd" in content:
        require_same_encoding(data, content, name)
    given = content.encode()
    bom = BOM_UTF8 if data.startswith(BOM_UTF8) and not given.startswith(BOM_UTF8) else b""
    return bom + (given if CRLF in given else with_line_ends(given, data[len(bom) :], line_end_at(data, 0)))


def require_same_encoding(data: bytes, added: str, name: str) -> None:
    """Raise `ToolError` if adding this text would mix two encodings in a file."""
    if not added.isascii() and not is_utf8(data):
        raise ToolError(
            f"{name} is not UTF-8, so only ASCII text can be put in it. Convert it with `iconv` first.",
            code="FS_NOT_TEXT",
        )


def line_end_at(data: bytes, offset: int) -> bytes:
    """That of the line at `offset`, or of the one before if it has none."""
    end = found if (found := data.find(LF, offset)) >= 0 else data.rfind(LF)
    return CRLF if end > 0 and data[end - 1 : end + 1] == CRLF else LF


def with_line_ends(new: bytes, replaced: bytes, usual: bytes) -> bytes:
    """Where `replaced` mixes line ends, a line that stays keeps its own and others follow a neighbour."""
    if replaced.count(CRLF) in (0, replaced.count(LF)):
        return new if usual == LF else _BARE_LF.sub(CRLF, new)
    old, (*lines, last) = replaced.split(LF)[:-1], new.replace(CRLF, LF).split(LF)
    result = []
    for i1, i2, j1, j2 in _aligned([line.removesuffix(b"\r") for line in old], lines):
        same: dict[bytes, deque[bytes]] = defaultdict(deque)
        for line in old[i1:i2]:
            same[line.removesuffix(b"\r")].append(line)
        for step, line in enumerate(lines[j1:j2]):
            model = same[line].popleft() if same.get(line) else old[max(min(i1 + step, i2 - 1), 0)]
            result.append(line + (CRLF if model.endswith(b"\r") else LF))
    return b"".join([*result, last])


def unified_diff(before: bytes, after: bytes, limit: int) -> str:
    """The first `limit` characters of the hunks, at a cost that does not grow with the rest."""
    start = _common_prefix(before, after)
    for _ in range(4):
        start = max(before.rfind(LF, 0, start), 0)
    start += before[start : start + 1] == LF and start > 0
    skipped = before.count(LF, 0, start)
    old, new = (_first_lines(data, start) for data in (before, after))
    hunks: list[str] = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes():
        (_, i1, _, j1, _), (_, _, i2, _, j2) = group[0], group[-1]
        # A difference at the very end of the window comes from cutting it.
        if hunks and MAX_COMPARED_LINES in (i2, j2):
            break
        hunks.append(f"@@ -{_range(skipped + i1, i2 - i1)} +{_range(skipped + j1, j2 - j1)} @@")
        for kind, a1, a2, b1, b2 in group:
            hunks += [(" " if kind == "equal" else "-") + line.rstrip("\r\n") for line in old[a1:a2]]
            hunks += ["+" + line.rstrip("\r\n") for line in new[b1:b2] if kind != "equal"]
    return shorten("\n".join(hunks), limit)


def _range(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"


def _first_lines(data: bytes, start: int) -> list[str]:
    lines = data[start : start + 1024 * 1024].decode("utf-8-sig", "replace")
    return re.findall(r"[^\n]*\n|[^\n]+", lines)[:MAX_COMPARED_LINES]


def _common_prefix(one: bytes, other: bytes, block: int = 4096) -> int:
    start = 0
    while start < len(one) and one[start : start + block] == other[start : start + block]:
        start += block
    start = min(start, len(one))
    return start + _shared(one[start : start + block], other[start : start + block])


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of the start that both have."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _aligned(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int, int, int]]:
    """Ranges of old and new lines that correspond. A long changed middle is one range."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    i2, j2 = len(old) - tail, len(new) - tail
    yield 0, head, 0, head
    if max(i2, j2) - head > MAX_COMPARED_LINES:
        yield head, i2, head, j2
    else:
        for _, *bounds in difflib.SequenceMatcher(None, old[head:i2], new[head:j2]).get_opcodes():
            yield head + bounds[0], head + bounds[1], head + bounds[2], head + bounds[3]
    yield i2, len(old), j2, len(new)


def _spans(data: bytes, wanted: bytes) -> list[Span]:
    if data.count(wanted) > MAX_REPLACEMENTS:
        message = f"the old text occurs more than {MAX_REPLACEMENTS:,} times. Use a command such as `sed`."
        raise ToolError(message, code="TOO_LARGE")
    spans, end = [], 0
    while (start := data.find(wanted, end)) >= 0:
        spans.append((start, end := start + len(wanted)))
    return spans


def _spans_as_shown(data: bytes, wanted: bytes) -> list[Span]:
    if LF not in wanted or CRLF not in data:
        return _spans(data, wanted)
    dropped = array("q", (match.start() - count for count, match in enumerate(re.finditer(CRLF, data))))
    return [
        (start + bisect_left(dropped, start), end + bisect_left(dropped, end))
        for start, end in _spans(data.replace(CRLF, LF), wanted)
    ]


def _line_ends_at(data: bytes, spans: list[Span]) -> Iterator[bytes]:
    """Each line is searched once, however many of the spans start in it."""
    usual, next_line = LF, 0
    for start, _ in spans:
        if start >= next_line:
            usual, next_line = line_end_at(data, start), data.find(LF, start) + 1 or len(data)
        yield usual


def _overlaps_itself(data: bytes, span: Span) -> bool:
    start, end = span
    return data.find(data[start:end], start + 1, 2 * end - start - 1) >= 0


def _hint(data: bytes, old: str) -> str:
    if not old.isascii() and not is_utf8(data):
        return "The file is not UTF-8, so only its ASCII text can be matched."
    if "\n" in old and b"\r" in data and LF not in data:
        return "Its lines end in CR alone, so write \\r for each line end."
    text = data.decode(errors="replace")
    if not old.isascii() and unicodedata.normalize("NFC", old) in unicodedata.normalize("NFC", text):
        return "The file spells its accents with other code points: match the text around them."
    if old.split() and "".join(old.split()) in re.sub(r"\s+", "", text):
        return "It is there with other whitespace: copy it exactly, without the line numbers."
    return "Copy it exactly as the file has it, without the line numbers."
