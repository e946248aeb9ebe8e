"""The simple commands of a bash script, as far as its text tells.

The grammar differs from bash's own in places. Where it may have misread, the script is not `certain`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_BYTES = 256 * 1024
UNKNOWN = "\0"
"""In a word, it stands for text that is known only once the script runs. Alone, it may be several words."""
Words = tuple[str, ...]

_BASH = Language(tree_sitter_bash.language())
_PLAIN_NODES = """
    program list pipeline subshell compound_statement negated_command redirected_statement comment
    if_statement elif_clause else_clause while_statement do_group command command_name word number
    raw_string string string_content concatenation command_substitution process_substitution
    simple_expansion variable_name special_variable_name file_redirect file_descriptor
"""
_PLAIN = frozenset(_PLAIN_NODES.split())
_HARMLESS_REDIRECT = re.compile(rb"\d?[<>]&\s*[\d-]|(\d|&)?(>>?|<)\s*/dev/null")
_UNEXPANDED = frozenset(("raw_string", "ansi_c_string", "comment", "heredoc_start", "heredoc_end"))
_SPACE = re.compile(rb"([ \t\n]|\\\n)*")
_SPACE_IN_A_LINE = re.compile(rb"([ \t]|\\\n)*")
_ONE_LINE = frozenset(
    (
        *("command", "declaration_command", "unset_command", "negated_command", "redirected_statement"),
        *("file_redirect", "herestring_redirect", "variable_assignment", "variable_assignments"),
        *("concatenation", "simple_expansion", "translated_string"),
    )
)
_ESCAPE = re.compile(rb"(?s)\\.")
_CONTINUATION = re.compile(rb"(\\\n)*")


@dataclass
class Script:
    commands: list[Words] = field(default_factory=list)
    certain: bool = True
    """It has no command but these."""
    plain: bool = True
    """It does nothing but run them: it sets no variable, defines no function and opens no file."""
    redirects: list[tuple[str, bool]] = field(default_factory=list)
    """The files that it opens, each with whether it is written."""


def parse(text: str) -> Script:
    if len(source := text.encode(errors="replace")) > MAX_BYTES or UNKNOWN in text:
        return Script(certain=False)
    root = Parser(_BASH).parse(source).root_node
    script, nodes = Script(certain=not root.has_error), [*_below(root)]
    words = {node: [*_arguments(node)] for node in nodes if node.type == "command"}
    for node in nodes:
        script.plain &= _is_plain(node)
        script.certain &= not _may_be_misread(node, source)
        if node.type == "file_redirect" and (file := node.child_by_field_name("destination")):
            script.redirects.append((_word([file]), not any(one.type == "<" for one in node.children)))
        if node.type == "redirected_statement" and (late := [*_after_redirects(node)]):
            # The grammar takes `push` in `git >log push` for a second file.
            body = node.child_by_field_name("body")
            while body and body.type != "command" and body.named_children:
                body = body.named_children[-1]
            if body and body in words:
                words[body] += late
            else:
                script.certain = False
    script.commands = [_joined(arguments, source) for arguments in words.values() if arguments]
    return script


def _below(root: Node) -> Iterator[Node]:
    todo = [root]
    while todo:
        yield (node := todo.pop())
        todo += reversed(node.children)


def _arguments(command: Node) -> Iterator[Node]:
    for name in command.children_by_field_name("name"):
        yield from name.children
    yield from command.children_by_field_name("argument")
    yield from _after_redirects(command)


def _after_redirects(node: Node) -> Iterator[Node]:
    for redirect in node.children_by_field_name("redirect"):
        for one in (redirect, *redirect.children_by_field_name("redirect")):
            closes = any(child.type in (">&-", "<&-") for child in one.children)
            yield from one.children_by_field_name("destination")[0 if closes else 1 :]
            yield from one.children_by_field_name("argument")


def _is_plain(node: Node) -> bool:
    if node.type == "file_redirect":
        return bool(_HARMLESS_REDIRECT.fullmatch(node.text or b""))
    return node.type in _PLAIN if node.is_named else node.type != "(("


def _may_be_misread(node: Node, source: bytes) -> bool:
    """A substitution that was taken for text, or a word that was taken for white space."""
    if node.type == "comment":
        before = source[max(node.start_byte - 2, 0) : node.start_byte]
        return before[:1] == b"\\" or before[-1:] not in b" \t\n;&|("
    if node.type == "heredoc_redirect" and _is_odd_document(node, source):
        return True
    if node.type == "regex" and node.parent and node.parent.type == "command":
        return True
    if node.type == "test_command" and node.children[0].type == "[" and b"\n" in (node.text or b""):
        return True
    if not node.is_named or node.type in _UNEXPANDED or _is_quoted_document(node):
        return False
    edges = [node.start_byte, *(at for child in node.children for at in child.byte_range), node.end_byte]
    own = [source[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if node.children and node.type not in ("string", "heredoc_body"):
        nested = node.type == "command_substitution" and node.children[0].type == "`"
        space = _SPACE_IN_A_LINE if node.type in _ONE_LINE else _SPACE
        return not all(map(space.fullmatch, own)) or (nested and b"\\" in (node.text or b""))
    special = rb"`|[$<>]\(|\n" if node.type == "word" else rb"`|\$\("
    return any(re.search(special, _ESCAPE.sub(b"", text.replace(b"$\\\n", b"$"))) for text in own)


def _is_odd_document(redirect: Node, source: bytes) -> bool:
    """Bash starts a here-document on the next line, and ends it only at its own word."""
    found = {child.type: child for child in redirect.children}
    start, body, end = (found.get(f"heredoc_{name}") for name in ("start", "body", "end"))
    if not (start and body and end):
        return True
    head = source[start.end_byte : body.start_byte].replace(b"\\\n", b"").rstrip()
    return b"\n" in head or re.sub(rb"""['"\\]""", b"", start.text or b"") != (end.text or b"").lstrip(b"\t")


def _is_quoted_document(node: Node) -> bool:
    siblings = node.parent.children if node.type == "heredoc_body" and node.parent else ()
    return any(one.type == "heredoc_start" and re.search(rb"""['"\\]""", one.text or b"") for one in siblings)


def _joined(arguments: list[Node], source: bytes) -> Words:
    """Pieces that touch are one word, also across a line continuation."""
    arguments = sorted(arguments, key=lambda node: node.start_byte)
    groups = [[arguments[0]]]
    for before, node in pairwise(arguments):
        if _CONTINUATION.fullmatch(source, before.end_byte, node.start_byte):
            groups[-1].append(node)
        else:
            groups.append([node])
    return tuple(map(_word, groups))


def _word(group: list[Node]) -> str:
    pieces = [one for node in group for one in (node.children if node.type == "concatenation" else [node])]
    bare = b"".join(_ESCAPE.sub(b"", one.text or b"") for one in pieces if one.type == "word")
    values = [*map(_value, pieces)]
    if None in values or re.search(rb"\{[^,]*(,|\.\.).*\}|\[.+\]", bare[:4096]):
        return UNKNOWN
    return "".join(filter(None, values))


def _value(node: Node) -> str | None:
    """None for what may become several words."""
    text = (node.text or b"").decode(errors="replace")
    match node.type:
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return UNKNOWN if "\\" in text else text[2:-1]
        case "string":
            data, start = node.text or b"", node.start_byte
            for inner in reversed(node.named_children):
                if inner.type != "string_content":
                    data = data[: inner.start_byte - start] + b"\0" + data[inner.end_byte - start :]
            return re.sub(r'\\\n|\\([$`"\\])', r"\1", data.decode(errors="replace")[1:-1])
        case "word" | "number" | "==" | "=~" if not node.children:
            return re.sub(r"\\\n|\\(.)|([*?])", lambda found: UNKNOWN if found[2] else found[1] or "", text)
        case _:
            return None
