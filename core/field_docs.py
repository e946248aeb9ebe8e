"""The docstrings under a class's fields. Pydantic can read them too, but only as the class is defined."""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise


def field_docs(kind: type) -> dict[str, str]:
    """By name, the inherited ones too. A field that is declared again has only its new one."""
    docs: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        if file := getattr(sys.modules.get(base.__module__), "__file__", None):
            docs |= _classes_in(file).get(base.__qualname__.replace(".<locals>", ""), {})
    return {name: text for name, text in docs.items() if text}


@cache
def _classes_in(file: str) -> dict[str, dict[str, str]]:
    return dict(_classes(ast.parse("".join(linecache.getlines(file))), ""))


def _classes(node: ast.AST, prefix: str) -> Iterator[tuple[str, dict[str, str]]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield prefix + child.name, dict(_fields(child))
        if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _classes(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.stmt):
            yield from _classes(child, prefix)


def _fields(kind: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for pair in pairwise([*kind.body, None]):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, inspect.cleandoc(text)
            case ast.AnnAssign(target=ast.Name(id=name)), _:
                yield name, ""
            case _:
                pass
