"""The name of a session's worktree and branch."""

import re

from ...plugin import digest_of


def name_of(session: str) -> str:
    """The id itself, where that can name a folder and a branch."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", session)[:60].lstrip("-")
    return plain if plain == session else f"{plain}-{digest_of(session.encode())[:8]}"


def branch_of(session: str) -> str:
    return f"perdure/{name_of(session)}"
