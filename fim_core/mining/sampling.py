"""The simple randomised algorithm: mine a sample, and check what it gives in a full pass.

The pass removes the false positives. A set that is frequent, but too rare in the sample, is missed.
"""

import math

import numpy as np

from fim_core.errors import TooLargeError
from fim_core.mining.apriori import apriori_instead
from fim_core.mining.blocks import basket_ends, to_baskets
from fim_core.mining.eclat import eclat
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level, by_size
from fim_core.mining.recount import SetCounter, keep_frequent
from fim_core.native.arrays import Int32s

# A threshold a little below the sample's share catches most sets that are only just frequent.
_SLACK = 0.9
LEAST_LOCAL_COUNT = 3
"""Below this threshold in a chunk or a sample, nearly every subset of a basket is frequent."""
# A smaller sample saves little, and is so noisy that it gives many more candidates.
_WANTED_SHARE, _WANTED_BASKETS, _WANTED_COUNT = 0.1, 10_000, 50


def sampling(job: MiningJob) -> list[Level]:
    items, settings = job.count_items(), job.settings
    try:
        blocks, baskets = draw_sample(job, np.random.default_rng(settings.seed))
        share = baskets / max(1, job.total)
        lowered = job.min_count if share == 1 else math.ceil(_SLACK * share * job.min_count)
        found = eclat(to_baskets(blocks, job.names), lowered, **settings.inner_options)
    except TooLargeError:
        return apriori_instead(job, "a sample")
    job.record("sample", 0, 0)

    candidates = [sets for _, sets in by_size(found, job.names)]
    counter = SetCounter(candidates, job.threads)
    job.scan("candidates", counter)

    if share < 1 and job.total:
        job.exact = False
        job.notes.append(
            f"sampling can miss sets: it mined {baskets:,} of the {job.total:,} baskets; "
            "the counts are exact, and the algorithm toivonen misses none"
        )
    return [items, *keep_frequent(job, candidates, counter.counts())]


def draw_sample(job: MiningJob, random: np.random.Generator) -> tuple[list[Int32s], int]:
    """Make a pass that draws a sample, which fits in memory. Return its blocks and its size."""
    share = _share(job)
    if share == 1:
        job.notes.append("the sample is the whole input: a smaller one would be too noisy")
    blocks, baskets = [], 0
    for codes in job.read("sample"):
        sizes = np.diff(basket_ends(codes), prepend=0)
        is_drawn = random.random(len(sizes)) < share
        blocks.append(codes[np.repeat(is_drawn, sizes)])
        baskets += int(np.count_nonzero(is_drawn))
    return blocks, baskets


def _share(job: MiningJob) -> float:
    wanted = max(_WANTED_SHARE, _WANTED_BASKETS / max(1, job.total), _WANTED_COUNT / job.min_count)
    fitting = job.settings.memory / 8 / max(1, job.coded_bytes)
    if fitting < min(1, LEAST_LOCAL_COUNT / job.min_count):
        raise TooLargeError("a sample that is large enough would outgrow the memory limit")
    return min(1, wanted, fitting)
