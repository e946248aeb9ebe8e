"""A session's secrets, for a client that is handed the text of a file and must keep them out of the log."""

from pathlib import Path

from ..activities.workspace.folders import SessionFolder
from ..activities.workspace.masking import current_mask
from ..activities.workspace.secret_files import holds_secrets
from ..core.config import load_settings
from ..core.masks import Mask
from ..core.options import Options

__all__ = ["holds_secrets", "mask_here"]


def mask_here(session: str, options: Options, root: Path) -> Mask:
    """What a worker on this machine masks for a session that works in `root`."""
    return current_mask(load_settings(), options, root, SessionFolder.of(session))
