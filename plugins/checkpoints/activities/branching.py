"""Giving a fork the files that its source had at the point where it was cut."""

import os
import stat
from contextlib import aclosing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from ....plugin import Head, SetupError, Store, StoredSession, see_through
from ....plugin.events import SessionOpened, TurnStart
from ..records import Config
from .git import LINK, names
from .journal import Entry, Snapshot
from .sessions import open_shadow
from .shadow import Shadow


async def copy_checkpoint(store: Store, source: StoredSession, cut: Head, target: Path) -> None:
    """Make `target` what the source's folder was. Ignored files are neither copied nor removed."""
    id, limits = source.header.id, await _limits(store, source)
    shadow, _ = await open_shadow(store, source.header, source.status.workspace, limits)

    def read() -> tuple[Snapshot, list[Entry]]:
        with shadow.locked():
            shadow.look(insist=True)
            if (now := shadow.state.snapshot) is None or shadow.state.problem:
                raise SetupError(f"the files of {id} have no checkpoints: {shadow.state.problem}")
            return now, [entry for entry in shadow.journal() if id in entry.author.places]

    now, journal = await see_through(read)
    earlier = [*takewhile(lambda entry: entry.author.places[id].seq <= cut.seq, journal)]
    later = journal[len(earlier) :]
    # The user's edits have no place in the log, but most are made between turns.
    tree = later[0].before if later else now.tree
    last = earlier[-1] if earlier and cut.seq < source.head.seq else None
    if last and await _same_turn(store, cut, last.author.places[id].seq):
        tree = last.after
    modes = {edit.path: edit.before.mode for entry in reversed(later) for edit in entry.edits if edit.before}
    seen = now.model_copy(update={"modes": now.modes | modes})
    if not tree:
        raise SetupError(f"the files of {id} had no checkpoint at that point")
    await see_through(lambda: _check_out(shadow, tree, seen, target))


async def _limits(store: Store, source: StoredSession) -> Config:
    async with aclosing(store.read(source.head, start=source.header.seed_length or 0)) as events:
        async for event in events:
            if isinstance(event.body, SessionOpened):
                for entry in event.body.composition.entries:
                    if entry.plugin == "checkpoints":
                        return Config.model_validate(entry.config)
                break
    raise SetupError(f"{source.header.id} keeps no checkpoints, so its files cannot be branched")


async def _same_turn(store: Store, cut: Head, seq: int) -> bool:
    async with aclosing(store.read(cut, start=seq)) as events:
        async for event in events:
            if isinstance(event.body, TurnStart):
                return False
    return True


def _check_out(shadow: Shadow, tree: str, seen: Snapshot, target: Path) -> None:
    with shadow.locked():
        git = replace(shadow.git.with_new_index(), root=target)
        git.run("read-tree", tree)
        git.stage(dict.fromkeys(seen.ever_ignored))
        git.run("checkout-index", "--all", "--force")
        for path in names(git.run("ls-files", "-z", "--others", "--exclude-standard")):
            if path not in seen.unkept and not path.endswith(b"/"):
                (target / os.fsdecode(path)).unlink()
        for path, stored in git.files(git.write_tree()).items():
            version = seen.version(path, stored)
            if version and version.mode != LINK and version.stored == stored:
                (target / os.fsdecode(path)).chmod(stat.S_IMODE(version.mode))
