"""The event of an upgrade."""

from ...plugin import Body


class UpgradeAsked(Body, type="session/upgrade-asked"):
    pass
