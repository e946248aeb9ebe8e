"""A private copy of a repository in Perdure's home. Only from there does git reach the forge with the token.

No sandboxed command can read or write it. Git checks each object as it comes in, so what is inspected
there is what is pushed.
"""

import os
import re
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from filelock import AsyncFileLock

from ....plugin import GitFailed, digest_of, make_folder, paths
from ..forge import ForgeError, ForgeUnavailable
from ..job import Plan
from .forges import Forge
from .git import QUIET_FETCH, Git

STALL_SECONDS = 120
_LASTING = re.compile(
    r"error: 40[134]|Authentication|could not read Username|not found|remote ref|rejected|denied"
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_TRUST = {"SSL_CERT_FILE": "GIT_SSL_CAINFO", "SSL_CERT_DIR": "GIT_SSL_CAPATH"}


@dataclass(frozen=True)
class Mirror:
    plan: Plan
    git: Git

    async def fetch(self, forge: Forge, base: str) -> str:
        """Returns the base's commit. The job's branch comes too."""
        ref = f"refs/bases/{digest_of(base.encode())}"
        await self._remote(
            forge, *QUIET_FETCH, "--prune", forge.git_url, f"+refs/heads/{base}:{ref}", self._branch
        )
        return await self.git.text("rev-parse", ref)

    async def tip(self, forge: Forge | None = None) -> str | None:
        """The job's branch on the forge: now, or without `forge` as of the last fetch."""
        if forge:
            await self._remote(forge, *QUIET_FETCH, "--prune", forge.git_url, self._branch)
        return await self.git.text("rev-parse", "-q", "--verify", self._ref("tips"), worst=1) or None

    async def push(self, forge: Forge, commit: str) -> bool:
        """Never forced. False if the branch has moved since the last fetch."""
        before = await self.tip()
        try:
            await self._remote(
                forge, "push", "--quiet", forge.git_url, f"{commit}:refs/heads/{self.plan.branch}"
            )
        except ForgeError:
            if (now := await self.tip(forge)) == before:
                raise
            return now == commit
        return True

    async def take(self, commit: str) -> None:
        """From the user's repository."""
        await self.git.run(*QUIET_FETCH, "--", self.plan.home, f"+{commit}:{self._ref('work')}")

    async def lend(self, *commits: str) -> None:
        """To the user's repository, where no ref changes."""
        home = Git(Path(self.plan.home), self.git.agent_writes)
        await home.run(*QUIET_FETCH, "--no-auto-maintenance", "--", str(self.git.folder), *commits)

    async def has(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or await self.git.holds("merge-base", "--is-ancestor", ancestor, commit)

    async def merged(self, one: str, other: str) -> tuple[str, bool]:
        """The tree of their merge, and whether it is free of conflicts."""
        code, output = await self.git.run("merge-tree", "--write-tree", "--no-messages", one, other, worst=1)
        return output.partition("\n")[0], code == 0

    async def forget(self) -> None:
        for kind in ("tips", "work"):
            await self.git.run("update-ref", "-d", self._ref(kind))

    def _ref(self, kind: str) -> str:
        return f"refs/{kind}/{self.plan.branch}"

    @property
    def _branch(self) -> str:
        """A pattern, since a plain name that the forge lacks would fail the fetch."""
        return f"+refs/heads/{self.plan.branch}*:{self._ref('tips')}*"

    async def _remote(self, forge: Forge, *arguments: str) -> None:
        """The proxy and the certificates are those that the forge's API is reached with."""
        url = urlsplit(forge.git_url)
        settings = {
            f"http.{forge.git_url}.extraHeader": forge.git_header,
            "http.followRedirects": "false",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": str(STALL_SECONDS),
        }
        variables = {theirs: os.environ[ours] for ours, theirs in _TRUST.items() if ours in os.environ}
        if url.hostname not in ("localhost", "127.0.0.1", "::1"):
            variables |= {
                name.lower(): value for name, value in os.environ.items() if name.lower() in _PROXIES
            }
        try:
            await self.git.run(
                *arguments, settings=settings, variables=variables | {"GIT_ALLOW_PROTOCOL": url.scheme}
            )
        except GitFailed as error:
            raise (ForgeError if _LASTING.search(str(error)) else ForgeUnavailable)(str(error)) from None


@asynccontextmanager
async def mirror_of(plan: Plan) -> AsyncGenerator[Mirror]:
    """The jobs of one repository share it, and take turns. So do the attempts of one activity."""
    folder = paths.home() / "mirrors" / f"{digest_of(plan.repo.identity.encode())}.git"
    make_folder(folder)
    git = Git(folder, Path(plan.home))
    async with AsyncFileLock(folder.with_suffix(".lock")):
        if not (folder / "objects").exists():
            await git.run("init", "--quiet", "--bare", "--template=")
        yield Mirror(plan, git)
