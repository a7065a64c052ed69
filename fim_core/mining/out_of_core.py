"""Running an out-of-core miner, and making the result that was asked for from its frequent sets."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.errors import TooLargeError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining import auto
from fim_core.mining.apriori import apriori, apriori_instead
from fim_core.mining.blocks import to_baskets
from fim_core.mining.cluster import connect
from fim_core.mining.fitting import fit
from fim_core.mining.items import FirstPass
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level
from fim_core.mining.multihash import multihash
from fim_core.mining.multistage import multistage
from fim_core.mining.pcy import pcy
from fim_core.mining.sampling import sampling
from fim_core.mining.settings import MiningSettings, Progress
from fim_core.mining.son import son
from fim_core.mining.toivonen import toivonen
from fim_core.mining.top import top_itemsets
from fim_core.mining.top.thresholds import Miner, top_with

_MINERS: dict[str, Callable[[MiningJob], list[Level]]] = {
    "apriori": apriori,
    "pcy": pcy,
    "multistage": multistage,
    "multihash": multihash,
    "sample": sampling,
    "son": son,
    "toivonen": toivonen,
}
# The share of the frequent items that an average basket holds.
_DENSE = 0.1
# The threshold lies so many standard deviations under the count that a sample suggests.
_DEVIATIONS = 3


def run(
    source: BasketSource,
    settings: MiningSettings,
    algorithm: str,
    progress: Progress,
    begun: Iterator[Baskets] | None = None,
) -> Itemsets:
    """Mine the source. `begun` is its chunks, if the caller has started to read them."""
    chunks = begun or source.chunks(settings.chunk_bytes)
    first_pass = FirstPass(chunks, settings.memory, with_sample=bool(settings.top))
    job = MiningJob(source, settings, algorithm, progress, first_pass)
    found = _find_top(job, settings.top) if settings.top else _find(job)
    found = replace(found, report=job.report())
    return fit(found, job.min_counts, settings.sets_per_size) if settings.sets_per_size else found


def _find_top(job: MiningJob, top: int) -> Itemsets:
    """Mine at a threshold that a sample suggests. If that gives too few sets, search for one."""
    settings, algorithm = job.settings, job.algorithm

    def attempt(min_count: int, cap: int | None) -> Itemsets:
        least = 1 if cap == 1 else settings.min_size
        wanted = replace(settings, top=None, min_count=min_count, min_size=least, max_size=cap)
        other = job.with_settings(replace(wanted, with_sample=cap == 1), algorithm)
        try:
            return _find(other)
        finally:
            job.absorb(other)

    singles = attempt(settings.min_count, 1)

    def mine(min_count: int, cap: int | None) -> Itemsets:
        return singles if cap == 1 else attempt(min_count, cap)

    floor = settings.threshold(int(singles.weight))
    if settings.kind == "maximal" and floor > 1:
        return attempt(floor, settings.max_size).top(top)
    found = None
    with suppress(TooLargeError):
        found = _top_by_sample(job, mine, top, floor)
    if found is None:
        found = top_with(mine, top, floor, settings.min_size, settings.max_size, settings.kind)
        job.notes.append("the passes are those of several runs, which searched for the threshold")
    job.min_count = int(found.count.min()) if len(found) == top else floor
    return found


def _top_by_sample(job: MiningJob, mine: Miner, top: int, floor: int) -> Itemsets | None:
    """Mine once at the sample's threshold. Return None unless the result is surely the top."""
    settings = job.settings
    if settings.kind == "maximal" or settings.max_size == 1 or not job.sample:
        return None
    sample = job.sample.baskets
    likely = top_itemsets(sample, top, **settings.eclat_options)
    if len(likely) < top:
        return None
    last, share = int(likely.count.min()), len(sample) / job.total
    count = int((last - _DEVIATIONS * math.sqrt(last * (1 - share))) / share)
    if count < last / share / 2:
        return None
    # Without a cap, a long basket that is repeated would give all its subsets.
    cap = int(likely.sizes.max()) + 1
    is_capped = settings.kind == "all" and settings.allows(cap + 1)
    found = mine(max(count, floor), cap if is_capped else settings.max_size).top(top)
    is_enough = len(found) == top or count <= floor
    if not is_enough or (is_capped and cap in found.sizes):
        return None
    return replace(found, max_size=settings.max_size)


def _choose(job: MiningJob) -> str:
    if auto.fits(job.coded_bytes, job.settings.memory):
        return "eclat"
    # Dense baskets have long frequent sets, for which A-Priori would make many passes.
    is_dense = job.items.counts.sum() > _DENSE * len(job.names) * job.total
    return "son" if is_dense else "apriori"


def _find(job: MiningJob) -> Itemsets:
    settings = job.settings
    if job.algorithm in ("auto", "eclat"):
        job.count_items()
    if job.algorithm == "auto":
        job.algorithm = _choose(job)
    if job.algorithm == "eclat":
        try:
            return _by_eclat(job, to_baskets(job.read("into memory"), job.names))
        except TooLargeError:
            if not settings.sets_per_size:
                raise
        return job.result(apriori_instead(job, "Eclat's result"))
    try:
        found = job.result(_frequent_sets(job))
    except TooLargeError:
        # Eclat finds closed, maximal and large sets without listing all their subsets.
        needs_all = settings.kind == "all" and settings.min_size == 1
        if needs_all or not job.total or not auto.fits(job.coded_bytes, settings.memory):
            raise
        job.hand_over("eclat", "ran Eclat instead: listing all subsets would outgrow the memory")
    else:
        return found.filter(min_size=settings.min_size, kind=settings.kind)
    return _by_eclat(job, to_baskets(job.read_again(), job.names))


def _frequent_sets(job: MiningJob) -> list[Level]:
    if not (job.settings.allows(2) or job.settings.dask):
        return [job.count_items()]
    if job.settings.dask:
        with connect(job, job.settings.dask) as cluster:
            return son(job, cluster)
    return _MINERS[job.algorithm](job)


def _by_eclat(job: MiningJob, baskets: Baskets) -> Itemsets:
    found = auto.in_memory(replace(baskets, labels=job.labels), job.settings, job.progress)
    job.record("into memory", len(found), len(found))
    return found
