"""Runs any of the batch miners on a source."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import with_customer_keys
from fim_core.baskets.source import BasketSource, GeneratedSource, MemorySource
from fim_core.errors import InputError
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining import auto
from fim_core.mining.settings import MiningSettings, Progress
from fim_core.native.arrays import Int64s


def run_miner(
    source: BasketSource,
    settings: MiningSettings,
    algorithm: str = "auto",
    progress: Progress = lambda *_: None,
) -> Itemsets:
    """Mine in memory if the algorithm and the size allow it, and otherwise out of core."""
    dask = settings.dask
    loaded = None
    if algorithm in ("auto", "eclat") and not (dask or settings.sets_per_size):
        loaded = auto.load(source, settings, progress, at_any_size=algorithm == "eclat")
    if isinstance(loaded, MemorySource):
        source, found = loaded, auto.in_memory(loaded.baskets, settings, progress)
    else:
        from fim_core.mining.out_of_core import run  # Small inputs need none of its modules.

        found = run(source, settings, "son" if dask else algorithm, progress, loaded)
    return replace(
        found,
        kind=settings.kind,
        min_size=settings.min_size,
        recount=partial(_recount, source, int(found.weight), settings),
        baskets=GeneratedSource(partial(_with_customer_keys, source)),
    )


def _with_customer_keys(source: BasketSource, chunk_bytes: int) -> Iterator[Baskets]:
    """A miner counts each basket once, whatever its weight."""
    return (with_customer_keys(it).select("customer_keys") for it in source.chunks(chunk_bytes))


def _recount(
    source: BasketSource, baskets: int, settings: MiningSettings, itemsets: CountedSets
) -> Int64s:
    from fim_core.mining.recount import count_in_source

    counts, now = count_in_source(source, itemsets, settings)
    if now != baskets:
        raise InputError(f"the input had {baskets:,} baskets and now has {now:,}; mine it again")
    return counts
