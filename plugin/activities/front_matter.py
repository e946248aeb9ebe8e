"""The YAML block at the top of the Markdown files that people write for agents."""

import json
import re
from functools import lru_cache
from typing import Any

import yaml

from ...core.errors import PerdureError

MAX_CHARS = 16_384
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s\"'|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
"""A value without quotes, and any lines that it runs on to."""


def front_matter(text: str) -> tuple[dict[str, Any] | None, str]:
    """A file's fields, or None if it has no front matter, and its body. Raises `PerdureError`.

    Keys are in lower case, with `_` for `-`. Values are strings, lists and dicts.
    """
    before, *parts = _FENCE.split(text, maxsplit=2)
    if before or not parts:
        return None, text
    if len(parts) < 2:
        raise PerdureError("its front matter must end with a line of ---")
    if len(parts[0]) > MAX_CHARS:
        raise PerdureError(f"its front matter is longer than {MAX_CHARS:,} characters")
    try:
        fields = _load(parts[0].replace("\N{NO-BREAK SPACE}", " ")) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise PerdureError(f"its front matter is not valid YAML: {error}") from None
    if not isinstance(fields, dict):
        raise PerdureError("its front matter must have lines such as `description: ...`")
    return {str(key).lower().replace("-", "_"): value for key, value in fields.items()}, parts[1].strip()


@lru_cache(maxsize=1024)
def _load(text: str) -> object:
    """Other agents accept `description: Use when: ...`, which is YAML only once the value is quoted."""

    def quoted(line: re.Match[str]) -> str:
        if ":" not in line[2] and line[2][0].isalnum():
            return line[0]
        return f"{line[1]}: {json.dumps(' '.join(line[2].split()), ensure_ascii=False)}"

    try:
        return yaml.load(text, yaml.BaseLoader)  # It builds only strings, lists and dicts.
    except yaml.YAMLError:
        return yaml.load(_PLAIN_VALUE.sub(quoted, text), yaml.BaseLoader)
