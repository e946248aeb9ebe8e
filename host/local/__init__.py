"""The local stack: a Temporal server, a worker and their keeper, in the background of one home."""
