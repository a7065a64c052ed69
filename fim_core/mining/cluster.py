"""SON's steps on a Dask cluster. Workers read their own parts, and a lost one's are done again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fim_core.baskets.source import BasketSource, Splittable
from fim_core.errors import InputError
from fim_core.mining.items import ItemCounts, Recoded
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level
from fim_core.mining.settings import MiningSettings
from fim_core.mining.son import Executor, Result, SonPart
from fim_core.parsing.units import some

_Task = TypeVar("_Task")

_CONNECT_SECONDS = 10
_PARTS_A_THREAD = 2
# A part with a lower threshold gives far more candidates than frequent sets.
_WANTED_LOCAL_COUNT = 20


@contextmanager
def connect(job: MiningJob, address: str) -> Iterator["Cluster"]:
    """Yield an executor on the scheduler at this address."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("`dask=` needs Dask: pip install 'fim-stream[dask]'") from None
    if not isinstance(job.source, Splittable):
        raise InputError("Dask's workers cannot read a pipe; save the baskets to a file first")
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask cluster at {address} has no workers") from None
        parts = job.source.split(_PARTS_A_THREAD * sum(client.nthreads().values()))
        try:
            yield Cluster(job, client, parts)
        except KilledWorker as error:
            advice = "give them more memory, or lower the memory limit"
            raise InputError(f"a part kept killing Dask's workers; {advice}") from error


class Cluster(Executor):
    def __init__(self, job: MiningJob, client: Any, sources: Sequence[BasketSource]) -> None:
        self._job, self._client, self._sources = job, client, sources
        self._parts: list[SonPart] = []
        # Dask gives each core a task of its own.
        self.settings = replace(job.settings, threads=job.settings.threads or 1)

    def count_items(self) -> Level:
        job, sizes = self._job, {}
        seen = ItemCounts(self.settings.memory, self.settings.with_sample)
        count = partial(_count_items, self.settings)
        for number, counts in self._run("items", count, self._sources):
            seen.merge(counts)
            sizes[number] = counts.baskets
        job.choose_items(seen)
        job.record("items", len(seen), len(job.names))

        # Neighbours are joined until their share of the threshold is worth mining at.
        groups: list[list[int]] = [[]]
        unplaced, held = job.total, 0
        fewest = _WANTED_LOCAL_COUNT * job.total / job.min_count
        for number in range(len(self._sources)):
            if min(held, unplaced) >= max(1, fewest):
                groups.append([])
                held = 0
            groups[-1].append(number)
            unplaced, held = unplaced - sizes[number], held + sizes[number]
        for group in groups:
            blocks = Recoded([self._sources[number] for number in group], job.names, self.settings)
            self._parts.append(SonPart(blocks, sum(sizes[number] for number in group)))
        job.notes.append(f"ran on Dask, in {some(len(groups), 'part')}")
        return job.items

    def map(self, purpose: str, work: Callable[[SonPart], Result]) -> Iterator[Result]:
        return (result for _, result in self._run(purpose, work, self._parts))

    def _run(
        self, purpose: str, work: Callable[[_Task], Result], tasks: Sequence[_Task]
    ) -> Iterator[tuple[int, Result]]:
        from distributed import as_completed

        stage = self._job.stage(purpose)
        self._job.progress(stage, 0, len(tasks))
        # Dask would look inside plain arguments, for tasks of its own.
        numbers = {
            self._client.submit(partial(work, task), pure=False): number
            for number, task in enumerate(tasks)
        }
        finished = as_completed(numbers, loop=self._client.loop)  # type: ignore[no-untyped-call]
        for done, future in enumerate(finished, start=1):
            yield numbers.pop(future), future.result()
            self._job.progress(stage, done, len(tasks))


def _count_items(settings: MiningSettings, source: BasketSource) -> ItemCounts:
    seen = ItemCounts(settings.memory, settings.with_sample)
    for chunk in source.chunks(settings.chunk_bytes):
        seen.add(chunk)
    return seen
