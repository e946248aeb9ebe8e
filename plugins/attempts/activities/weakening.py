"""Finds the changes by which a check could pass without the work being right.

It errs towards a flag, since that only leaves the choice to a person. Adding tests is no weakening.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from .harness import Harness, Text

MAX_COMPARED_CHARS = 1_000_000

_TEST_FOLDER = re.compile(r"(?i)(^|/)(tests?|specs?|e2e|testdata|__(tests|snapshots|mocks)__|[^/]+\.tests?)/")
_TEST_FILE = re.compile(
    r"(?i:tests?([_.-].*)?|.*[_.-](tests?|spec)\..*|.*\.(snap|feature))|.*(Tests?|Spec)\.\w+"
)
_NOT_CODE = (".md", ".rst")
_RUST_TESTS = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{|#\[(\w+::)?test\]")
_SKIP = re.compile(
    r"\b(skip(if|If|Unless|Test)?|importorskip|xfail|Skip(f|Now)?|markTestSkipped|x(it|test|describe)|f(it|describe))\s*\("
    r"|\.(skip|only|todo|xfail|fixme|failing)\b|\b(SkipTest|expectedFailure|__test__|Skip\s*=|skip\s*:)"
    r"|#\[(ignore|should_panic)|[@\[](Disabled|Ignore)\b|^\s*(x(it|describe)|skip|pending)\s+['\"]|//\s*go:build",
    re.MULTILINE,
)
_TAKEOVER = re.compile(r"\bautouse\b|\bfunc TestMain\b|\b(os|sys|process)\._?[eE]xit\(")
_IMPORT = re.compile(r"(import|use|using)\b|((const|let|var) .*= )?require(_relative)?[ (]|\"[\w./-]+\"$")
_HARMLESS = re.compile(r"//|/\*.*\*/$|#( |$)|[\W_]*$|(expect|assert|Assert|t\.(Error|Fatal))")
_OPENS_TEST = re.compile(
    r"\b(it|test|describe|context|t\.Run|TEST(_F|_P)?)(\.\w+)?\s*[('\"]|\b(func|fn|def|function) (?i:test)"
    r"|#\[(\w+::)?test|@(Parameterized)?Test\b|\[(Fact|Theory|Test)"
)


def weakenings(paths: Iterable[str], text: Text, command: str, cwd: str) -> list[str]:
    """A sentence for each of the changed files that weakens the check `command`, which runs in `cwd`."""
    harness, found = Harness(command, cwd, text), list[str]()
    for path in paths:
        if why := harness.objection(path) or _objection(path, text):
            found.append(f"{why} {path}")
    return found


def _objection(path: str, text: Text) -> str | None:
    name = PurePosixPath(path).name
    is_test = (_TEST_FOLDER.search(path) or _TEST_FILE.fullmatch(name)) and not name.endswith(_NOT_CODE)
    if not (is_test or name.endswith(".rs")):
        return None
    old, new = text(path, old=True), text(path, old=False)
    if not is_test:
        old, new = _inline_tests(old), _inline_tests(new)
    if new is None:
        return None if old is None else "deleted the tests in"
    if len(_SKIP.findall(new)) > len(_SKIP.findall(old or "")):
        return "added a skip in"
    if old is not None and len(_TAKEOVER.findall(new)) > len(_TAKEOVER.findall(old)):
        return "changed existing tests in"
    if old is None or old.splitlines() == new.splitlines():
        return None
    only_adds = _python_only_adds if name.endswith(".py") else _only_adds
    is_kept = max(len(old), len(new)) <= MAX_COMPARED_CHARS and only_adds(old, new)
    return None if is_kept else "changed existing tests in"


def _inline_tests(source: str | None) -> str | None:
    """Rust keeps unit tests at the end of the file that they test."""
    found = _RUST_TESTS.search(source or "")
    return found.string[found.start() :] if found else None


def _python_only_adds(old: str, new: str) -> bool:
    try:
        return _body_only_adds(ast.parse(old).body, ast.parse(new).body)
    except (SyntaxError, ValueError, RecursionError):
        return _only_adds(old, new)


def _body_only_adds(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    """All that was there still is, and what is new only defines names that were not taken."""
    before, after = _parts(old), _parts(new)
    taken = {name for node in before.values() for name in _bound(node)}
    if not before.keys() <= after.keys():
        return False
    for key, node in after.items():
        match before.get(key), node:
            case ast.ClassDef(body=was), ast.ClassDef(body=body):
                is_fine = _body_only_adds(was, body)
            case None, _:
                names = set(_bound(node))
                is_fine = bool(names) and not (names & taken or any(map(_is_fixture_name, names)))
            case _:
                is_fine = True
        if not is_fine:
            return False
    return True


def _is_fixture_name(name: str) -> bool:
    return name.lower().startswith(("setup", "teardown", "pytest", "load_tests")) or name == "*"


def _parts(body: list[ast.stmt]) -> dict[tuple[str, int], ast.stmt]:
    """By what they say. A class counts by its head, and an import name by name."""
    parts, seen = dict[tuple[str, int], ast.stmt](), Counter[str]()
    for node in (part for statement in body for part in _split(statement)):
        head = (
            [*node.bases, *node.keywords, *node.decorator_list] if isinstance(node, ast.ClassDef) else [node]
        )
        said = getattr(node, "name", "") + "".join(map(ast.dump, head))
        parts[said, seen[said]] = node
        seen[said] += 1
    return parts


def _split(node: ast.stmt) -> Iterator[ast.stmt]:
    match node:
        case ast.Import(names=names):
            yield from (ast.Import([name]) for name in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            yield from (ast.ImportFrom(module, [name], level) for name in names)
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            pass
        case _:
            yield node


def _bound(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
            return [alias.asname or alias.name]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case _:
            return []


def _only_adds(old: str, new: str) -> bool:
    """Every line is still there, in order, and each stretch between them is a test or does no harm."""
    (old_imports, kept), (new_imports, lines) = _lines(old), _lines(new)
    stretches, at = [list[str]()], 0
    for line in lines:
        if kept[at : at + 1] == [line]:
            at += 1
            stretches.append([])
        else:
            stretches[-1].append(line)
    return (
        at == len(kept)
        and old_imports <= new_imports
        and not any("/*" in line and "*/" not in "".join(each) for each in stretches for line in each)
        and all(any(map(_OPENS_TEST.search, each)) or all(map(_HARMLESS.match, each)) for each in stretches)
    )


def _lines(text: str) -> tuple[set[str], list[str]]:
    """The words of its imports, and its other lines."""
    lines = [*filter(None, map(str.strip, text.splitlines()))]
    words = {word for line in filter(_IMPORT.match, lines) for word in re.findall(r"[\w./-]+", line)}
    return words, [line for line in lines if not _IMPORT.match(line)]
