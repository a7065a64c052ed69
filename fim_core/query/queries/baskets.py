"""The latest orders that hold a set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict

import numpy as np

from fim_core.errors import TooSlowError
from fim_core.itemsets.display import ITEMS, Row, TableColumn, text_column
from fim_core.parsing.options import SET, option, whole_number
from fim_core.parsing.times import format_time
from fim_core.query.base import Names, Query
from fim_core.query.result import Layout, Result

if TYPE_CHECKING:
    from fim_core.baskets.baskets import Baskets
    from fim_core.query.dataset import Dataset

_OUT_OF_TIME = "older orders were not searched in time (`query_timeout=`): set `from_=` and `to=`"


class Order(TypedDict):
    id: str | None
    time: str
    items: list[str]
    labels: NotRequired[list[str]]
    values: NotRequired[Annotated[list[float | None], "The money paid for each item."]]
    segments: dict[str, str]


def _paid(row: Row) -> str:
    return f"{sum(filter(None, row['values'])):,.2f}" if row.get("values") else ""


_TABLE = text_column("Time", "time"), text_column("Id", "id"), TableColumn("Value", _paid), ITEMS


@dataclass(frozen=True)
class BasketsQuery(Query):
    """Show the latest orders that hold a set, the last to arrive first.

    The service's read token may not see them.
    """

    items: tuple[str, ...] = option(SET, (), "An item of the set. Repeat it.", positional=True)
    limit: int = option(whole_number(1, 1000), 20, "How many orders to give.")

    names = Names("baskets", "list_orders", "Slices", command="baskets", argument="items")
    layout = Layout("baskets", Order, _TABLE, is_bare=True)
    columns = ("ids", "segments", "values")

    @property
    def is_decayed(self) -> bool:
        return False

    def run(self, dataset: "Dataset") -> Result:
        from fim_core.query.sliced_source import marked

        slicer = dataset.slicer(self)
        # The orders show their own items, so the slice's are only for choosing them.
        source = dataset.slice(replace(self, level=None, across=None, only=()), *self.columns)
        orders: list[dict[str, Any]] = []
        try:
            for chunk in source.backwards():
                sliced = chunk.select()
                if slicer.changes_items:
                    items = slicer.items_of(chunk.names)
                    sliced = sliced.recoded(items.new_codes, items.names)
                [(_, holds, _)] = marked([sliced], self.items)
                if self.only:
                    holds &= sliced.sizes > 0
                rows = np.flatnonzero(holds)[::-1]
                found = dataset.catalog.labelled(chunk.take(rows[: self.limit - len(orders)]))
                orders += _orders(found, has_times=dataset.clock is not None)
                if len(orders) == self.limit:
                    return Result(self.layout, orders, source.origin, len(orders), more=True)
        except TooSlowError:
            return Result(self.layout, orders, source.origin, len(orders)).lacking(_OUT_OF_TIME)
        why = None
        if not orders:
            why = dataset.catalog.why_none_passes(self.only) or "no basket has these items together"
        return replace(self.result(source, orders, why, total=len(orders)), slice=None)


def _orders(baskets: "Baskets", has_times: bool) -> Iterator[dict[str, Any]]:
    ids = [None] * len(baskets) if baskets.ids is None else baskets.ids.to_pylist()
    values = baskets.value_lists()
    segments = {name: segment.to_list() for name, segment in baskets.segments.items()}
    for row, items in enumerate(baskets.to_lists()):
        order: dict[str, Any] = {"id": ids[row], "time": None, "items": items}
        if has_times and baskets.times is not None:
            order["time"] = format_time(baskets.times[row])
        if baskets.labels:
            order["labels"] = [baskets.labels.get(item, item) for item in items]
        if values:
            order["values"] = [None if value is None else round(value, 6) for value in values[row]]
        yield order | {"segments": {name: it[row] for name, it in segments.items() if it[row]}}
