"""The `upgrade` signal, which moves a resting agent to the current version of its deployment."""

from typing import Any

from ...plugin import Plugin, signal
from .records import UpgradeAsked


class Upgrade(Plugin):
    @signal("upgrade", Any)
    def upgrade(self, _: object) -> None:
        """A run learns of a new version when it writes to its log, and then continues as new on it."""
        self.agent.log.emit(UpgradeAsked())
