"""Measures an attempt's work, runs the check on it, and looks for ways in which it got round the check."""

import os
import re
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from filelock import AsyncFileLock

from ....plugin import Replica, SessionFolder, ToolContext, implements, is_dotenv, one_line, see_through
from ..effects import JUDGE, Judge
from ..records import Checked, Evidence, Patch, Verdict
from .checking import run_check
from .harness import RUNNER
from .weakening import weakenings

MAX_PATCHES = 500
MAX_PATCH_BYTES = 2 * 2**20
MAX_FLAGS = 5
_BIG_FILES = ("-c", "core.bigFileThreshold=1m")


def work_in(replica: Replica) -> tuple[str, str]:
    """Trees of its files as they are, and without the bytecode that a project forgot to ignore."""
    checkout, base = replica.checkout(), replica.made.files
    now, before = checkout.snapshot().tree, checkout.files(base)
    litter = {path: before.get(path) for path in checkout.changes(base, now) if "__pycache__/" in path}
    return now, checkout.edited(now, litter) if litter else now


@implements(JUDGE)
async def judge_attempt(ctx: ToolContext, request: Judge) -> Verdict:
    """The work is measured first, and once, so that nothing which the check writes counts as part of it."""
    replica, id = Replica(ctx, request.replica), request.replica.session
    memory, stored = SessionFolder.of(id), await ctx.store.session(id)
    command = request.check.command if request.check else ""
    async with AsyncFileLock(memory.path / "measure.lock"):
        if (kept := memory.recall("measured")) is None:
            kept = (await see_through(lambda: _measure(replica, command))).to_json().decode()
            memory.remember("measured", kept)
    verdict, checked = Verdict.model_validate_json(kept), Checked()
    tree = verdict.tree or request.replica.files
    if request.check and verdict.files and stored:
        checked = await run_check(ctx.services, request.check, stop=request.stop)
        verdict = verdict.replace(check=_outcome(checked), exit_code=checked.exit_code)
        # Unless a person has since had the attempt work on.
        if stored.status.phase == "closed" and stored == await ctx.store.session(id):
            await see_through(lambda: replica.checkout().restore(work_in(replica)[0], tree))
    mask = await ctx.mask(fresh=True)
    patches = await see_through(lambda: _patches(replica, tree, mask.data))
    evidence = Evidence(patches=tuple(patches), output=checked.output)
    return verdict.replace(evidence=await ctx.store.keep(evidence.to_json()))


def _outcome(checked: Checked) -> str:
    if checked.exit_code is None:
        return "timed out" if checked.timed_out else "not run"
    return "passed" if checked.passed else "failed"


def _measure(replica: Replica, command: str) -> Verdict:
    checkout, base, (_, tree) = replica.checkout(), replica.made.files, work_in(replica)
    before, after = checkout.files(base), checkout.files(tree)
    counts, copies = _counts(replica, tree), replica.changed_copies()
    unseen = dict.fromkeys([*replica.uncopied(), *copies.files])

    def text(path: str, *, old: bool) -> str | None:
        if stored := (before if old else after).get(path):
            return checkout.run("cat-file", "blob", stored.id, worst=128).decode("utf-8-sig", "replace")
        return "" if not old and path in unseen else None

    cwd = Path(replica.ctx.workspace.root).relative_to(replica.home)
    flags = weakenings([*counts, *unseen], text, command, cwd.as_posix())
    flags += [f"changed the inner repository {name}, which is not applied" for name in copies.repositories]
    runners = [name for name, files in copies.dependencies.items() if any(map(RUNNER.search, files))]
    flags += [f"changed the test runner in {name}" for name in runners]
    lost = [*copies.dependencies, *(name for name in copies.files if is_dotenv(Path(name).name))]
    more = [f"and {len(flags) - MAX_FLAGS:,} more"] if len(flags) > MAX_FLAGS else []
    notes = [f"changed its copy of {name}, which is not applied" for name in lost]
    return Verdict(
        files=len(counts),
        added=sum(count[0] for count in counts.values() if count),
        removed=sum(count[1] for count in counts.values() if count),
        binaries=sum(count is None for count in counts.values()),
        flags=tuple(map(_printable, [*flags[:MAX_FLAGS], *more])),
        notes=tuple(map(_printable, notes[:MAX_FLAGS])),
        tree=tree,
    )


def _counts(replica: Replica, tree: str) -> dict[str, tuple[int, int] | None]:
    """The lines added and removed, in git's order. None for a file that is binary or over a megabyte."""
    rows = replica.checkout().names(
        *_BIG_FILES, "diff-tree", "-r", "-z", "--numstat", replica.made.files, tree
    )
    fields = (row.split("\t", 2) for row in rows)
    return {path: None if added == "-" else (int(added), int(removed)) for added, removed, path in fields}


def _patches(replica: Replica, tree: str, mask: Callable[[bytes], bytes]) -> list[Patch]:
    whole = replica.checkout().run(*_BIG_FILES, "diff-tree", "-r", "-p", replica.made.files, tree)
    # A file that became a link has two sections with one header.
    sections = re.split(rb"(?m)^(?=diff --git )", whole)[1:]
    texts = (b"".join(same) for _, same in groupby(sections, lambda section: section.partition(b"\n")[0]))
    patches, room = list[Patch](), MAX_PATCH_BYTES
    for (path, count), text in zip(_counts(replica, tree).items(), texts, strict=False):
        if len(text) <= room and len(patches) < MAX_PATCHES:
            room, (added, removed) = room - len(text), count or (0, 0)
            shown = mask(text).decode(errors="replace")
            patches.append(Patch(path=_printable(path), added=added, removed=removed, text=shown))
    return patches


def _printable(text: str) -> str:
    return one_line(os.fsencode(text).decode(errors="replace"), 300)
