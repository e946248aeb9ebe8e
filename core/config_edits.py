"""Changing a little of a file that a person keeps. Its other bytes, comments included, stay as they are."""

import codecs
import difflib
import json
import re
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import JsonValue

from .config import Settings, config_path
from .documents import MAX_BYTES, parse_toml, read_text, validate
from .errors import SetupError
from .json_text import JsonText
from .private_files import replace_file

Place = tuple[str, ...]
Changes = Mapping[Place, JsonValue]
"""None removes a key."""

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def text_at(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def changed_settings(changes: Changes) -> Settings:
    """What the config would be. Raises `SetupError`."""
    path = config_path()
    validate(Settings, data := parse_toml(text_at(path), str(path)), str(path))
    return validate(Settings, _change(data, changes, dict), str(path))


def edit_config(changes: Changes) -> None:
    changed_settings(changes)
    old = text_at(path := config_path())
    save_text(path, _rewritten(old, changes, _change(tomllib.loads(old), changes, dict)))


def edit_json(path: Path, changes: Changes) -> None:
    """For a file that is blank or holds a valid object."""
    text = text_at(path)
    text = text if text.strip() else "{}\n"
    expected = _change(json.loads(text), changes, dict)
    if not json.loads(text):
        text, changes = json.dumps(expected, indent=2, ensure_ascii=False) + "\n", {}
    for (*tables, key), value in changes.items():
        found = JsonText(text)
        container = found.root
        while tables and tables[0] in (members := found.members(container)):
            container = members[tables.pop(0)]
        while tables and value is not None:
            key, value = tables.pop(), {key: value}
        text = text if tables else found.with_member(container, key, value)
    if json.loads(text) != expected:
        raise _by_hand(path, changes)
    save_text(path, text)


def save_text(path: Path, text: str) -> None:
    """The file keeps its mode and its byte order mark, and each line that stays keeps its line end."""
    old = text_at(path)
    if len(text.encode()) > MAX_BYTES:
        raise SetupError(f"{path} would be larger than 1 MiB, the limit for a configuration file")
    if (new := _merged(old, text, keep_comments=False)) != old or not path.exists():
        marked = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
        replace_file(path, new.encode("utf-8-sig" if marked else "utf-8"), keep_mode=True)


def _merged(old: str, new: str, *, keep_comments: bool) -> str:
    before, after = _LINE.findall(old), _LINE.findall(new.replace("\r\n", "\n"))
    end = "\r\n" if old.count("\r\n") * 2 > old.count("\n") else "\n"
    plain = [line.replace("\r\n", "\n") for line in before]
    lines: list[str] = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, plain, after).get_opcodes():
        if kind == "equal":
            lines += before[a:b]
            continue
        lines += [line.replace("\n", end) for line in after[c:d]]
        if keep_comments:
            gone = (line for line in before[a:b] if line.replace("\r\n", "\n") not in after[c:d])
            lines += [line for line in gone if line.lstrip().startswith("#") and line.endswith("\n")]
    return "".join(lines)


def _rewritten(text: str, changes: Changes, expected: Mapping[str, Any]) -> str:
    """Among dotted keys or in an inline table, a new `[table]` would capture the keys after it.

    The parser counts the comments above a table as part of the one before, and would remove them with it.
    """
    removes = None in changes.values()
    for new_table in (tomlkit.table, tomlkit.inline_table):
        with suppress(ValueError):
            new = tomlkit.dumps(_change(tomlkit.parse(text), changes, new_table))
            new = _merged(text, new, keep_comments=removes)
            if _without_empty(tomllib.loads(new)) == _without_empty(expected):
                return new
    raise _by_hand(config_path(), changes)


def _without_empty(table: Mapping[str, Any]) -> dict[str, Any]:
    """A table that only others implied goes with the last of them."""
    inner = {key: _without_empty(one) if isinstance(one, dict) else one for key, one in table.items()}
    return {key: one for key, one in inner.items() if one != {}}


def _by_hand(path: Path, changes: Changes) -> SetupError:
    keys = " and ".join(map(".".join, changes))
    return SetupError(f"cannot change {path} without disturbing it. Set {keys} there by hand.")


def _change(document: MutableMapping[str, Any], changes: Changes, new_table: Callable[[], object]) -> Any:
    for (*tables, key), value in changes.items():
        table = document
        for name in tables:
            table = table.get(name, {}) if value is None else table.setdefault(name, new_table())
        if value is None:
            table.pop(key, None)
        elif table.get(key) != value:
            table[key] = value
    return document
