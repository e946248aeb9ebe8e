"""A small process that restarts a dead server or worker when no command is there to do it."""

import sys
import time

from ...core import paths
from ...core.errors import PerdureError
from .parts import trim
from .stack import Stack, State

TICK_SECONDS = 1
MAX_PAUSE_SECONDS = 30


def keep(stack: Stack, known: State) -> None:
    """`known` is the stack as it was at the launch, since its record may be gone before it is first read."""
    pause = not_before = 0.0
    while state := stack.read():
        known = state
        try:
            for name in state.wanted:
                trim(stack.log(name))
            if not (dead := state.dead()):
                pause = 0 if time.monotonic() > not_before + MAX_PAUSE_SECONDS else pause
            elif time.monotonic() >= not_before or not any(p.gave_up for p in state.parts.values()):
                # A part that was killed comes back at once. One that keeps giving up is tried less often.
                pause = min(2 * pause or TICK_SECONDS, MAX_PAUSE_SECONDS)
                not_before = time.monotonic() + pause
                print(time.strftime("%F %T"), "restarting the", " and the ".join(dead), file=sys.stderr)
                known = stack.mend()
        except (PerdureError, OSError) as error:
            print(error, file=sys.stderr)
        time.sleep(TICK_SECONDS)
    # `perdure down` stops the keeper first, so the home was deleted: nothing else can find the parts now.
    known.stop("worker", "server")


if __name__ == "__main__":
    keep(Stack(paths.home()), State.model_validate_json(sys.argv[1]))
