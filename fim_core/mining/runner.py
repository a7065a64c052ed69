"""Runs any of the batch miners on a source."""

from dataclasses import replace
from functools import partial

from fim_core.baskets.source import BasketSource, MemorySource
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
    )


def _recount(
    source: BasketSource, baskets: int, settings: MiningSettings, itemsets: CountedSets
) -> Int64s:
    from fim_core.mining.recount import count_in_source

    counts, now = count_in_source(source, itemsets, settings)
    if now != baskets:
        raise InputError(f"the input had {baskets:,} baskets and now has {now:,}; mine it again")
    return counts
