"""What goes with a cart, and with every item."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict

from fim_core.errors import InputError
from fim_core.itemsets.display import (
    CONFIDENCE,
    LIFT,
    Row,
    TableColumn,
    number_column,
    shown_product,
    shown_set,
)
from fim_core.parsing.options import SET, option
from fim_core.parsing.units import some
from fim_core.query.base import IndexedQuery, Names
from fim_core.query.filters import Slice
from fim_core.query.result import Envelope, Layout, Result
from fim_core.recommend.options import CartOptions, RecommendOptions

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.query.recommender_index import RecommenderIndex
    from fim_core.query.row_formats import Rows
    from fim_core.window.view import View

# Within these, a cart takes a few milliseconds at worst.
_BRIEF_ITEMS, _BRIEF_LINES = 100, 30_000_000


class Recommendation(TypedDict):
    item: str
    count: Annotated[float, "The baskets with the item and `because` together."]
    confidence: float
    lift: float
    score: Annotated[float, "The rank within this list."]
    because: Annotated[list[str], "The cart's items that are the rule's left side."]
    label: NotRequired[Annotated[str, "Its display name, where any are known."]]
    because_labels: NotRequired[list[str]]
    level: NotRequired[Annotated[str, "`because` has values of this catalogue column."]]
    fill: NotRequired[Annotated[bool, "It is here as a best seller, with no rule."]]


class CartRecommendation(Recommendation):
    bought: NotRequired[Annotated[int, "How many of the customer's orders have it."]]


class Recommendations(Envelope):
    unknown: Annotated[list[str], "The cart's items that no basket has."]


class Partner(Recommendation):
    for_item: str
    for_label: NotRequired[str]
    rank: int


def _offer(row: Row) -> str:
    causes = []
    if row.get("bought"):
        causes.append(f"in {some(row['bought'], 'order')} of theirs")
    if row.get("fill"):
        causes.append("a best seller")
    elif row.get("level"):
        causes.append(f"with the {row['level']} {shown_set(row, 'because')}")
    elif row["because"] and "for_item" not in row:
        causes.append(f"with {shown_set(row, 'because')}")
    return f"{shown_product(row)}  ({'; '.join(causes)})" if causes else shown_product(row)


def _cart_of_one(row: Row) -> str:
    return shown_product(row, "for_") if row["rank"] == 1 else ""


_TABLE = (
    CONFIDENCE,
    LIFT,
    number_column("Count", "count", ",.0f"),
    TableColumn("Item", _offer, is_text=True),
)
_NOTHING = "Nothing to suggest"


@dataclass(frozen=True)
class _RecommenderQuery(RecommendOptions, IndexedQuery["RecommenderIndex"]):
    @property
    def index_slice(self) -> Slice:
        """`only` limits what is offered, and not the cart."""
        wanted = super().index_slice
        return replace(wanted, only=()) if self.only else wanted

    @staticmethod
    def build_index(dataset: "Dataset", wanted: Slice) -> "RecommenderIndex":
        from fim_core.query.recommender_index import build_recommender

        return build_recommender(dataset, wanted)

    def _result(self, index: "RecommenderIndex", rows: "Rows", **members: Any) -> Result:
        result = Result(self.layout, rows, index.source, slice=index.slice, **members)
        return result.lacking(index.why_partial)


@dataclass(frozen=True)
class RecommendQuery(_RecommenderQuery, CartOptions):
    """Show what to offer with a cart, the best first, each item with its rule."""

    cart: tuple[str, ...] | None = option(
        SET, None, "An item in the cart, by code or by name. Repeat it.", positional=True
    )

    names = Names(
        "recommendations", "list_recommendations", "Recommendations", "recommend", argument="cart"
    )
    layout = Layout(
        "recommendations",
        CartRecommendation,
        _TABLE,
        Recommendations,
        if_empty=_NOTHING,
        is_bare=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cart is None and self.customer is None:
            raise InputError("name what is in the cart with `cart=`, or pass `customer=`")

    @property
    def needs_baskets(self) -> bool:
        is_plain = not (self.fill or self.sort == "likely" or self.customer)
        return self.index_slice.is_sliced or not is_plain

    def from_counter(
        self, dataset: "Dataset", view: "View", *, is_last_resort: bool
    ) -> Result | None:
        if not is_last_resort:  # The view has only the commonest sets.
            return None
        from fim_core.itemsets.cart_rules import recommend

        cart, names = dataset.finder.items(self.cart or ()), view.itemsets.names
        is_offered = dataset.catalog.are_offered(names, self.only, dataset.never_offer)
        exclude = [*dataset.finder.items(self.exclude), *names.filter(~is_offered).to_pylist()]
        rows, unknown, _ = recommend(
            view.itemsets, cart, self.limit, self.min_count, self.min_lift, exclude
        )
        details = {"unknown": unknown}
        return Result(self.layout, rows, "counter", len(rows), complete=False, details=details)

    def look_up(self, index: "RecommenderIndex") -> Result:
        rows, unknown, why = index.recommender.recommend(self.cart or (), self)
        return self._result(index, rows, total=len(rows), reason=why, details={"unknown": unknown})

    def is_brief(self, index: "RecommenderIndex") -> bool:
        is_small = len(self.cart or ()) + self.limit <= _BRIEF_ITEMS
        return is_small and index.recommender.model.lines <= _BRIEF_LINES


@dataclass(frozen=True)
class RecommendAllQuery(_RecommenderQuery):
    """List every item's partners: the rows that a cart of it alone would get."""

    names = Names(
        "recommendations/all", "list_all_partners", "Recommendations", switch=("recommend", "all")
    )
    layout = Layout(
        "recommendations",
        Partner,
        (TableColumn("With", _cart_of_one, is_text=True), *_TABLE),
        if_empty=_NOTHING,
        is_bare=True,
    )
    is_streamed = True

    def look_up(self, index: "RecommenderIndex") -> Result:
        from fim_core.recommend.item_to_item import PartnerRows

        return self._result(index, PartnerRows(index.recommender, self))
