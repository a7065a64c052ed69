"""The list of all queries, and the choice between the counter's answer and a recount.

Routes and commands are made from `QUERIES`, so this imports neither Numba nor Arrow.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fim_core.errors import TooLargeError
from fim_core.parsing.options import options_of
from fim_core.query.base import Query
from fim_core.query.queries.baskets import BasketsQuery
from fim_core.query.queries.compare import CompareQuery
from fim_core.query.queries.items import ItemsQuery
from fim_core.query.queries.itemset import ItemsetQuery
from fim_core.query.queries.itemsets import ItemsetsQuery
from fim_core.query.queries.recommend import RecommendAllQuery, RecommendQuery
from fim_core.query.queries.rules import RulesQuery
from fim_core.query.queries.segments import SegmentsQuery
from fim_core.query.queries.series import SeriesQuery
from fim_core.query.queries.substitutes import SubstitutesQuery
from fim_core.query.queries.trending import TrendingQuery
from fim_core.query.result import ListResult, Result, joined

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset

QUERIES: list[type[Query]] = []


def _register(query: type[Query]) -> Callable[..., Result]:
    """Add a query to `QUERIES`, and return its Python method."""
    QUERIES.append(query)

    def method(self: QueryEngine, *arguments: Any, **options: Any) -> Result:
        if "item" in options and query.names.argument:  # As it is spelled over HTTP.
            options[query.names.argument] = options.pop("item")
        return self.ask(query.of(*arguments, **options))

    lines = (f"{name}: {option.help}" for name, option in options_of(query).items())
    method.__doc__ = "\n".join([inspect.cleandoc(query.__doc__ or ""), "", *lines])
    return method


class QueryEngine:
    """Answers queries about a dataset. Each method takes the parameters of its HTTP route."""

    itemsets = _register(ItemsetsQuery)
    itemset = _register(ItemsetQuery)
    rules = _register(RulesQuery)
    trending = _register(TrendingQuery)
    compare = _register(CompareQuery)
    recommend = _register(RecommendQuery)
    recommend_all = _register(RecommendAllQuery)
    substitutes = _register(SubstitutesQuery)
    series = _register(SeriesQuery)
    segments = _register(SegmentsQuery)
    items = _register(ItemsQuery)
    baskets = _register(BasketsQuery)

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def ask(self, query: Query) -> Result:
        result = answer(self._dataset, query)
        is_list = result.layout.key is not None and isinstance(result.rows, list)
        return ListResult(result) if is_list else result


def answer(dataset: Dataset, query: Query) -> Result:
    settled = if_settled(dataset, query)
    return recount(dataset, query) if settled is None else settled


def if_settled(dataset: Dataset, query: Query) -> Result | None:
    """Return the counter's answer, if that will do."""
    if dataset.view is None or query.needs_baskets:
        return None
    return query.with_codes(dataset).from_counter(dataset, dataset.view, is_last_resort=False)


def recount(dataset: Dataset, query: Query) -> Result:
    """Answer from the baskets, unless they or the result are too many."""
    try:
        return query.with_codes(dataset).run(dataset)
    except TooLargeError as error:
        return without_baskets(dataset, query, error)


def without_baskets(dataset: Dataset, query: Query, error: Exception) -> Result:
    """Return what the counter has, though that does not settle the query, or raise the error."""
    if dataset.view is None or query.needs_baskets:
        raise error
    result = query.with_codes(dataset).from_counter(dataset, dataset.view, is_last_resort=True)
    assert result is not None
    why = f"this is the counter's answer, which may not be exact, because {error}"
    return replace(result, reason=joined(result.reason, why))
