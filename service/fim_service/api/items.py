"""Finding an item by a part of its name or display name."""

from typing import Annotated, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.choices import Source
from fim_core.itemsets.itemsets import Itemsets
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.native.arrays import Floats
from fim_core.query.answer import NO_BASKETS
from fim_core.query.query import SetQuery
from fim_service.api import models
from fim_service.api.context import stream_of
from fim_service.api.responses import describe_window, json_response, with_slice
from fim_service.api.selection import Sliced
from fim_service.api.spelling import closeness, folded

router = APIRouter(tags=["Itemsets"])

# So many are made Python's strings at a time, which holds the GIL.
_PART_ITEMS = 4096


class Search(Sliced):
    q: str = Field(
        "",
        max_length=MAX_ITEM_BYTES,
        description="Words of the item or its label. Case and accents do not count.",
    )
    limit: int = Field(10, ge=1, le=1000)


class Item(BaseModel):
    item: str
    label: str | None = Field(None, description="The display name, if one is known.")
    count: float
    count_max: float
    support: float


class Items(BaseModel):
    window: models.Window
    slice: models.Slice | None = None
    source: Source
    total: int
    items: list[Item]
    reason: str | None = None


@router.get("/v1/items", response_model=Items)
async def search_items(request: Request, search: Annotated[Search, Query()]) -> Response:
    """Single items: the exact match, then those with a word that starts so, then the rest."""
    stream = stream_of(request)
    # The counter forgets a rare item long before the recent baskets do.
    singles = SetQuery(min_count=0, max_size=1, limit=2**31, **vars(search.slice()))
    published, found = await stream.answers.ask(singles)
    assert isinstance(found.rows, Itemsets)
    about = {"source": found.source} | ({"reason": found.reason} if found.reason else {})
    answer = await stream.threads.run(_answer, found.rows, search)
    window = {"window": describe_window(stream, published)}
    return json_response(with_slice(window, found.slice) | answer | about)


class _Index(NamedTuple):
    """A view's single items, with the names and any labels folded, to be searched."""

    names: pa.StringArray
    counts: Floats
    count_max: Floats
    texts: list[pa.StringArray]


_indexes: WeakKeyDictionary[Itemsets, _Index] = WeakKeyDictionary()


def _index_of(itemsets: Itemsets) -> _Index:
    if (index := _indexes.get(itemsets)) is None:
        singles, labels = itemsets.filter(max_size=1), itemsets.labels
        names = singles.names.take(as_arrow(singles.codes.take(singles.starts)))
        texts = [names]
        if labels:
            parts = (names[at : at + _PART_ITEMS] for at in range(0, len(names), _PART_ITEMS))
            listed = (name for part in parts for name in part.to_pylist())
            texts.append(string_array(labels.get(name, name) for name in listed))
        index = _Index(names, singles.count, singles.count_max, list(map(folded, texts)))
        _indexes[itemsets] = index
    return index


def _answer(itemsets: Itemsets, search: Search) -> dict[str, Any]:
    index, labels = _index_of(itemsets), itemsets.labels
    scores = np.maximum.reduce([closeness(texts, search.q) for texts in index.texts])
    matches = np.flatnonzero(scores)
    best = matches[np.lexsort((-index.counts[matches], -scores[matches]))[: search.limit]]
    rows = []
    for name, at in zip(index.names.take(as_arrow(best)).to_pylist(), best, strict=True):
        count, count_max = float(index.counts[at]), float(index.count_max[at])
        numbers = {
            "count": count,
            "count_max": count_max,
            "support": count / (itemsets.weight or 1),
        }
        rows.append({"item": name} | ({"label": labels[name]} if name in labels else {}) | numbers)
    answer = {"total": len(matches), "items": rows}
    if not rows:
        answer["reason"] = "no item matches" if itemsets.weight else NO_BASKETS
    return answer
