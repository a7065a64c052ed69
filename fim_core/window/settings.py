"""The counter's settings, checked, and the numbers that follow from them."""

import math
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np

from fim_core.errors import InputError
from fim_core.parsing.units import Share, parse_duration, parse_share, parse_size
from fim_core.window.kernels.layout import LARGEST_SIZE, SETTINGS, Records

# A full table takes half of this. The rest is for the table that it grew from, and for views.
_BUDGET_BYTES_PER_SET = 96
_LEAST_MEMORY = 1 << 20
_MOST_SETS = 1 << 29
# Below this, a basket's weight would vanish in the rounding of the sum.
_LEAST_DECAY = 1e-12
DECAY = 1e-4
MAX_WORK, _HIGHEST_MAX_WORK = 300, 1_000_000


class CounterSettings(msgspec.Struct, frozen=True):
    """Everything besides the stream that the counter's result depends on."""

    decay: float | None
    half_life_ms: int | None
    max_size: int
    min_tracked_support: float
    memory: int
    trend_ratio: float
    max_work: int | None = MAX_WORK

    @classmethod
    def parse(
        cls,
        decay: float | None,
        half_life: str | float | timedelta | None,
        max_size: int,
        min_tracked_support: Share,
        memory: str | int,
        trend_ratio: float,
        max_work: int | None,
    ) -> "CounterSettings":
        """Read settings as users give them."""
        for name, value in (("decay", decay or 0), ("trend_ratio", trend_ratio)):
            if not isinstance(value, Real):
                raise InputError(f"{name} must be a number, not {value!r}")
        for name, whole in (("max_size", max_size), ("max_work", max_work or 0)):
            if not isinstance(whole, Integral):
                raise InputError(f"{name} must be a whole number, not {whole!r}")
        half_life_ms = None
        if half_life is not None:
            half_life_ms = round(parse_duration(half_life, "half_life") / timedelta(milliseconds=1))
        elif decay is None:
            decay = DECAY
        return cls(
            None if decay is None else float(decay),
            half_life_ms,
            int(max_size),
            float(parse_share(min_tracked_support, "min_tracked_support")),
            parse_size(memory, "memory"),
            float(trend_ratio),
            None if max_work is None else int(max_work),
        )

    def __post_init__(self) -> None:
        if (self.decay is None) == (self.half_life_ms is None):
            raise InputError("set either decay or half_life, not both")
        if self.decay is not None and not _LEAST_DECAY <= self.decay < 1:
            raise InputError(f"decay must be at least {_LEAST_DECAY} and below 1, not {self.decay}")
        if self.half_life_ms is not None and self.half_life_ms < 1:
            raise InputError("half_life must be at least a millisecond")
        if not 1 <= self.max_size <= LARGEST_SIZE:
            raise InputError(f"max_size must be from 1 to {LARGEST_SIZE}, not {self.max_size}")
        if not 0 <= self.min_tracked_support < 1:
            raise InputError("min_tracked_support must be below 1")
        if self.memory < _LEAST_MEMORY:
            raise InputError(f"memory must be at least 1MiB, not {self.memory:,} bytes")
        if not 1 < self.trend_ratio <= 100:
            raise InputError(f"trend_ratio must be above 1 and at most 100, not {self.trend_ratio}")
        if self.max_work is not None and not 1 <= self.max_work <= _HIGHEST_MAX_WORK:
            limits = f"from 1 to {_HIGHEST_MAX_WORK:,}, or None for no limit"
            raise InputError(f"max_work must be {limits}, not {self.max_work}")

    @property
    def half_life(self) -> float:
        """In milliseconds, or in baskets."""
        return self.half_life_ms or math.log(2) / -math.log1p(-(self.decay or 0))

    @property
    def load_limit(self) -> int:
        """The sets that the budget holds. An item takes the room of several."""
        return min(self.memory // _BUDGET_BYTES_PER_SET, _MOST_SETS)

    @property
    def max_load(self) -> int:
        """How far one basket may carry the load past its limit before it is cut."""
        return self.load_limit * 6 // 5

    def gate(self, state: Any) -> float:
        """Return the gate of all sizes, in the state's units: this setting's, or the budget's."""
        return float(max(self.min_tracked_support * state["weight"], state["raised_gate"]))

    def to_record(self) -> Records:
        """Return the form that kernels read."""
        # Rescaling at this age, in half-lives, keeps the square of the short unit finite.
        oldest_age = min(16, 400 // self.trend_ratio)
        whole = self.decay is None, self.max_size, self.max_load
        real = self.half_life, self.trend_ratio, self.min_tracked_support, oldest_age
        return np.array([whole + real], SETTINGS)
