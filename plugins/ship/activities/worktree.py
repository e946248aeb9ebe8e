"""The job's own commits and merges. A filter may be the agent's code, so they run in its sandbox."""

import json
import os
import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ....plugin import UNATTENDED, Command, GitFailed, ToolContext, is_dotenv, one_line
from ...worktree.records import name_of

GIT_SECONDS = 1800
MAX_LISTING_BYTES = 64 * 2**20
_NEVER_NEW = re.compile(
    r"(^|/)(__pycache__|\.(pytest|mypy|ruff)_cache|\.(hypothesis|coverage|tox|nox|DS_Store)|"
    r"\.?venv|node_modules)(/|$)"
)
"""What a project forgets to ignore. The agent can still commit such a file itself."""
_MARKERS = "-G^(<{7}|>{7}) "
_PRELUDE = """
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c commit.gpgSign=false \
    -c gc.auto=0 -c maintenance.auto=false -c rerere.enabled=false "$@"; }
git var GIT_COMMITTER_IDENT >/dev/null 2>&1 || export GIT_AUTHOR_NAME=Perdure GIT_COMMITTER_NAME=Perdure \
    GIT_AUTHOR_EMAIL=perdure@localhost GIT_COMMITTER_EMAIL=perdure@localhost
"""
_STATUS = """
own=$(git rev-parse --git-dir) || exit
for name in MERGE_HEAD rebase-merge rebase-apply; do
    if [ -e "$own/$name" ]; then printf '~ %s\\0' "$name"; fi
done
git status --porcelain=v2 -z --branch --untracked-files=all --no-renames --ignore-submodules=dirty 2>/dev/null
"""
_COMMIT = """
git add --update && git update-index --add -z --stdin || exit
if [ "$2" ]; then git commit --quiet --no-edit --cleanup=strip
else git diff --cached --quiet || git commit --quiet --message "$1"; fi
"""
_PRIVATE = """
made_from=$(git rev-list --walk-reflogs HEAD -- 2>/dev/null | tail -n 1)
shared=$(git merge-base HEAD "${made_from:-HEAD}" 2>/dev/null) || exit 0
git merge-base --is-ancestor "$shared" "$1" || echo "$shared"
"""
"""Prints the last of the user's own commits that the worktree has, and the commit `$1` has not."""


@dataclass
class Standing:
    head: str = ""
    under_way: list[str] = field(default_factory=list)
    changed: bool = False
    unmerged: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    """Untracked, and neither a cache nor left behind by the check."""


@dataclass(frozen=True)
class Worktree:
    ctx: ToolContext

    def __post_init__(self) -> None:
        if self.top.name != name_of(self.ctx.session.session.id) or not (self.top / ".git").is_file():
            raise GitFailed(f"the job's worktree is gone, and it changes nothing in {self.top}")

    @property
    def top(self) -> Path:
        return self.ctx.workspace.root

    async def standing(self) -> Standing:
        found, litter = Standing(), set(self._litter)
        for row in (await self._run(_STATUS)).split("\0"):
            kind, _, rest = row.partition(" ")
            if kind == "#" and (head := re.fullmatch(r"branch\.oid ([0-9a-f]{40,64})", rest)):
                found.head = head[1]
            elif kind == "~":
                found.under_way.append(rest)
            elif kind in ("1", "u"):
                found.changed = True
                found.unmerged += rest.split(" ", 9)[9:] if kind == "u" else []
            elif kind == "?" and rest not in litter and not _NEVER_NEW.search(rest):
                found.new.append(rest)
        if not found.head:
            raise GitFailed(f"{self.top} is on no commit")
        return found

    async def commit(self, message: str, turn: int) -> Standing:
        """All that is uncommitted. What is `unmerged` afterwards has prevented that."""
        found = await self.standing()
        if found.under_way not in ([], ["MERGE_HEAD"]):
            raise GitFailed(f"a rebase is under way in {self.top}. Tell the agent to finish or abort it")
        if found.unmerged and self.ctx.folder.recall("ship merge") == str(turn):
            return found  # The agent has not had a turn at these.
        if found.under_way:
            found.unmerged = await self._with_markers()
        new = [path for path in found.new if self.would_commit(path)]
        if found.unmerged or not (found.changed or found.under_way or new):
            return found
        paths = b"".join(os.fsencode(path) + b"\0" for path in new)
        await self._run(_COMMIT, message, "".join(found.under_way), input=paths)
        return await self.standing()

    async def commit_nothing(self, message: str) -> Standing:
        await self._run('git commit --quiet --allow-empty --message "$1"', message)
        return await self.standing()

    @staticmethod
    def would_commit(new: str) -> bool:
        """Not an inner repository, nor a `.env` file."""
        return new[-1] != "/" and not is_dotenv(PurePosixPath(new).name)

    async def merge(self, commit: str, message: str, turn: int) -> Standing:
        self.ctx.folder.remember("ship merge", str(turn))
        script = (
            'git merge --quiet --ff --commit --no-edit -m "$2" "$1" || git rev-parse -q --verify MERGE_HEAD'
        )
        await self._run(script, commit, message)
        return await self.standing()

    async def replant(self, old: str, new: str) -> Standing:
        """Move the commits after `old` onto `new`, as when somebody has rewritten the branch."""
        try:
            await self._run(
                'git rebase --quiet --onto "$2" "$1" || { git rebase --abort; exit 1; }', old, new
            )
        except GitFailed:
            raise GitFailed(
                "the work that was not pushed does not fit on what the forge has now. "
                f"Tell the agent to run: git rebase --onto {new} {old}"
            ) from None
        return await self.standing()

    async def place(self, commit: str, message: str, turn: int) -> None:
        """Go on from `commit`. What a message of the user's has had the agent do already comes along."""
        if not turn:
            await self._run('git reset --quiet --hard "$1"', commit)
            return
        await self.commit(message, turn)
        if private := (await self._run(_PRIVATE, commit)).strip():
            await self.replant(private, commit)

    def note_litter(self, paths: list[str]) -> None:
        self.ctx.folder.remember("ship litter", json.dumps([*self._litter, *paths]))

    @property
    def _litter(self) -> list[str]:
        return json.loads(self.ctx.folder.recall("ship litter") or "[]")

    async def _with_markers(self) -> list[str]:
        """The files that have conflict markers which neither side had."""
        script = 'git diff -z --name-only --no-ext-diff "$1" "$2" -- 2>/dev/null'
        ours, theirs = [
            (await self._run(script, _MARKERS, side)).split("\0") for side in ("HEAD", "MERGE_HEAD")
        ]
        return sorted({*ours} & {*theirs} - {""})

    async def _run(self, script: str, *arguments: str, input: bytes = b"") -> str:
        argv = ["bash", "-c", _PRELUDE + script, "bash", *arguments]
        command = Command(
            argv, self.top, UNATTENDED, GIT_SECONDS, input, max_output=MAX_LISTING_BYTES, when_full="stop"
        )
        process = await self.ctx.workspace.start(f"ship-{uuid.uuid4().hex}", command)
        ended = await process.wait()
        output = await process.read(0, await process.size())
        await process.discard()
        if ended is None or ended.code != 0:
            told = (await self.ctx.mask()).text(output[-4000:].decode(errors="replace"))
            raise GitFailed(f"git failed in {self.top}: {one_line(told, 400)}")
        return os.fsdecode(output)
