"""Changing a few keys of `config.toml`. Its other bytes, comments included, stay as they are."""

import codecs
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit

from .config import Settings, config_path
from .documents import parse_toml, read_text, validate
from .errors import SetupError
from .private_files import replace_file

Place = tuple[str, ...]
Changes = Mapping[Place, str | None]


def edit_config(changes: Changes) -> None:
    """None removes a key."""
    path = config_path()
    old = read_text(path) if path.exists() else ""
    validate(Settings, data := parse_toml(old, str(path)), str(path))
    validate(Settings, _change(data, changes, dict), str(path))
    new = _rewritten(old, changes, data)
    if "\r\n" in old and "\n" not in old.replace("\r\n", ""):
        new = new.replace("\r\n", "\n").replace("\n", "\r\n")
    if new != old:
        marked = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
        replace_file(path, new.encode("utf-8-sig" if marked else "utf-8"), keep_mode=True)


def _rewritten(text: str, changes: Changes, expected: Mapping[str, Any]) -> str:
    """Among dotted keys or in an inline table, a new `[table]` would capture the keys after it."""
    for new_table in (tomlkit.table, tomlkit.inline_table):
        with suppress(ValueError):
            new = tomlkit.dumps(_change(tomlkit.parse(text), changes, new_table))
            if tomllib.loads(new) == expected:
                return new
    keys = " and ".join(map(".".join, changes))
    raise SetupError(f"cannot change {config_path()} without disturbing it. Set {keys} there by hand.")


def _change(document: MutableMapping[str, Any], changes: Changes, new_table: Callable[[], object]) -> Any:
    for (*tables, key), value in changes.items():
        table = document
        for name in tables:
            table = table.setdefault(name, new_table())
        if value is None:
            table.pop(key, None)
        elif table.get(key) != value:
            table[key] = value
    return document
