"""Multistage (Fang and others, 1998): PCY, with a pass between that hashes the pairs again.

Only PCY's candidates go into the second table, so far fewer of its buckets are frequent. A pair is
a candidate only if its buckets in both tables are.
"""

from fim_core.mining.apriori import larger_sets
from fim_core.mining.buckets import Buckets
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level
from fim_core.mining.pairs import count_pairs


def multistage(job: MiningJob) -> list[Level]:
    first_table = Buckets(job)
    items = job.count_items(also=first_table.add_unsorted)

    second_table = Buckets(job, earlier=first_table.to_bitmaps())
    job.scan("buckets again", second_table)
    job.record("buckets again", candidates=0, frequent=0)

    both_bitmaps = second_table.to_bitmaps()
    pairs = count_pairs(job, both_bitmaps)
    return [items, pairs, *larger_sets(job, pairs)]
