"""Toivonen (1996): mine a sample, and count its frequent sets and their negative border in a pass.

The negative border is the sets that are not frequent in the sample though all their subsets are.
Any missed set would have a frequent subset there. So if none of the border is frequent, the answer
is exact; otherwise it tries again on a new sample.
"""

import math

import numpy as np

from fim_core.errors import TooLargeError
from fim_core.mining.apriori import apriori, apriori_instead
from fim_core.mining.candidates import CandidateCounter
from fim_core.mining.generation import Extensions
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level, union
from fim_core.mining.pairs import PairCounter
from fim_core.mining.sampling import LEAST_LOCAL_COUNT, draw_sample
from fim_core.mining.son import son

TRIES = 4
# How far the sample's threshold is lowered, in standard deviations of a barely frequent set.
_DEVIATIONS = 3.5


def toivonen(job: MiningJob) -> list[Level]:
    items = job.count_items()
    random = np.random.default_rng(job.settings.seed)
    for attempt in range(1, TRIES + 1):
        try:
            in_sample = _mine_sample(job, random)
            frequent = _count_with_border(job, in_sample)
        except TooLargeError:
            return apriori_instead(job, "a sample and its negative border")
        in_border = sum(_missing(level, in_sample) for level in frequent)
        if not in_border:
            return [items, *frequent]
        job.notes.append(f"sample {attempt} missed frequent sets: {in_border:,} in its border")
        job.release()

    job.hand_over("son", f"ran SON instead, after {TRIES} samples")
    return son(job)


def _mine_sample(job: MiningJob, random: np.random.Generator) -> list[Level]:
    """Return the sets of two or more items that are frequent in a new sample, size by size."""
    blocks, baskets = draw_sample(job, random)
    job.record("sample", 0, 0)
    lowered = _lowered_threshold(job, baskets / max(1, job.total))
    return apriori(job.on_sample(blocks, max(1, math.ceil(lowered))))[1:]


def _lowered_threshold(job: MiningJob, share: float) -> float:
    """Return the count that a barely frequent set is nearly sure to reach in such a sample."""
    expected = share * job.min_count
    variance = expected * (1 - share) * max(0, 1 - job.min_count / max(1, job.total))
    lowered = expected - _DEVIATIONS * math.sqrt(variance)
    return max(lowered, expected / 2, min(LEAST_LOCAL_COUNT, job.min_count))


def _count_with_border(job: MiningJob, in_sample: list[Level]) -> list[Level]:
    """Count, in one pass, each set whose subsets are all frequent in the sample."""
    pairs = PairCounter(job, range(len(job.names) if job.settings.allows(2) else 0))
    larger = CandidateCounter([], job.threads)
    sizes = [level.size + 1 for level in in_sample if job.settings.allows(level.size + 1)]
    for level in in_sample[: len(sizes)]:
        for candidates in Extensions(job, level.sets).batches():
            larger.parts += candidates
            if len(larger) > job.settings.most_candidates:
                raise TooLargeError("the negative border outgrows the memory limit")
    job.scan("sample's sets and border", pairs, larger)

    job.reserve(sum(map(len, pairs.counts())), 2)
    for part in larger.parts:
        job.reserve(int(np.count_nonzero(part.counts >= job.min_count)), part.prefixes.shape[1] + 1)
    frequent = [pairs.frequent(), *(larger.frequent(size, job.min_count) for size in sizes)]
    found = sum(len(level.counts) for level in frequent)
    job.record("sample's sets and border", pairs.candidates + len(larger), found)
    return frequent


def _missing(level: Level, in_sample: list[Level]) -> int:
    """Count the sets of a level that were not frequent in the sample."""
    sampled_sets = [sampled.sets for sampled in in_sample if sampled.size == level.size]
    return len(union(level.sets, *sampled_sets)) - sum(map(len, sampled_sets))
