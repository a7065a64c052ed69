"""The count of one set."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Annotated, Any, NotRequired

from fim_core.errors import InputError, TooLargeError
from fim_core.itemsets.display import ITEMSET_COLUMNS
from fim_core.parsing.options import SET, option
from fim_core.query.base import CUSTOMER_COLUMNS, CounterQuery, Names
from fim_core.query.queries.itemsets import Itemset
from fim_core.query.result import NO_BASKETS, Envelope, Layout, Result

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.query.sliced_source import SlicedSource
    from fim_core.window.view import View


class ItemsetRow(Itemset):
    customers: NotRequired[Annotated[int, "How many different ones its baskets have."]]


class OneItemset(Envelope):
    listed: Annotated[bool, "Whether a list of itemsets from the same source can show it."]


@dataclass(frozen=True)
class ItemsetQuery(CounterQuery):
    """Show one set's count, and if the set is not listed, why."""

    items: tuple[str, ...] = option(
        SET.within(minItems=1), MISSING, "An item of the set. Repeat it.", positional=True
    )

    names = Names("itemset", "get_itemset", "Itemsets", command="itemset", argument="items")
    layout = Layout(None, ItemsetRow, ITEMSET_COLUMNS, OneItemset)
    columns = ("values", *CUSTOMER_COLUMNS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.items:
            raise InputError("`items=` needs at least one item")

    def from_counter(
        self, dataset: "Dataset", view: "View", *, is_last_resort: bool
    ) -> Result | None:
        from fim_core.query.from_counter import CLOSE_ENOUGH

        sets, (count, most) = view.itemsets, view.bounds(self.items)
        if self.exact is None and not is_last_resort and count < CLOSE_ENOUGH * most:
            return None
        why = None
        if not dataset.baskets:
            why = NO_BASKETS
        elif sets.find(self.items) is None:
            unknown = filter(None, map(dataset.why_not_in_view, self.items))
            why = next(unknown, self._why_too_long(dataset)) or (
                f"the counter does not list it, and knows only that it counts up to {most:.3g}"
            )
        row = self._row(count, most, sets.weight, sets.labels)
        if self.exact is None and not is_last_resort and dataset.may_have_customers:
            with suppress(TooLargeError):
                row |= self._customers(dataset.slice(self, *CUSTOMER_COLUMNS))
        return Result(self.layout, [row], "counter", 1, reason=why, details={"listed": not why})

    def run(self, dataset: "Dataset") -> Result:
        from fim_core.itemsets.counting import sum_sets
        from fim_core.itemsets.itemsets import listed

        source = dataset.slice(self, *self.columns)
        (count,), (value,) = sum_sets(listed([self.items]), source.narrowed(self.items))
        count = min(count.item(), source.weight)
        row = self._row(count, count + source.unread_weight, source.weight, source.labels)
        if source.stats.has_values:
            row["value"] = float(value)
        row |= self._customers(source)
        why = self._why_too_long(dataset) if count else source.why_not_together(self.items)
        return self.result(source, [row], why, total=1, details={"listed": not why})

    def _customers(self, source: "SlicedSource") -> dict[str, int]:
        from fim_core.itemsets.customers import crowds_of
        from fim_core.itemsets.itemsets import listed

        if not source.stats.has_customers:
            return {}
        crowds = crowds_of(listed([[]]), source.narrowed(self.items))
        return {"customers": crowds.customers.item()}

    def _row(
        self, count: float, most: float, weight: float, labels: Mapping[str, str]
    ) -> dict[str, Any]:
        row: dict[str, Any] = {"items": list(self.items)}
        if labels:
            row["labels"] = [labels.get(item, item) for item in self.items]
        return row | {"count": count, "count_max": most, "support": count / (weight or 1)}

    def _why_too_long(self, dataset: "Dataset") -> str | None:
        if (cap := self.size_cap(dataset)) and len(self.items) > cap:
            return f"it has more than max_size ({cap}) items"
        return None
