"""Bringing a worktree's work home, and removing the worktree. Either can be run again after a crash."""

import os
import shutil
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ....plugin import GitFailed, PerdureError, remove_folder
from ..records import Merged, branch_of, consent_to
from .checkout import GITLINK, LINK, Checkout, Stored
from .origin import Origin
from .planning import Plan, alike, is_file, plan_merge

BEFORE_MERGE = "refs/perdure/before-merge"
"""Its reflog keeps the files at home as they were, whenever a merge rewrote one with uncommitted work."""
_DRAFT = ".perdure-merge-draft"
_OLDEST_GIT = (2, 38)


@dataclass(frozen=True)
class Merger:
    session: str
    folder: Path
    """The worktree."""
    origin: Origin
    home: Checkout
    environment: Mapping[str, str]

    @classmethod
    def of(cls, session: str, folder: Path, environment: Mapping[str, str]) -> Self:
        origin = Origin.of(folder) or Origin()
        if folder.is_dir():
            origin = origin.replace(removing=False)
        elif not origin.removing:
            raise PerdureError(f"the worktree {folder} is gone. Its commits are on {branch_of(session)}")
        top = Path(origin.home or _working_trees(Checkout.at(folder, environment))[0])
        if not top.is_dir():
            raise PerdureError(f"{top}, which the worktree was made from, is gone")
        home = Checkout.at(top, environment)
        if tuple(map(int, home.text("version").split()[2].split(".")[:2])) < _OLDEST_GIT:
            raise GitFailed("merging a worktree needs git 2.38 or later")
        return cls(session, folder, origin.replace(home=str(top)), home, environment)

    @property
    def _remains(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.removed")

    def merge(self) -> Merged:
        if self.origin.removing:
            self.delete_files()
            return self.unregister()
        began, (worktree, plan) = time.time_ns(), self._plan()
        if plan.conflicts:
            return self._report(conflicts=[f"{path}: {why}" for path, why in sorted(plan.conflicts.items())])
        for target in (self.home.top / path for path in plan.files):
            if is_file(target) and target.stat().st_ctime_ns > began:
                raise PerdureError(
                    f"{shown(str(target))} was saved just now, so nothing was merged. Try again"
                )
        origin, written = self.origin, (path for path in plan.files if path == shown(path))
        bringing = tuple({*origin.bringing, *written})
        origin.replace(bringing=bringing).save(self.folder)
        self._apply(plan)
        brought = tuple({*origin.brought, *bringing})
        origin.replace(files=plan.theirs, home_had_them=True, brought=brought, bringing=()).save(self.folder)
        return self._report(files=[*plan.files], left=self._left(worktree, plan)).replace(
            commits=plan.commits
        )

    def remove(self, consent: str) -> Merged:
        if not self.origin.removing:
            worktree, plan = self._plan()
            if plan.commits or plan.files or plan.conflicts:
                raise PerdureError("the worktree has work that is not merged, so it stays")
            if (left := self._left(worktree, plan)) and consent_to([*map(shown, left)]) != consent:
                names = ", ".join(map(shown, left[:20])) + ", …" * (len(left) > 20)
                raise PerdureError(
                    f"the worktree stays, since only it has these: {names}. "
                    f"To destroy them too: perdure merge {self.session} --remove --discard"
                )
            if worktree.path_of("locked").exists():
                raise PerdureError("the worktree is locked, so it stays. See `git worktree unlock`")
        self.delete_files()
        return self.unregister()

    def delete_files(self) -> None:
        """Whatever they are."""
        if not self.origin.removing:
            self.origin.replace(removing=True).save(self.folder)
            # In one step, so that no agent ever works in what is half deleted.
            remove_folder(self._remains)
            self.folder.rename(self._remains)
        remove_folder(self._remains)

    def _plan(self) -> tuple[Checkout, Plan]:
        worktree = Checkout.at(self.folder, self.environment)
        listed = str(self.folder) in _working_trees(self.home)
        if not listed or worktree.path_of("objects") != self.home.path_of("objects"):
            raise PerdureError(f"{self.folder} is no longer a worktree of {self.home.top}")
        return worktree, plan_merge(self.home, worktree, self.origin, f"Merge {branch_of(self.session)}")

    def _apply(self, plan: Plan) -> None:
        """The branch moves last, so that an attempt that was cut off leads to the same plan."""
        home, reason = self.home, f"perdure merge {self.session}"
        if plan.files.keys() & home.changes(plan.head, plan.ours).keys():
            before = home.commit(plan.ours, plan.head, message=f"Before {reason}")
            home.run("update-ref", "--create-reflog", "-m", reason, BEFORE_MERGE, before)
        for path in (Path(path) for path, stored in plan.files.items() if stored is None):
            (home.top / path).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in path.parents[:-1]:
                    (home.top / parent).rmdir()
        theirs = home.files(plan.theirs)
        for path, stored in plan.files.items():
            if stored:
                self._write(path, stored, as_in_worktree=theirs.get(path) == stored)
        if plan.new_head != plan.head:
            home.stage(plan.staged)
            home.run("update-ref", "-m", reason, "HEAD", plan.new_head, plan.head)

    def _write(self, path: str, stored: Stored, *, as_in_worktree: bool) -> None:
        """Copying the worktree's own file needs no filter, such as that of LFS."""
        target, source = self.home.top / path, self.folder / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)  # The plan has found no file in it that stays.
        target.parent.mkdir(parents=True, exist_ok=True)
        (draft := target.with_name(_DRAFT)).unlink(missing_ok=True)
        if stored.mode == LINK:
            draft.symlink_to(os.fsdecode(self.home.run("cat-file", "blob", stored.id)))
        else:
            known = next((one for one in (target, source) if is_file(one)), None)
            mode = stat.S_IMODE(known.stat().st_mode) if known else 0o644
            if (stored.mode == "100755") != bool(mode & 0o100):
                mode = mode & ~0o111 if mode & 0o100 else mode | (mode & 0o444) >> 2
            draft.touch(0o600)
            if as_in_worktree and is_file(source):
                shutil.copyfile(source, draft)
            else:
                draft.write_bytes(self.home.run("cat-file", "--filters", f"--path={path}", stored.id))
            draft.chmod(mode)
        draft.replace(target)

    def _left(self, worktree: Checkout, plan: Plan) -> list[str]:
        def candidates() -> Iterator[str]:
            others = ("ls-files", "-z", "--others", "--exclude-standard")
            yield from worktree.names(*others, "--ignored", "--directory")
            yield from (path for path in worktree.names(*others) if path.endswith("/"))
            for path, stored in self.home.files(plan.theirs).items():
                if stored.mode == GITLINK and any((self.folder / path).glob("*")):
                    yield f"{path}/"

        return sorted({path for path in candidates() if not alike(self.folder / path, self.home.top / path)})

    def unregister(self, *, force: bool = False) -> Merged:
        """For a worktree whose files have been deleted."""
        if str(self.folder) in _working_trees(self.home):
            self.home.run("worktree", "remove", "--force", str(self.folder))
        with suppress(GitFailed):  # Unless forced, git keeps a branch that has commits of its own.
            self.home.run("branch", "-D" if force else "--delete", branch_of(self.session))
        with suppress(OSError):
            self.folder.parent.rmdir()
        return self._report(left=[str(self._remains)] if self._remains.exists() else []).replace(removed=True)

    def _report(self, **lists: list[str]) -> Merged:
        told = {name: [*map(shown, lines)] for name, lines in lists.items()}
        return Merged.model_validate({"worktree": str(self.folder), "home": str(self.home.top), **told})


def _working_trees(checkout: Checkout) -> list[str]:
    """The main one is first."""
    rows = checkout.names("worktree", "list", "--porcelain", "-z")
    return [row.removeprefix("worktree ") for row in rows if row.startswith("worktree ")]


def shown(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
