"""Recommendations from baskets that a program holds."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pyarrow as pa

from fim_core.io.api import BasketsLike, as_baskets
from fim_core.parsing.options import refuse_unknown
from fim_core.parsing.spelling import Item
from fim_core.query.files import open_dataset
from fim_core.query.filters import Slice
from fim_core.query.queries.recommend import RecommendAllQuery, RecommendQuery
from fim_core.query.recommender_index import build_recommender
from fim_core.query.result import Result
from fim_core.recommend.options import CartOptions, RecommendOptions


class Recommender:
    """What to offer with a cart, from one slice of baskets in the order in which they came.

    With `decay` or `half_life`, the order of the suggestions follows what sells now, as in the
    service. The other options are those of a slice. Any number of threads may ask.

    >>> recommender = Recommender([["tea", "jam"]] * 3 + [["milk"]])
    >>> [(row["item"], row["because"], row["count"]) for row in recommender.recommend(["tea"])]
    [('jam', ['tea'], 3.0)]
    >>> recommender.advise(["milk"]).reason
    'no other item has been in a basket with this cart'
    """

    def __init__(
        self,
        baskets: BasketsLike,
        *,
        decay: float | None = None,
        half_life: str | float | timedelta | None = None,
        catalog: Any = None,
        never_offer: str | Iterable[str] = (),
        timezone: str = "UTC",
        **slicing: Any,
    ) -> None:
        dataset = open_dataset(
            as_baskets(baskets),
            decay=decay,
            half_life=half_life,
            catalog=catalog,
            never_offer=never_offer,
            timezone=timezone,
        )
        wanted = Slice.of(**slicing)
        self._index = build_recommender(dataset, replace(wanted, only=()))
        self._defaults = {"only": wanted.only}

    def recommend(self, cart: Iterable[Item] | Item = (), **options: Any) -> list[dict[str, Any]]:
        """Return the rows of `GET /v1/recommendations`, whose parameters are the options."""
        return self.advise(cart, **options).to_rows()

    def advise(self, cart: Iterable[Item] | Item = (), **options: Any) -> Result:
        """Return the same `rows`, with the `unknown` items and the `reason` for an empty list."""
        refuse_unknown(options, CartOptions)
        return RecommendQuery.of(cart, **self._defaults | options).look_up(self._index)

    def recommend_all(self, **options: Any) -> pa.Table:
        """Return every item's partners, as `GET /v1/recommendations/all` does."""
        refuse_unknown(options, RecommendOptions)
        return RecommendAllQuery.of(**self._defaults | options).look_up(self._index).to_arrow()
