"""SON (Savasere, Omiecinski and Navathe, 1995): mine each chunk, then count the union in a pass.

A set that is below its share of the threshold in every chunk is below it in all, so none is missed.
Both steps are a map over parts of the input, and run the same here as on a cluster.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from fim_core.errors import TooLargeError
from fim_core.mining.apriori import apriori_instead
from fim_core.mining.blocks import in_chunks, to_baskets
from fim_core.mining.eclat import eclat
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level, by_size, result_bytes, union
from fim_core.mining.recount import SetCounter, keep_frequent
from fim_core.mining.sampling import LEAST_LOCAL_COUNT
from fim_core.mining.settings import MiningSettings
from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.threads import Threads

Result = TypeVar("Result")


class SonPart(NamedTuple):
    """Some of the baskets, with the job's frequent items alone."""

    blocks: Iterable[Int32s]
    baskets: int


class Executor:
    """Where the steps run. Here all baskets are one part, and the work on it uses all threads."""

    def __init__(self, job: MiningJob) -> None:
        self._job = job
        self.settings = job.settings
        """For the work on one part."""

    def count_items(self) -> Level:
        """Make the job's first pass."""
        return self._job.count_items()

    def map(self, purpose: str, work: Callable[[SonPart], Result]) -> Iterator[Result]:
        """Make a pass, and yield the result for each part once, in any order."""
        yield work(SonPart(self._job.read(purpose), self._job.total))


def son(job: MiningJob, executor: Executor | None = None) -> list[Level]:
    executor = executor or Executor(job)
    items, settings = executor.count_items(), executor.settings
    try:
        mine = partial(_mine_part, job.names, job.min_count, job.total, _chunk_sizes(job), settings)
        candidates = _union_of(executor.map("chunks", mine), settings)
    except TooLargeError:
        return apriori_instead(job, "a chunk and its frequent sets")
    job.record("chunks", 0, 0)

    counts = [np.zeros(len(sets), np.int64) for sets in candidates]
    count = partial(_count_part, candidates, len(job.names), settings.threads)
    for of_part in executor.map("candidates", count):
        counts = [total + more for total, more in zip(counts, of_part, strict=True)]
    return [items, *keep_frequent(job, candidates, counts)]


def _mine_part(
    names: pa.StringArray,
    min_count: int,
    total: int,
    chunk_sizes: tuple[int, int],
    settings: MiningSettings,
    part: SonPart,
) -> list[Int32s]:
    """Return the sets that reach their share of `min_count` in some chunk of the part."""

    def mine_chunks() -> Iterator[list[Int32s]]:
        fewest, most = chunk_sizes
        chunks = max(1, min(math.ceil(part.baskets / most), part.baskets // fewest))
        for blocks in in_chunks(part.blocks, part.baskets, chunks):
            chunk = to_baskets(blocks, names)
            found = eclat(chunk, -(-min_count * len(chunk) // total), **settings.inner_options)
            yield [sets for _, sets in by_size(found, names)]

    return _union_of(mine_chunks(), settings)


def _count_part(sets: list[Int32s], items: int, threads: int | None, part: SonPart) -> list[Int64s]:
    return SetCounter(sets, Threads(threads)).add_all(part.blocks, items).counts()


def _union_of(results: Iterable[list[Int32s]], settings: MiningSettings) -> list[Int32s]:
    found: dict[int, Int32s] = {}
    for result in results:
        for sets in result:
            size = sets.shape[1]
            found[size] = union(found[size], sets) if size in found else sets
        nbytes = sum(result_bytes(*sets.shape) for sets in found.values())
        if nbytes > settings.memory // 2 or sum(map(len, found.values())) > settings.most_sets:
            raise TooLargeError("the candidates outgrow the memory limit")
    return [found[size] for size in sorted(found)]


def _chunk_sizes(job: MiningJob) -> tuple[int, int]:
    """Return the fewest baskets that give a useful threshold, and the most that are wanted."""
    fewest = max(1, min(job.total, math.ceil(LEAST_LOCAL_COUNT * job.total / job.min_count)))
    fitting = job.total * job.settings.memory // 32 // max(1, job.coded_bytes)
    if fewest > 4 * fitting:
        raise TooLargeError("a chunk that is large enough would outgrow the memory limit")
    return fewest, max(1, fitting)
