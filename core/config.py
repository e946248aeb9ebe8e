"""The worker's own configuration."""

from .records import Typed


class Settings(Typed):
    model: str | None = None


def load_settings() -> Settings:
    return Settings()
