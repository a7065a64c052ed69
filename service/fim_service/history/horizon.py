"""Where in the rotated files a window begins."""

import math
from typing import NamedTuple

from fim_core.limits import NEGLIGIBLE_WEIGHT
from fim_core.slices.fading import WindowPosition
from fim_service.store.history import FileIndex


class Horizon(NamedTuple):
    start: int
    """The first basket to read."""
    clock: int | None
    """No basket before it is later than this."""


def find_horizon(position: WindowPosition, index: FileIndex, most: float = math.inf) -> Horizon:
    """Return the latest start that leaves a negligible weight unread, if the files reach it.

    Files that end over `most` baskets back are left unread too.
    """
    best = Horizon(index.start, index.expired_clock)
    for file in index.files:
        is_beyond = position.is_beyond_horizon(file.end, file.clock)
        if file.end <= position.end and (is_beyond or position.end - file.end > most):
            best = Horizon(file.end, file.clock)
            continue
        if position.decay is not None:
            reach = math.log(NEGLIGIBLE_WEIGHT * position.decay) / math.log1p(-position.decay)
            if (start := position.end - math.ceil(reach)) > best.start:
                best = Horizon(start, file.clock)
        break
    return best
