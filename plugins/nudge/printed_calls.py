"""Telling a tool call that a server let through as text from an answer that talks about one.

Workflows replay this, so a change to what it accepts needs `workflow.patched`.
"""

import re
from collections.abc import Collection, Iterator
from itertools import islice

_MARKED = "|".join(
    (
        r"<(?:\w{1,20}:)?(?:tool_?calls?|function_calls?|tools)>\s*(?:[\[{<]|[\w.-]+\s*[<({])",  # Qwen, GLM
        r"<function(?:=|\sname=)|<invoke\sname=",  # Qwen Coder, Llama 3.1, MiniMax
        r"\[TOOL_CALLS\]\s*[\w.-]*[\[{]",  # Mistral
        r"<\|(?:python_tag|python_start|tool_call|tool_call_start)\|?>\s*[\w.:-]*[\[{(]",  # Llama, Gemma
        r"<\|tool_calls?_(?:section_)?begin\|>\S",  # Kimi
        r"<[|\uff5c](?:DSML[|\uff5c]|tool\u2581calls?\u2581begin[|\uff5c]>\S)",  # DeepSeek
        r"(?:<\|start\|>assistant)?(?:<\|channel\|>)?(?:commentary|analysis)?\ ?to=functions\.",  # gpt-oss
        r"functools\[\s*\{",  # Phi
    )
)
_JSON = (
    r'(?:\[\s*)?\{\s*(?:"type":\s*"function",\s*)?(?:"function":\s*\{\s*)?'
    r'"name":\s*"(?P<json>[\w.-]+)",\s*"(?:arguments|parameters)":'
)
_PYTHON = r"\[(?P<python>\w+)\(\w+="
_CALL = re.compile(f"{_MARKED}|{_JSON}|{_PYTHON}")
_FENCE = re.compile(r" *(`{3,}|~{3,})")
_SENTENCE_END = re.compile(r"[.:!\u3002\uff1a] *(?=[<\[{])")
_SHOWS = re.compile(
    r"\b(examples?|e\.g|for instance|such as|like (this|so)|looks?( \w+)? like|syntax|notation|show you"
    r"|quot\w+|would|(the|this|that|its|\w+'s)( \w+)? form(at)?)\b",
    re.IGNORECASE,
)
_REPORTS = re.compile(
    r"\b(is|are|was|prints|printed|emits|emitted|writes|wrote|sends|sent|returns|returned|expects|uses"
    r"|contains|has|says|reads|shows)\b",
    re.IGNORECASE,
)
_INTENDS = re.compile(
    r"\b(I['\u2019]ll|I will|I need to|I['\u2019]m going to|let me|let['\u2019]s)\b", re.IGNORECASE
)
_NEAR = 300
MAX_PLACES = 5000
"""How many lines and sentences are looked at, so that a workflow task stays short."""


def is_printed_call(text: str, tools: Collection[str], *, json_is_an_answer: bool = False) -> bool:
    """Whether a reply with no real call was meant as one. Where that is in doubt, it is an answer."""
    text = text.strip()
    for place, fence in islice(_starts(text), MAX_PLACES):
        if not (found := _CALL.match(text, place)):
            continue
        bare = found["json"] or found["python"]
        if (fence is not None and not found["json"]) or (found["json"] and json_is_an_answer):
            return False
        call, before = text[place:], text[: place if fence is None else fence].strip()
        if fence is not None:
            call = call.rstrip("`~").rstrip()
        last = call.endswith((">", "}", "]", ")"))
        named = set(re.findall(r"[\w-]+", f"{call[:_NEAR]} {call[-_NEAR:]}"))
        offered = bare in tools if bare else not named.isdisjoint(tools)
        if last and not before:
            return offered or not bare
        lead, after = _last_sentence(before), "" if last else _last_sentence(call)
        intends = bool(_INTENDS.search(lead))
        reported = _REPORTS.search(f"{lead if lead.endswith(':') and not intends else ''} {after}")
        if not offered or reported or _SHOWS.search(f"{lead} {after}"):
            return False
        if fence is not None:
            return last and intends
        return last or (not before and "\n" in call)
    return False


def _starts(text: str) -> Iterator[tuple[int, int | None]]:
    """Where a call could begin, and where the code block that it would open begins."""
    offset, fence, opened = 0, "", None
    for line in text.split("\n"):
        first, mark = offset + len(line) - len(line.lstrip()), _FENCE.match(line)
        if mark and (not fence or mark[1].startswith(fence)):
            fence, opened = ("", None) if fence else (mark[1], offset)
        elif fence:
            if opened is not None:
                yield first, opened
            opened = None
        elif line.strip() and not line.startswith((">", "    ", "\t")):
            yield first, None
            # What follows a backtick may be inline code.
            for end in _SENTENCE_END.finditer(re.sub(r"`[^`]*`?", lambda code: "_" * len(code[0]), line)):
                yield offset + end.end(), None
        offset += len(line) + 1


def _last_sentence(prose: str) -> str:
    return re.split(r"\n|(?<=\w\w[.!?]) ", prose[-_NEAR:])[-1]
