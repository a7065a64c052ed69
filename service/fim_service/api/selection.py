"""The query parameters that choose itemsets, and the page that they give."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from fim_core.choices import Kind
from fim_core.data.baskets import find_codes, item_name
from fim_core.limits import MAX_BASKET_ITEMS, MAX_PAGE_ROWS
from fim_core.results.itemsets import Itemsets
from fim_core.units import parse_share
from fim_service.api.problems import bad_parameter
from fim_service.api.responses import csv_response, json_response
from fim_service.api.rows import csv_rows, json_rows

NO_BASKETS = "no baskets yet"

Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(lambda text: float(parse_share(text)))]
Count = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Size = Annotated[int, Field(ge=1, le=MAX_BASKET_ITEMS)]


class Parameters(BaseModel):
    # A misspelt filter would otherwise give a wrong answer that looks right.
    model_config = ConfigDict(extra="forbid")


class SetTable(NamedTuple):
    """What a query is answered from."""

    itemsets: Itemsets
    unlisted_max: Callable[[int], float]
    """Bounds the count of any other set of a given size."""
    about: dict[str, Any]
    """The members of the answer that say where it comes from."""


class Sets(Parameters):
    min_support: Share | None = Field(None, description="A share, such as 0.01 or 1%.")
    min_count: Count | None = None
    min_size: Size = 1
    max_size: Size | None = None
    contains: list[str] = Field([], description="Items that each set must hold.")
    exclude: list[str] = Field([], description="Items that no set may hold.")
    kind: Kind = "all"
    include_uncertain: bool = Field(
        False, description="Also list the sets whose bounds straddle the threshold."
    )

    def check_sizes(self) -> None:
        if self.max_size is not None and self.max_size < self.min_size:
            raise bad_parameter("max_size", f"is below min_size ({self.min_size})")

    def select(self, itemsets: Itemsets, **changes: Any) -> Itemsets:
        self.check_sizes()
        filters = self.model_dump(include=set(Sets.model_fields))
        if itemsets.kind != "all":  # The miner has judged that already, and exactly.
            filters["kind"] = "all"
        return itemsets.filter(**filters | changes)

    @property
    def has_threshold(self) -> bool:
        return self.min_support is not None or self.min_count is not None


class Selection(Sets):
    limit: int = Field(100, ge=0, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=2**31)
    format: Literal["json", "csv"] = "json"


def answer_itemsets(table: SetTable, selection: Selection) -> Response:
    itemsets, unlisted_max, about = table
    matches = selection.select(itemsets)
    page = matches.page(selection.offset, selection.limit)
    if selection.format == "csv":
        return csv_response(csv_rows(page), "itemsets")
    threshold = itemsets.threshold(selection.min_support, selection.min_count)
    uncertain = 0
    if selection.has_threshold:
        straddling = itemsets.take((itemsets.count < threshold) & (itemsets.count_max >= threshold))
        uncertain = len(selection.select(straddling, include_uncertain=True, kind="all"))
    elif 0 < len(page) == selection.limit:
        threshold = float(page.count.min())
    largest = min(
        size for size in (selection.max_size, itemsets.max_size, MAX_BASKET_ITEMS) if size
    )
    # The bound is not monotonic: counts fall with the size, but what a set can miss grows.
    unlisted = max(map(unlisted_max, range(selection.min_size, largest + 1)), default=0)
    answer = about | {
        "total": len(matches),
        "uncertain": uncertain,
        "complete": bool(unlisted == 0 or unlisted < threshold),
        "itemsets": json_rows(page),
    }
    if not len(page):
        answer["reason"] = why_empty(itemsets, selection, len(matches))
    return json_response(answer)


def why_empty(itemsets: Itemsets, selection: Selection, total: int) -> str:
    if not itemsets.weight:
        return NO_BASKETS
    if total:
        return f"limit and offset leave none of the {total:,} matches"
    if unknown := why_unknown(itemsets, selection.contains):
        return unknown
    if itemsets.max_size and selection.min_size > itemsets.max_size:
        return f"only sets of up to {itemsets.max_size} items are counted"
    if not len(itemsets):
        return "no set reaches the threshold"
    return "nothing passes these filters"


def why_unknown(itemsets: Itemsets, items: list[str]) -> str | None:
    """Name the first of `items` that the table does not have, if there is one."""
    names = list(dict.fromkeys(map(item_name, items)))
    for item, code in zip(names, find_codes(itemsets.names, names), strict=True):
        if code == -1:
            return f"unknown item {item!r}: it was never seen, or is too rare or too long ago"
    return None
