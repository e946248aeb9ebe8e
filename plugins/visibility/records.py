"""The search attributes by which Temporal lists agents."""

PHASE = "PerdurePhase"
WAITING = "PerdureWaiting"
