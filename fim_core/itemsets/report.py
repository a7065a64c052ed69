"""How a result was mined."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MiningPass:
    """One reading of the baskets."""

    purpose: str
    candidates: int
    """The sets that were given a counter. Eclat keeps none but those of its results."""
    frequent: int
    """Those of them that reached the threshold."""


@dataclass(frozen=True)
class MiningReport:
    """What `mine` did."""

    algorithm: str
    """The one that gave the result. A note says why, if another was asked for."""
    min_count: int
    baskets: int
    passes: tuple[MiningPass, ...]
    notes: tuple[str, ...] = ()
    exact: bool = True
    """False if frequent sets may be missing. The counts of those listed are always exact."""
    min_counts: tuple[int, ...] = ()
    """With `sets_per_size`, the threshold that was used for each size from 1."""

    @property
    def candidates(self) -> int:
        """The sets that were given a counter, over all passes."""
        return sum(step.candidates for step in self.passes)
