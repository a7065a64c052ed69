"""What `auto` does first: read the baskets into memory while they fit, and run Eclat."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource, MemorySource
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.report import MiningPass, MiningReport
from fim_core.mining.eclat import eclat
from fim_core.mining.settings import MiningSettings, Progress

# Joining the chunks, and Eclat's own copies, take this many times the baskets' size.
_COPIES = 5


def fits(nbytes: int, memory: int) -> bool:
    """Whether Eclat can work on baskets of this size."""
    return _COPIES * nbytes <= memory


def load(
    source: BasketSource, settings: MiningSettings, progress: Progress, at_any_size: bool
) -> MemorySource | Iterator[Baskets]:
    """Return all baskets if they fit, or else all chunks, of which some are read already."""
    if isinstance(source, MemorySource):
        fitting = at_any_size or fits(_size(source.baskets), settings.memory)
        return source if fitting else source.chunks(settings.chunk_bytes)
    chunks = source.chunks(settings.chunk_bytes)
    held: deque[Baskets] = deque()
    nbytes = baskets = 0
    for chunk in chunks:
        held.append(chunk)
        nbytes, baskets = nbytes + _size(chunk), baskets + len(chunk)
        if not (at_any_size or fits(nbytes, settings.memory)):
            return chain((held.popleft() for _ in range(len(held))), chunks)
        progress("Reading", baskets, None)
    return MemorySource(Baskets.concat(list(held)))


def in_memory(baskets: Baskets, settings: MiningSettings, progress: Progress) -> Itemsets:
    """Run Eclat."""
    progress("Mining", 0, None)
    min_count = settings.threshold(len(baskets))
    options = settings.eclat_options
    if settings.top:
        from fim_core.mining.top import top_itemsets

        found = top_itemsets(baskets, settings.top, min_count=min_count, **options)
        min_count = int(found.count.min()) if len(found) == settings.top else min_count
    else:
        found = eclat(baskets, min_count, most_sets=settings.most_sets, **options)
    passes = (MiningPass("into memory", len(found), len(found)),)
    return replace(found, report=MiningReport("eclat", min_count, len(baskets), passes))


def _size(baskets: Baskets) -> int:
    return int(baskets.codes.nbytes + baskets.offsets.nbytes + baskets.names.nbytes)
