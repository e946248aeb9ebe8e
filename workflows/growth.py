"""Measuring how far a run's history grows."""

from temporalio import workflow

from ..core.options import HistoryLimits, Options


class Growth:
    """Of the run's history, from the moment that this is made."""

    def __init__(self) -> None:
        self._info = workflow.info()
        self._events_before = self._info.get_current_history_length()
        self.bytes_before = self._info.get_current_history_size()

    @property
    def bytes(self) -> int:
        return self._info.get_current_history_size() - self.bytes_before

    def fills_a_run(self, options: Options) -> bool:
        limits = options.history or HistoryLimits()
        events = self._info.get_current_history_length() - self._events_before
        return events >= limits.events or self.bytes >= limits.bytes
