"""GitHub and Gitea behind one seam."""

from .base import Forge

__all__ = ["Forge"]
