"""Short names for the folders that sessions work in."""

from collections import Counter
from collections.abc import Iterable

from ..core.wire import Status


def place_of(status: Status) -> str:
    """The folder, behind the name of its workspace if it has one."""
    return ":".join(filter(None, [status.workspace, status.cwd]))


def short_names(places: Iterable[str]) -> dict[str, str]:
    """For each place, as few of its last parts as tell it from all the others."""
    parts = {place: place.rstrip("/").split("/") for place in places}
    names: dict[str, str] = {}
    for length in range(1, max(map(len, parts.values()), default=0) + 1):
        endings = {place: "/".join(each[-length:]) for place, each in parts.items()}
        counts = Counter(endings.values())
        names = {place: ending for place, ending in endings.items() if counts[ending] == 1} | names
    return {place: names.get(place) or place for place in parts}
