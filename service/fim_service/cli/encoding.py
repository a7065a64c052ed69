"""Baskets as the messages that `fim publish` sends."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.ragged import list_array
from fim_core.itemsets import export


def to_messages(baskets: Baskets, fields: Sequence[str | pa.StringArray] = ()) -> pa.StringArray:
    """Return a line of JSON for each basket. `fields` are further pieces of it."""
    parts = ['{"fim":1,"items":[', _by_basket(baskets, export.json_values(baskets.names)), "]"]
    parts += fields
    if baskets.times is not None:
        parts += [',"time":', export.json_values(as_arrow(baskets.times))]
    if baskets.ids is not None:
        parts += [',"id":', export.json_values(baskets.ids)]
    for at, (name, segment) in enumerate(baskets.segments.items()):
        key = msgspec.json.encode(name).decode()
        texts = pa.concat_arrays([string_array(["null"]), export.json_values(segment.values)])
        parts += [
            f",{key}:" if at else f',"segments":{{{key}:',
            texts.take(as_arrow(segment.codes + 1)),
        ]
    if baskets.segments:
        parts.append("}")
    if baskets.customers is not None:
        parts += [',"customer":', export.json_values(baskets.customers)]
    for name, numbers in (("values", baskets.values), ("quantities", baskets.quantities)):
        if numbers is not None:
            lists = list_array(baskets.offsets, export.json_values(as_arrow(numbers)))
            parts += [f',"{name}":[', export.join_lists(lists), "]"]
    if baskets.labels:
        names = baskets.names.to_pylist()
        pairs = string_array(
            msgspec.json.encode({name: baskets.labels.get(name)}).decode()[1:-1] for name in names
        )
        unlabelled = [name for name in names if name not in baskets.labels]
        labelled = baskets.select().without(unlabelled)
        parts += [',"labels":{', _by_basket(labelled, pairs), "}"]
    return export.join(*parts, "}\n")


def _by_basket(baskets: Baskets, texts: pa.StringArray) -> pa.StringArray:
    """Join the texts of each basket's items with commas."""
    return export.join_lists(list_array(baskets.offsets, texts.take(as_arrow(baskets.codes))))
