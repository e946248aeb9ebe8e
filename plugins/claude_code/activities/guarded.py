"""The layer of the workspace that keeps every file tool from what a rule denies."""

import os
from collections.abc import Sequence
from pathlib import Path

from ....plugin import DENIED, ToolError, Workspace, WrappedWorkspace
from .rules import matcher_of
from .settings import PATH_TOOLS, Rule
from .trust import Policy


def path_rules(policy: Policy) -> list[Rule]:
    return [rule for rule in policy.rules if rule.kind == "deny" and rule.pattern and rule.tool in PATH_TOOLS]


class Guarded(WrappedWorkspace):
    """What may not be read may not be changed either."""

    def __init__(self, inner: Workspace, policy: Policy) -> None:
        super().__init__(inner)
        self._rules = [(rule, matcher_of(policy, rule)) for rule in path_rules(policy)]
        self._links: dict[Path, Path] = {}
        """The name by which each file was reached, if that is a link."""

    def hides(self, path: Path) -> bool:
        return self._denial(path, "Read") is not None

    async def resolve(self, path: str | Path) -> Path:
        real = await self.inner.resolve(path)
        if real != (named := Path(os.path.normpath(self.root / path))):
            self._links[real] = named
        return real

    async def list(self, path: Path) -> Sequence[str]:
        return [name for name in await self.inner.list(path) if not self.hides(path / name)]

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        self._require(path, "Read")
        return await self.inner.read(path, offset, size)

    async def require_writable(self, path: Path) -> None:
        self._require(path, *PATH_TOOLS)

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        if not (private or path.name.startswith(".perdure-")):  # Saved output, or the draft of a change.
            await self.require_writable(path)
        await self.inner.create(path, data, like=like, private=private)

    async def rename(self, source: Path, target: Path) -> None:
        await self.require_writable(target)
        await self.inner.rename(source, target)

    def _require(self, path: Path, *tools: str) -> None:
        if rule := self._denial(path, *tools):
            message = f"the rule {rule.text} denies {path}. Do not try to get the same done another way."
            raise ToolError(message, code=DENIED)

    def _denial(self, path: Path, *tools: str) -> Rule | None:
        names = {path, self._links.get(path, path)}
        return next(
            (rule for rule, fits in self._rules if rule.tool in tools and any(map(fits, names))), None
        )
