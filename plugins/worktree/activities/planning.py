"""Working out a merge. Nothing here changes a file, an index or a branch.

Commits, what is staged at home, and the files are merged apart, so uncommitted work stays uncommitted.
"""

import filecmp
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ....plugin import GitFailed
from .checkout import GITLINK, Checkout, Files, Stored
from .origin import Origin


@dataclass
class Plan:
    head: str
    """The commit at home, before and after."""
    new_head: str
    ours: str
    """Trees of the files at home and in the worktree."""
    theirs: str
    commits: int
    staged: Files = field(default_factory=dict)
    files: Files = field(default_factory=dict)
    conflicts: dict[str, str] = field(default_factory=dict)


def plan_merge(home: Checkout, worktree: Checkout, origin: Origin, message: str) -> Plan:
    home.require_settled()
    worktree.require_settled()
    head, tip = home.text("rev-parse", "HEAD"), worktree.text("rev-parse", "HEAD")
    if not (base := home.text("merge-base", head, tip, worst=1)):
        raise GitFailed(f"{home.top} and {worktree.top} have no commit in common")
    ours, theirs = home.snapshot(), worktree.snapshot().tree
    commits = int(home.text("rev-list", "--count", f"{head}..{tip}"))
    plan = Plan(head, tip if base == head else head, ours.tree, theirs, commits)
    if base not in (head, tip):
        tree, clashes = home.merge_commits(head, tip)
        plan.conflicts |= dict.fromkeys(clashes, "commits on both sides change it")
        plan.new_head = home.commit(tree, head, tip, message=message)
    if plan.new_head != head and not plan.conflicts:
        tree, clashes = home.merge_trees(head, ours.staged, plan.new_head)
        plan.conflicts |= dict.fromkeys(clashes, "a commit overlaps what is staged at home")
        plan.staged = home.changes(ours.staged, tree)
    tree, clashes = _merge_files(home, base, plan, origin)
    changes = home.changes(plan.ours, home.edited(tree, {}))
    before, offered = home.files(plan.ours), home.files(theirs)

    def is_due(path: str, now: Stored | None) -> bool:
        """With filters off, the same file can be stored in two ways."""
        old = before.get(path)
        copied = now and old and now == offered.get(path) and now.mode == old.mode
        is_submodule = (now or before[path]).mode == GITLINK
        return not (is_submodule or (copied and alike(home.top / path, worktree.top / path)))

    plan.files = {path: now for path, now in changes.items() if is_due(path, now)}
    plan.conflicts = dict.fromkeys(clashes, "both sides have changed it") | plan.conflicts
    for path in () if plan.conflicts else plan.files:
        for obstacle in _obstacles(home.top, path) if plan.files[path] else ():
            if obstacle not in before or before[obstacle].mode == GITLINK:
                plan.conflicts[obstacle] = "it is in the way at home, where git does not track it"
    return plan


def _merge_files(home: Checkout, base: str, plan: Plan, origin: Origin) -> tuple[str, list[str]]:
    """The two sides may share a later version of a file than their common commit has.

    That version is not the base throughout. Work that the user has since dropped at home would then be
    left out, and the user's own work would be undone by an agent that only cleaned its copy.
    """
    if not origin.files or not home.run("rev-parse", "-q", "--verify", f"{origin.files}^{{tree}}", worst=128):
        return home.merge_trees(base, plan.ours, plan.theirs)
    if origin.exact:
        return home.merge_trees(origin.files, plan.ours, plan.theirs)
    shared, changed_at_home = home.files(origin.files), home.changes(origin.files, plan.ours)
    # Bringing the same work again would change only the files at home that no longer have it.
    again, disputed = home.merge_trees(base, plan.ours, origin.files)
    dropped = {*home.changes(plan.ours, again), *disputed}
    base = home.edited(base, {path: shared.get(path) for path in origin.brought if path not in dropped})
    tree, clashes = home.merge_trees(base, plan.ours, plan.theirs)
    kept = home.files(plan.theirs)
    later = {
        path: shared[path]
        for path in clashes
        if path in shared and path in kept and (origin.home_had_them or path not in changed_at_home)
    }
    return home.merge_trees(home.edited(base, later), plan.ours, plan.theirs) if later else (tree, clashes)


def is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def alike(one: Path, other: Path) -> bool:
    return is_file(one) and is_file(other) and filecmp.cmp(one, other, shallow=False)


def _obstacles(top: Path, path: str) -> Iterator[str]:
    """The files that must go for this one to be written."""
    for part in (*reversed(Path(path).parents[:-1]), Path(path)):
        if (top / part).is_symlink() or (os.path.lexists(top / part) and not (top / part).is_dir()):
            yield str(part)
            return
    for inner in (top / path).rglob("*"):
        if inner.is_symlink() or not inner.is_dir():
            yield str(inner.relative_to(top))
