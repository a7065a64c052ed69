"""Where the steps of SON run."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level
from fim_core.mining.settings import MiningSettings
from fim_core.native.arrays import Int32s

Result = TypeVar("Result")


class SonPart(NamedTuple):
    """Some of the baskets, with the job's frequent items alone."""

    blocks: Iterable[Int32s]
    baskets: int


class Executor(Protocol):
    settings: MiningSettings
    """For the work on one part."""

    def count_items(self) -> Level:
        """Make the job's first pass."""

    def map(self, purpose: str, work: Callable[[SonPart], Result]) -> Iterator[Result]:
        """Make a pass, and yield the result for each part once, in any order."""


class InProcess:
    """All baskets are one part, and the work on it uses all threads."""

    def __init__(self, job: MiningJob) -> None:
        self._job, self.settings = job, job.settings

    def count_items(self) -> Level:
        return self._job.count_items()

    def map(self, purpose: str, work: Callable[[SonPart], Result]) -> Iterator[Result]:
        yield work(SonPart(self._job.read(purpose), self._job.total))
