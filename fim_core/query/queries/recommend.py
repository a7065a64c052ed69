"""What goes with a cart, and with every item."""

from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict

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
from fim_core.query.base import IndexedQuery, Names
from fim_core.query.filters import Slice
from fim_core.query.result import Envelope, Layout, Result
from fim_core.recommend.options import RecommendOptions

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.query.recommender_index import RecommenderIndex
    from fim_core.query.row_formats import Rows
    from fim_core.window.view import View

# Within these, a cart takes a few milliseconds at worst.
_BRIEF_ITEMS, _BRIEF_ENTRIES = 100, 4_000_000


class Recommendation(TypedDict):
    item: str
    count: Annotated[float, "Of the item and `because` together."]
    confidence: float
    lift: float
    score: Annotated[float, "The rank within this list."]
    because: Annotated[list[str], "The cart's items that are the rule's left side."]
    label: NotRequired[Annotated[str, "Its display name, where any are known."]]
    because_labels: NotRequired[list[str]]
    level: NotRequired[Annotated[str, "`because` has values of this catalogue column."]]
    fill: NotRequired[Annotated[bool, "It is here as a best seller, with no rule."]]


class Recommendations(Envelope):
    unknown: Annotated[list[str], "The cart's items that no basket has."]


class Partner(Recommendation):
    for_item: str
    for_label: NotRequired[str]
    rank: int


def _offer(row: Row) -> str:
    item = shown_product(row)
    if not row["because"]:
        return f"{item}  (a best seller)"
    if row.get("level"):
        return f"{item}  (with the {row['level']} {shown_set(row, 'because')})"
    return item if "for_item" in row else f"{item}  (with {shown_set(row, 'because')})"


def _cart_of_one(row: Row) -> str:
    return shown_product(row, "for_") if row["rank"] == 1 else ""


_TABLE = (
    CONFIDENCE,
    LIFT,
    number_column("Count", "count", ",.1f"),
    TableColumn("Item", _offer, is_text=True),
)
_NOTHING = "Nothing to suggest"


@dataclass(frozen=True)
class _RecommenderQuery(IndexedQuery["RecommenderIndex"], RecommendOptions):
    @staticmethod
    def build_index(dataset: "Dataset", wanted: Slice) -> "RecommenderIndex":
        from fim_core.query.recommender_index import build_recommender

        return build_recommender(dataset, wanted)

    def _result(self, index: "RecommenderIndex", rows: "Rows", **members: Any) -> Result:
        result = Result(self.layout, rows, index.source, slice=index.slice, **members)
        return result.lacking(index.why_partial)


@dataclass(frozen=True)
class RecommendQuery(_RecommenderQuery):
    """Show what to offer with a cart, the best first, each item with its rule."""

    cart: tuple[str, ...] = option(
        SET.within(minItems=1),
        MISSING,
        "An item in the cart, by code or by name. Repeat it.",
        positional=True,
    )

    names = Names(
        "recommendations", "list_recommendations", "Recommendations", "recommend", argument="cart"
    )
    layout = Layout(
        "recommendations", Recommendation, _TABLE, Recommendations, if_empty=_NOTHING, is_bare=True
    )

    @property
    def needs_baskets(self) -> bool:
        return self.is_sliced or self.fill or self.sort == "likely"

    def from_counter(
        self, dataset: "Dataset", view: "View", *, is_last_resort: bool
    ) -> Result | None:
        if not is_last_resort:  # The view has only the commonest sets.
            return None
        from fim_core.itemsets.cart_rules import recommend

        cart, exclude = dataset.finder.items(self.cart), dataset.finder.items(self.exclude)
        rows, unknown, _ = recommend(
            view.itemsets, cart, self.limit, self.min_count, self.min_lift, exclude
        )
        details = {"unknown": unknown}
        return Result(self.layout, rows, "counter", len(rows), complete=False, details=details)

    def look_up(self, index: "RecommenderIndex") -> Result:
        rows, unknown, why = index.recommender.recommend(self.cart, self)
        return self._result(index, rows, total=len(rows), reason=why, details={"unknown": unknown})

    def is_brief(self, index: "RecommenderIndex") -> bool:
        is_small = len(self.cart) + self.limit <= _BRIEF_ITEMS
        return is_small and index.recommender.model.entries <= _BRIEF_ENTRIES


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
