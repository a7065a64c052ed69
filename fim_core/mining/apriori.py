"""A-Priori (Agrawal and Srikant, 1994): a pass for each size.

A set can be frequent only if all its subsets are, so only such sets are counted.
"""

from fim_core.mining.candidates import CandidateCounter
from fim_core.mining.generation import Extensions
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level, join
from fim_core.mining.pairs import count_pairs


def apriori(job: MiningJob) -> list[Level]:
    items = job.count_items()
    pairs = count_pairs(job)
    return [items, pairs, *larger_sets(job, pairs)]


def apriori_instead(job: MiningJob, what: str) -> list[Level]:
    """Take over a job from an algorithm that needs too much in memory at once."""
    excess = "be too large" if job.settings.sets_per_size else "outgrow the memory limit"
    job.hand_over("apriori", f"ran A-Priori instead: {what} would {excess}")
    return apriori(job)


def larger_sets(job: MiningJob, level: Level) -> list[Level]:
    """Find the frequent sets above `level`: construct the candidates, count them, and filter."""
    levels = []
    while job.settings.allows(size := level.size + 1):
        extensions = Extensions(job, level.sets)
        job.baskets.keep(extensions.items, min_items=size)
        found: list[Level] = []
        for candidates in extensions.batches():  # Just one, unless the counters do not fit.
            counter = CandidateCounter(candidates, job.threads)
            job.scan(f"sets of {size}", counter)
            job.make_room(size, found, [part.counts for part in candidates])
            found.append(counter.frequent(size, job.min_count))
            job.record(f"sets of {size}", len(counter), len(found[-1].counts))
            candidates.clear()
        if not found:
            break
        levels.append(level := join(found))
    return levels
