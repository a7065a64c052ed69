"""Finding an item by a part of its name or display name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

from fim_core.itemsets.display import AT_MOST, COUNT, SUPPORT, TableColumn, shown_product
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.parsing.options import TEXT, option, whole_number
from fim_core.query.base import IndexedQuery, Names
from fim_core.query.filters import Slice
from fim_core.query.result import NO_BASKETS, Layout, Result

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.query.item_search import ItemIndex
    from fim_core.window.view import View


class Item(TypedDict):
    item: str
    label: NotRequired[Annotated[str, "The display name, if one is known."]]
    count: float
    count_max: float
    support: float


_NAME = TableColumn("Item", shown_product, is_text=True)


@dataclass(frozen=True)
class ItemsQuery(IndexedQuery["ItemIndex"]):
    """Find items by name: the exact match, then those with a word that starts so, then the rest."""

    q: str = option(
        TEXT.within(maxLength=MAX_ITEM_BYTES),
        "",
        "Words of the item or its label. Case and accents do not count.",
        positional=True,
    )
    limit: int = option(whole_number(1, 1000), 10, "How many items to give.")

    names = Names("items", "search_items", "Itemsets", command="items", argument="q")
    layout = Layout("items", Item, (SUPPORT, COUNT, AT_MOST, _NAME))

    @property
    def needs_baskets(self) -> bool:
        return self.is_sliced

    def from_counter(
        self, dataset: "Dataset", view: "View", *, is_last_resort: bool
    ) -> Result | None:
        from fim_core.query.item_search import ItemIndex

        if not is_last_resort:  # The counter forgets a rare item long before the baskets do.
            return None
        why = None if dataset.baskets else NO_BASKETS
        about = Result(self.layout, [], "counter", complete=False, reason=why)
        return self.look_up(ItemIndex.of(view.itemsets.filter(max_size=1), about))

    @staticmethod
    def build_index(dataset: "Dataset", wanted: Slice) -> "ItemIndex":
        from fim_core.query.by_recount import mine_source, with_bounds
        from fim_core.query.item_search import ItemIndex

        source = dataset.slice(wanted)
        singles = with_bounds(mine_source(source, 0, None, max_size=1), source)
        return ItemIndex.of(singles, source.described(Result(ItemsQuery.layout, [], source.origin)))

    def look_up(self, index: "ItemIndex") -> Result:
        return index.search(self.q, self.limit)
