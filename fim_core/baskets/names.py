"""The dictionary of item names that codes point into: cleaning it, and finding items in it."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, as_numpy, in_nfc, string_array, text_offsets
from fim_core.baskets.dictionary import Dictionary
from fim_core.errors import InputError
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.native.arrays import Int32s, writable
from fim_core.parsing.spelling import Item, item_name


def find_codes(names: pa.StringArray, items: Iterable[Item] | Item) -> list[int]:
    """Return the code of each distinct item, or -1 for one that is not among `names`."""
    listed = [items] if isinstance(items, str | int) else items
    wanted = dict.fromkeys(map(item_name, listed))
    if not wanted:
        return []
    # Hashing the few wanted names costs far less than hashing the dictionary.
    places = pc.index_in(names, string_array(wanted))
    codes = np.full(len(wanted), -1)
    codes[as_numpy(places.drop_null())] = as_numpy(pc.indices_nonzero(places.is_valid()))
    return list(codes.tolist())


def codes_among(names: pa.StringArray, others: pa.StringArray) -> Int32s:
    """Return the code of each of `names` among `others`, or -1."""
    return fill_nulls(pc.index_in(names, others), -1)


def labels_of(names: pa.StringArray, labels: Mapping[str, str]) -> dict[str, str]:
    """Return the labels of these names alone."""
    return {name: labels[name] for name in names.to_pylist() if name in labels} if labels else {}


def check_item_type(kind: pa.DataType) -> None:
    types = pa.types
    text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    if not (text or types.is_integer(kind) or types.is_floating(kind) or types.is_null(kind)):
        raise InputError(f"an item must be text or a number, not {kind}")


def clean_names(dictionary: pa.Array, distinct: bool = False) -> tuple[pa.StringArray, Int32s]:
    """Return the distinct names, and each entry's code among them or -1; a last -1 is null's.

    `distinct` promises that the entries differ, so that clean ones need not be hashed again.
    """
    check_item_type(dictionary.type)
    if pa.types.is_floating(dictionary.type):
        dictionary = pa.array(map(item_name, dictionary.to_pylist()), pa.string())
    if dictionary.type != pa.string():
        dictionary = dictionary.cast(pa.string())
    trimmed = pc.utf8_trim_whitespace(dictionary)
    bounds = text_offsets(trimmed)
    lengths = bounds[1:] - bounds[:-1]  # Trimming leaves a null no bytes.
    if (longest := lengths.max(initial=0)) > MAX_ITEM_BYTES:
        raise InputError(f"an item has {longest:,} bytes; the limit is {MAX_ITEM_BYTES:,}")
    named = np.flatnonzero(lengths)
    if len(named) < len(trimmed):
        trimmed = trimmed.take(as_arrow(named))
    trimmed = in_nfc(trimmed)
    new_codes = np.full(len(dictionary) + 1, -1, np.int32)
    if distinct and trimmed.equals(dictionary):
        new_codes[:-1] = np.arange(len(trimmed), dtype=np.int32)
        return trimmed, new_codes
    merged = Dictionary()
    new_codes[named] = merged.encode(trimmed)
    return merged.names(pa.string()), new_codes


def fill_nulls(numbers: pa.Array, missing: int) -> Int32s:
    if numbers.null_count:
        scalar = as_arrow(np.array([missing], np.int32))[0]  # A Python int would import pandas.
        numbers = numbers.cast(pa.int32()).fill_null(scalar)
    return writable(as_numpy(numbers), np.int32)
