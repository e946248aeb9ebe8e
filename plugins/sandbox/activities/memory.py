"""The grants that a project remembers. They lie in Perdure's home, which no sandbox shows."""

from contextlib import suppress
from pathlib import Path

from ....plugin import SetupError, ToolContext, digest_of, implements, paths, replace_file
from ..records import REMEMBER, Grant, Memory, Remembered, is_memorable
from .caches import project_id

MAX_GRANTS = 200


@implements(REMEMBER)
async def remember(ctx: ToolContext, change: Memory) -> Remembered:
    """Each grant is a file, so sessions that change them at the same time lose nothing."""
    root = ctx.workspace.root
    if change.add and len({*remembered(root), *change.add}) > MAX_GRANTS:
        raise SetupError(f"a project can remember {MAX_GRANTS} grants. Take some back with /grants revoke")
    for grant in change.add:
        replace_file(_folder(root) / digest_of(grant.encode()), grant.encode())
    for grant in change.drop:
        (_folder(root) / digest_of(grant.encode())).unlink(missing_ok=True)
    return Remembered(grants=remembered(root))


def remembered(root: Path) -> tuple[Grant, ...]:
    found = list[Grant]()
    with suppress(OSError):
        for path in [*_folder(root).glob("[0-9a-f]*")] if _all_projects().exists() else ():
            with suppress(FileNotFoundError):
                found.append(path.read_text("utf-8", "replace"))
    return tuple(sorted(filter(is_memorable, found)))


def _all_projects() -> Path:
    return paths.home() / "grants"


def _folder(root: Path) -> Path:
    return _all_projects() / project_id(root)
