"""PCY (Park, Chen and Yu, 1995): the first pass also counts pairs, by the hash bucket.

A frequent pair makes its bucket frequent. So a pair is a candidate only if both its items are
frequent and its bucket is too. From triples on it is A-Priori.
"""

from fim_core.mining.apriori import larger_sets
from fim_core.mining.buckets import Buckets
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level
from fim_core.mining.pairs import count_pairs


def pcy(job: MiningJob) -> list[Level]:
    buckets = Buckets(job)
    items = job.count_items(also=buckets.add_unsorted)
    bitmap = buckets.to_bitmaps()
    pairs = count_pairs(job, bitmap)
    return [items, pairs, *larger_sets(job, pairs)]
