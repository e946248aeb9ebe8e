"""Takes an issue to a merged pull request, as one job that cannot be lost."""

from .agent import Ship as Ship
from .job import ShipWorkflow as ShipWorkflow
from .queue import QueueWorkflow as QueueWorkflow
