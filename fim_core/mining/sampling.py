"""The simple randomised algorithm: mine a sample, and check what it gives in a full pass.

The pass removes the false positives. A set that is frequent, but too rare in the sample, is missed.
"""

import math

import numpy as np

from fim_core.errors import TooLargeError
from fim_core.mining.apriori import apriori_instead
from fim_core.mining.blocks import to_baskets
from fim_core.mining.eclat import eclat
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level, by_size
from fim_core.mining.recount import SetCounter, keep_frequent
from fim_core.mining.samples import draw_sample

# A threshold a little below the sample's share catches most sets that are only just frequent.
_SLACK = 0.9


def sampling(job: MiningJob) -> list[Level]:
    items, settings = job.count_items(), job.settings
    try:
        sample = draw_sample(job, np.random.default_rng(settings.seed))
        share = sample.baskets / max(1, job.total)
        lowered = job.min_count if share == 1 else math.ceil(_SLACK * share * job.min_count)
        found = eclat(to_baskets(sample.blocks, job.names), lowered, **settings.inner_options)
    except TooLargeError:
        return apriori_instead(job, "a sample")
    job.record("sample", 0, 0)

    candidates = [sets for _, sets in by_size(found, job.names)]
    counter = SetCounter(candidates, job.threads)
    job.scan("candidates", counter)

    if share < 1 and job.total:
        job.exact = False
        job.notes.append(
            f"sampling can miss sets: it mined {sample.baskets:,} of the {job.total:,} baskets; "
            "the counts are exact, and the algorithm toivonen misses none"
        )
    return [items, *keep_frequent(job, candidates, counter.counts())]
