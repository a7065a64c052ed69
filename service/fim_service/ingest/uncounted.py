"""The journal's latest batches, which the counter takes without reading them back."""

from fim_core.baskets.baskets import Baskets

_MOST_BYTES = 64 << 20


class UncountedBatches:
    """Holds only what the store has confirmed. What does not fit is read from the store."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._room = most_bytes
        self._batches: dict[int, tuple[Baskets, int]] = {}

    def add(self, start: int, baskets: Baskets, nbytes: int) -> None:
        if nbytes <= self._room:
            self._batches[start] = baskets, nbytes
            self._room -= nbytes

    def take(self, start: int, stop: int) -> list[Baskets]:
        """Return the batches from `start` that begin before `stop`, as far as none is lacking."""
        taken = []
        for first in [first for first in self._batches if first < stop]:
            if first > start:
                break
            baskets, nbytes = self._batches.pop(first)
            self._room += nbytes
            if first == start:
                taken.append(baskets)
                start += len(baskets)
        return taken
