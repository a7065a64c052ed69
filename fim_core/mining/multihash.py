"""Multihash (Fang and others, 1998): PCY with two hash tables, which share the first pass's memory.

A pair is a candidate only if its buckets in both are frequent. That gives most of Multistage's
gain without its extra pass, as long as an average bucket stays below the threshold.
"""

from fim_core.mining.apriori import larger_sets
from fim_core.mining.buckets import Buckets
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level
from fim_core.mining.pairs import count_pairs


def multihash(job: MiningJob) -> list[Level]:
    buckets = Buckets(job, tables=2)
    items = job.count_items(also=buckets.add_unsorted)
    both_bitmaps = buckets.to_bitmaps()
    pairs = count_pairs(job, both_bitmaps)
    return [items, pairs, *larger_sets(job, pairs)]
