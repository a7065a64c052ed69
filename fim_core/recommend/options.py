"""The options of a recommendation."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import get_args

from fim_core.choices import Order
from fim_core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Wishes:
    limit: int = 10
    min_count: float = 3
    min_lift: float = 1
    exclude: tuple[str, ...] = ()
    sort: Order = "distinctive"
    fill: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.limit, int | Integral) or self.limit < 0:
            raise InputError(f"limit must be a whole number from 0 up, not {self.limit!r}")
        for name, least in (("min_count", self.min_count), ("min_lift", self.min_lift)):
            if not (isinstance(least, float | int | Real) and 0 <= least < math.inf):
                raise InputError(f"{name} must be a number from 0 up, not {least!r}")
        if self.sort not in get_args(Order):
            raise InputError(f"sort must be {' or '.join(get_args(Order))}, not {self.sort!r}")
