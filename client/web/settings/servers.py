"""The user's MCP servers, in `mcp.json` or in the config file."""

import json
import re
import shlex
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from ....core.config import config_folder, config_path, load_settings
from ....core.config_edits import Changes, Place, edit_config, edit_json, text_at
from ....core.credentials import SETTING, is_secret_name
from ....core.errors import SetupError
from ....core.json_values import as_object
from ....core.secret_values import looks_random
from .items import HIDDEN, Edit, Item, only_variables, require_whole, veiled_url, version_of

_SEPARATORS = {"env": "=", "headers": ": "}
_LABELLED = re.compile(r"""(?<![^\s"'{,])([\w-]+)(?:["']?:(?!//)|=|(?= ))\s*(?:Bearer |Basic )?(?=(\S*))""")


def items() -> list[Item]:
    return [_item(name, entry) for name, entry in _entries().items()]


def _entries() -> dict[str, Any]:
    """As they are written, disabled ones included. Raises `SetupError` for a file that cannot be read."""
    from ....plugins.mcp.activities.servers import configured  # The MCP library is slow to import.

    configured(load_settings())
    return json.loads(text_at(_json_path()).strip() or "{}").get("mcpServers", {}) | _in_config()


def _json_path() -> Path:
    return config_folder() / "mcp.json"


def _in_config() -> dict[str, Any]:
    return load_settings().worker.get("mcp", {}).get("servers", {})


def _problem(name: str, entry: object) -> str | None:
    """A disabled server is checked too, since it is saved to be enabled later."""
    from ....plugins.mcp.activities.servers import read_entry

    found = read_entry(name, name, entry | {"disabled": False} if isinstance(entry, dict) else entry)
    return str(found).removeprefix(f"{name}: ") if isinstance(found, SetupError) else None


def _item(name: str, written: Any) -> Item:
    entry = as_object(written)
    values = {
        "command": " ".join(map(_quoted, _veiled_words(_words(entry)))),
        "url": veiled_url(str(entry.get("url") or "")),
        "state": "off" if entry.get("disabled") else "on",
    }
    for field, separator in _SEPARATORS.items():
        pairs = as_object(entry.get(field)).items()
        lines = (f"{key}{separator}{text if only_variables(str(text)) else HIDDEN}" for key, text in pairs)
        values[field] = "\n".join(lines)
    return Item(
        name=name,
        version=version_of(written),
        summary="Off: " * (values["state"] == "off") + (values["command"] or values["url"]),
        values=values,
        removable=True,
        problem=_problem(name, written),
    )


def _words(entry: dict[str, Any]) -> list[str]:
    arguments = entry.get("args")
    words = [entry.get("command"), *(arguments if isinstance(arguments, list) else ())]
    return [*map(str, words)] if words[0] else []


def _quoted(word: str) -> str:
    return word if re.fullmatch(r"""[^\s'"\\]+""", word) else shlex.quote(word)


def _veiled_words(words: list[str]) -> list[str]:
    """People write a key straight into the arguments."""

    def veiled(before: str, word: str) -> str:
        if only_variables(word):
            return word
        if before.startswith("-") and is_secret_name(before) and "=" not in before and word[:1] != "-":
            return HIDDEN
        if _holds_a_secret(word):
            return HIDDEN
        if setting := SETTING.match(word):
            value = word.partition("=")[2]
            secret = is_secret_name(setting["name"]) and not only_variables(value)
            return f"{setting['name']}={HIDDEN if secret else veiled('', value)}"
        if "://" in word:
            return veiled_url(word)
        return HIDDEN if looks_random(word) and not word.startswith(("/", "~", ".", "@")) else word

    return [*words[:1], *map(veiled, words, words[1:])]


def _holds_a_secret(word: str) -> bool:
    """A header, some JSON or a script. A lone `NAME=value` is not one, and keeps its name."""
    found = [] if SETTING.fullmatch(word) else _LABELLED.findall(word)
    return any(is_secret_name(name) and not only_variables(value) for name, value in found)


async def save(edit: Edit) -> list[str]:
    edit.require_fields("command", "url", "state", *_SEPARATORS)
    entries = _entries()
    old = as_object(entries.get(edit.name))
    changed = {key: value for key, value in _parsed(edit.values, old).items() if value != old.get(key)}
    new = {key: value for key, value in (old | changed).items() if value is not None}
    if problem := _problem(edit.name, new):
        raise SetupError(problem)
    from ....plugins.mcp.activities.servers import MAX_SERVERS

    if edit.name not in entries and len(entries) >= MAX_SERVERS:
        raise SetupError(f"There can be {MAX_SERVERS} servers.")
    path, place, write = _home_of(edit.name)
    write({(*place, key): value for key, value in changed.items()} if old else {place: new})
    return [f"Saved in {path}."]


async def remove(edit: Edit) -> list[str]:
    path, place, write = _home_of(edit.name)
    write({place: None})
    return [f"Removed {edit.name} from {path}."]


def _home_of(name: str) -> tuple[Path, Place, Callable[[Changes], None]]:
    if name in _in_config():
        return config_path(), ("worker", "mcp", "servers", name), edit_config
    return _json_path(), ("mcpServers", name), partial(edit_json, _json_path())


def _parsed(values: dict[str, str], old: dict[str, Any]) -> dict[str, JsonValue]:
    """A value that is still shown as hidden stays what it was."""
    keys: dict[str, JsonValue] = {}
    if "command" in values:
        command, *arguments = _typed_words(values["command"], _words(old)) or [None]
        keys |= {"command": command, "args": [*arguments] or None}
    if "url" in values:
        keys["url"] = require_whole(values["url"].strip()) or None
        if keys["url"] and not re.match(r"https?://\S|\$\{", values["url"].strip()):
            raise SetupError("A server's URL starts with http:// or https://.")
    if "url" in values and bool(keys["url"]) != bool(old.get("url")):
        keys["type"] = None
    if "state" in values:
        keys["disabled"] = values["state"] == "off" or None
    for field in _SEPARATORS.keys() & values.keys():
        keys[field] = _pairs(values[field], _SEPARATORS[field], as_object(old.get(field))) or None
    return dict(sorted(keys.items(), key=lambda pair: pair[0] not in ("command", "url")))


def _typed_words(line: str, old: list[str]) -> list[str]:
    try:
        typed = shlex.split(line)
    except ValueError as error:
        raise SetupError(f"The command cannot be read: {error}.") from None
    # By the word before it too, so that a secret never moves to another option.
    shown = _veiled_words(old)
    hidden = [(pair, word) for pair, word in zip(pairwise(shown), old[1:], strict=True) if HIDDEN in pair[1]]
    words = typed[:1]
    for pair in pairwise(typed):
        same = {word for was, word in hidden if was == pair} or {
            w for was, w in hidden if was[1] == pair[1] != HIDDEN
        }
        words.append(same.pop() if len(same) == 1 else require_whole(pair[1]))
    return words


def _pairs(text: str, separator: str, old: dict[str, Any]) -> dict[str, JsonValue]:
    pairs: dict[str, JsonValue] = {}
    for number, line in enumerate(text.splitlines(), 1):
        name, found, value = (part.strip() for part in line.partition(separator.strip()))
        if line.strip() and not (found and re.fullmatch(r"[\w.-]+", name)):
            raise SetupError(f"Line {number} is not of the form NAME{separator}VALUE.")
        if name:
            pairs[name] = old[name] if value == HIDDEN and name in old else require_whole(value)
    return pairs
