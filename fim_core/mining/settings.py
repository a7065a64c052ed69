"""What a miner is asked for, and what it may use."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from fim_core.choices import Kind
from fim_core.io.formats.files import CHUNK_BYTES

Progress: TypeAlias = Callable[[str, int, int | None], object]
"""Given the stage, the work done in it, and all its work if that is known."""

_BYTES_A_CANDIDATE = 8


@dataclass(frozen=True)
class MiningSettings:
    min_support: Fraction = Fraction(0)
    min_count: int = 1
    top: int | None = None
    min_size: int = 1
    max_size: int | None = None
    kind: Kind = "all"
    threads: int | None = None
    memory: int = 1 << 30
    """A quarter each for the baskets and the counters. The result takes what they leave."""
    seed: int = 0
    dask: str | None = None
    sets_per_size: int | None = None
    """Thresholds rise until no size has more sets than this."""
    with_sample: bool = False
    """Whether the first pass on a cluster is to bring back a sample."""

    @property
    def most_sets(self) -> float:
        """The most sets that are worth finding at one threshold, to be cut down afterwards."""
        if not (self.sets_per_size and self.max_size):
            return math.inf
        return 2 * self.sets_per_size * self.max_size

    def threshold(self, baskets: int) -> int:
        return max(1, self.min_count, math.ceil(self.min_support * baskets))

    def allows(self, size: int) -> bool:
        return self.max_size is None or size <= self.max_size

    @property
    def chunk_bytes(self) -> int:
        return min(CHUNK_BYTES, max(1 << 16, self.memory // 64))

    @property
    def eclat_options(self) -> dict[str, Any]:
        sets = {"min_size": self.min_size, "max_size": self.max_size, "kind": self.kind}
        return sets | {"threads": self.threads, "memory": self.memory}

    @property
    def inner_options(self) -> dict[str, Any]:
        """For Eclat on a chunk or a sample. The first pass has counted the single items."""
        sets = {"min_size": 2, "kind": "all", "most_sets": self.most_sets}
        return self.eclat_options | sets | {"memory": self.memory // 2}

    @property
    def counter_bytes(self) -> int:
        return self.memory // 4

    @property
    def most_candidates(self) -> int:
        """How many sets above pairs can be counted in one pass."""
        return self.counter_bytes // _BYTES_A_CANDIDATE
