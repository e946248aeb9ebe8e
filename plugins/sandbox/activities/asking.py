"""What a file tool shows only once a person has agreed: a file of secrets, or one from the hidden home."""

import os
from pathlib import Path

from pydantic import JsonValue

from ....plugin import ApprovalRequest, holds_secrets, is_dotenv
from .layout import Layout

_SHOWN_BY = {"read": "file_path", "read_image": "file_path", "grep": "path", "glob": "path"}
READING_TOOLS = (*_SHOWN_BY, "str_replace_editor")
_PREFIX = "read:"


def shown_path(tool: str, arguments: JsonValue) -> str | None:
    """The file or folder whose content a call asks for."""
    if not isinstance(arguments, dict):
        return None
    viewing = tool == "str_replace_editor" and arguments.get("command") == "view"
    path = arguments.get("path" if viewing else _SHOWN_BY.get(tool, ""))
    return path if isinstance(path, str) else None


def approved_paths(grants: set[str]) -> tuple[Path, ...]:
    return tuple(Path(grant.removeprefix(_PREFIX)) for grant in sorted(grants) if grant.startswith(_PREFIX))


def request_to_read(layout: Layout, tool: str, given: str, real: Path) -> ApprovalRequest | None:
    """None if it can be read as it is, or not at all."""
    name = os.fsencode(real).decode(errors="replace")
    grant = _PREFIX + name
    if layout.mode_however_spelled(real) != "hide":
        on_host = layout.on_host(real)
        if on_host.is_file() and (holds_secrets(on_host) or is_dotenv(Path(given).name)):
            reason = f"{tool} asks to read {name}, which holds secrets. Those that Perdure knows stay masked."
            return ApprovalRequest(grant=grant, reason=reason)
    elif layout.is_personal(real) and not layout.is_secret(real):
        return ApprovalRequest(grant=grant, reason=f"{tool} asks to read {name}, in your home folder.")
    return None
