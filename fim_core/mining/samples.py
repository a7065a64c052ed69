"""Random samples of a job's baskets, for sampling and Toivonen."""

import numpy as np

from fim_core.errors import TooLargeError
from fim_core.mining.blocks import BasketBlock, pick
from fim_core.mining.job import MiningJob
from fim_core.native.arrays import Int32s

LEAST_LOCAL_COUNT = 3
"""Below this threshold in a chunk or a sample, nearly every subset of a basket is frequent."""

# A smaller sample saves little, and is so noisy that it gives many more candidates.
_WANTED_SHARE, _WANTED_BASKETS, _WANTED_COUNT = 0.1, 10_000, 50


class Sample:
    """Takes each basket with a chance of `share`."""

    def __init__(self, share: float, random: np.random.Generator) -> None:
        self._share, self._random = share, random
        self.blocks: list[Int32s] = []
        self.baskets = 0

    def add(self, block: BasketBlock) -> None:
        codes = pick(block.codes, lambda baskets: self._random.random(baskets) < self._share)
        self.blocks.append(codes)
        self.baskets += int(np.count_nonzero(codes < 0))


def draw_sample(job: MiningJob, random: np.random.Generator) -> Sample:
    """Make a pass that draws a sample, which fits in memory."""
    share = job.settings.tuning.sample_share or _share(job)
    if share == 1:
        job.notes.append("the sample is the whole input: a smaller one would be too noisy")
    sample = Sample(share, random)
    job.scan("sample", sample)
    return sample


def _share(job: MiningJob) -> float:
    wanted = max(_WANTED_SHARE, _WANTED_BASKETS / max(1, job.total), _WANTED_COUNT / job.min_count)
    fitting = job.settings.memory / 8 / max(1, job.coded_bytes)
    if fitting < min(1, LEAST_LOCAL_COUNT / job.min_count):
        raise TooLargeError("a sample that is large enough would outgrow the memory limit")
    return min(1, wanted, fitting)
