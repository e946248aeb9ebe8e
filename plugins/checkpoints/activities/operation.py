"""A merge, rebase, cherry-pick or revert that has stopped half way. Git keeps it as files in its folder."""

import os
from contextlib import suppress
from pathlib import Path

from ....plugin import GitFailed
from . import disk, restoring
from .git import LINK, Git, blob_id
from .journal import Edit, Kept, Version

_KINDS = {
    b"rebase-merge": "rebase",
    b"rebase-apply": "rebase",
    b"MERGE_HEAD": "merge",
    b"REVERT_HEAD": "revert",
    b"CHERRY_PICK_HEAD": "cherry-pick",
    b"sequencer": "cherry-pick",
}
_NAMES = (*_KINDS, b"MERGE_MSG", b"MERGE_MODE", b"MERGE_AUTOSTASH", b"REBASE_HEAD")
SIGNS = (*_NAMES, b"rebase-merge/git-rebase-todo", b"rebase-apply/next", b"sequencer/todo")
"""Each step of an operation writes or removes one of these."""


class _Listing(Kept):
    files: dict[bytes, Version] = {}


def read(store: Git, own: Path) -> str | None:
    """Its kind, and the blob that lists its files."""
    kinds = (kind for name, kind in _KINDS.items() if (own / os.fsdecode(name)).exists())
    if (kind := next(kinds, None)) is None:
        return None
    files = _files(own)
    listing = _Listing(files={name: version for name, (version, _) in files.items()}).packed()
    contents = {blob_id(data): data for data in (listing, *(data for _, data in files.values()))}
    for blob in store.missing(contents):
        store.keep(contents[blob])
    return f"{kind} {blob_id(listing)}"


def write(store: Git, own: Path, value: str | None) -> None:
    """Make it what `read` once gave."""
    listing = next(store.contents([value.split()[1]])) if value else b"{}"
    wanted, root = _Listing.model_validate_json(listing).files, os.fsencode(own)
    now = {name: version for name, (version, _) in _files(own).items()}
    edits = [
        Edit(path=root + b"/" + name, before=now.get(name), after=wanted.get(name))
        for name in now.keys() | wanted.keys()
    ]
    if failures := restoring.restore(store, edits, [root]):
        raise GitFailed(next(iter(failures.values())))


def _files(own: Path) -> dict[bytes, tuple[Version, bytes]]:
    root, found = os.fsencode(own) + b"/", dict[bytes, tuple[Version, bytes]]()
    paths = [root + name for name in _NAMES]
    paths += [folder + b"/" + name for top in paths for folder, _, inside in os.walk(top) for name in inside]
    for path in sorted(paths):
        with suppress(disk.Unreadable):
            version, data = disk.read(path)
            if version and version.mode != LINK:
                found[path.removeprefix(root)] = version, data
    return found
