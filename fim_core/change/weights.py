"""The sums of weights that tell how far two overlapping windows can differ by chance."""

from typing import NamedTuple


class Weights(NamedTuple):
    """Sums over all baskets of their two weights, and of the products of those."""

    short: float
    main: float
    short_squared: float
    short_by_main: float
    main_squared: float

    @property
    def overlap(self) -> float:
        """φ: the variance of the difference of the two shares, over that of a plain sample."""
        if not (self.short**2 and self.main**2):  # The square of a tiny weight is 0 too.
            return 0.0
        short, main = self.short, self.main
        crossed = self.short_by_main / (short * main)
        return short * (self.short_squared / short**2 - 2 * crossed + self.main_squared / main**2)
