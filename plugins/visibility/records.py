"""The search attributes by which Temporal lists agents."""

from temporalio.common import SearchAttributeKey

PHASE = SearchAttributeKey.for_keyword("PerdurePhase")
WAITING = SearchAttributeKey.for_bool("PerdureWaiting")
