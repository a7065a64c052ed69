"""Where in the rotated files a window begins."""

import math
from typing import NamedTuple

from fim_core.limits import NEGLIGIBLE_WEIGHT
from fim_core.window.position import WindowPosition
from fim_service.store.history import FileIndex


class Horizon(NamedTuple):
    start: int
    """The sequence number of the first basket to read."""
    skipped: int
    """The baskets before it, less those that were taken back."""
    clock: int | None
    """None of those is later than this."""


def find_horizon(position: WindowPosition, index: FileIndex, most: float = math.inf) -> Horizon:
    """Return the latest start that leaves a negligible weight unread, if the files reach it.

    Files that end over `most` baskets back are left unread too.
    """
    best = Horizon(index.start, index.expired, index.expired_clock)
    for file in index.files:
        end = best.skipped + file.baskets
        is_beyond = position.is_beyond_horizon(end, file.clock) or position.end - end > most
        if end <= position.end and is_beyond:
            best = Horizon(file.end, end, file.clock)
            continue
        if position.decay is not None and not file.retracted:
            reach = math.log(NEGLIGIBLE_WEIGHT * position.decay) / math.log1p(-position.decay)
            if (more := position.end - math.ceil(reach) - best.skipped) > 0:
                best = Horizon(best.start + more, best.skipped + more, file.clock)
        break
    return best
