"""What would sell in an item's place."""

from dataclasses import MISSING, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, NotRequired, TypedDict

from fim_core.itemsets.display import COUNT, CUSTOMERS, Row, TableColumn, shown_product
from fim_core.parsing.options import ITEM, option, whole_number
from fim_core.query.base import IndexedQuery, Names
from fim_core.query.filters import Slice
from fim_core.query.result import Envelope, Layout, Result

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.query.substitute_index import SubstituteIndex


class Substitute(TypedDict):
    item: str
    score: Annotated[float, "From 0 to 1: a correlation, less if they are bought together."]
    label: NotRequired[Annotated[str, "The display name, if any are known."]]
    customers: NotRequired[Annotated[int, "Those who have bought both. By customers only."]]
    significant: NotRequired[Annotated[bool, "Whether they are more than chance explains."]]
    count: Annotated[int, "The baskets with this item."]


class Substitutes(Envelope):
    method: NotRequired[
        Annotated[
            Literal["customers", "baskets"],
            "Whether they have the same customers, or are bought with the same things.",
        ]
    ]


def _score(row: Row) -> str:
    return f"{'' if row.get('significant', True) else 'weak '}{row['score']:.2f}"


_TABLE = (
    TableColumn("Score", _score),
    CUSTOMERS,
    COUNT,
    TableColumn("Item", shown_product, is_text=True),
)


@dataclass(frozen=True)
class SubstitutesQuery(IndexedQuery["SubstituteIndex"]):
    """Show what would sell in an item's place: what its customers buy on other days.

    Where they are not known, it shows what is bought with the same things.
    """

    item: str = option(ITEM, MISSING, "The item, by code or by name.", positional=True)
    limit: int = option(whole_number(1, 1000), 10, "How many items to give.")

    names = Names("substitutes", "list_substitutes", "Rules", "substitutes", argument="item")
    layout = Layout("substitutes", Substitute, _TABLE, Substitutes)

    @staticmethod
    def build_index(dataset: "Dataset", wanted: Slice) -> "SubstituteIndex":
        from fim_core.query.substitute_index import SubstituteIndex

        return SubstituteIndex.of(dataset, wanted, SubstitutesQuery.layout)

    def look_up(self, index: "SubstituteIndex") -> Result:
        return index.substitutes(self.item, self.limit, self.only)

    @property
    def index_slice(self) -> Slice:
        """`only` limits the substitutes, and not the item."""
        return replace(super().index_slice, only=())
