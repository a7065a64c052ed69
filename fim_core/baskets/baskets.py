"""A batch of baskets, as columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from fim_core.baskets import line_values, ragged, stored_baskets
from fim_core.baskets.arrow import as_arrow, is_nfc, string_array
from fim_core.baskets.columns import COLUMNS, Column
from fim_core.baskets.dictionary import Dictionary
from fim_core.baskets.moments import epoch_milliseconds
from fim_core.baskets.names import check_item_type, clean_names, fill_nulls, find_codes
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.migrations.names import migrate_baskets
from fim_core.native.arrays import Floats, Int32s, Int64s, writable
from fim_core.parsing.options import customer_id
from fim_core.parsing.spelling import Item, item_name, normal_keys
from fim_core.parsing.times import parse_zone

Times: TypeAlias = ArrayLike | Sequence[date | str | float]

_TEXT_LISTS = pa.list_(pa.string())


@dataclass(frozen=True, eq=False, repr=False)
class Baskets:
    """Basket `i` holds the items `names[code]` for each code in `codes[offsets[i]:offsets[i + 1]]`.

    Codes are distinct within a basket. Names are distinct, trimmed, in NFC and not empty, and some
    may be unused. Neither is in any order. The constructor trusts all this; `from_lists` and
    `from_arrow` make it so.

    >>> Baskets.from_lists([["tea", " jam", "tea"], [7, "7", None]]).to_lists()
    [['jam', 'tea'], ['7']]
    """

    offsets: Int64s
    codes: Int32s
    names: pa.StringArray
    times: Int64s | None = None
    """Epoch milliseconds."""
    ids: pa.StringArray | None = None
    """Null for a basket without one."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Display names, by item."""
    segments: Mapping[str, Segment] = field(default_factory=dict)
    """Attributes of whole baskets, such as the country, by name."""
    values: Floats | None = None
    """Beside each of `codes`, the money paid for that item in that basket, or NaN if unknown."""
    weights: Floats | None = None
    """What each basket counts for in a query's slice, if that is not 1."""
    customers: pa.StringArray | None = None
    """Each basket's customer, or null: the shop's own id, or in a stream its keyed hash."""
    quantities: Floats | None = None
    """Beside each of `codes`, how many were bought, or NaN if unknown."""
    source_lines: pa.StringArray | None = None
    """For a stream's basket that change events made: its rows, so that a later event finds one."""
    customer_keys: Int64s | None = None
    """In place of `customers`, in less memory: a hash of each, or 0."""

    @classmethod
    def from_lists(
        cls,
        lists: Iterable[Iterable[Item | None]],
        times: Times | None = None,
        ids: Sequence[str | None] | pa.Array | None = None,
        labels: Mapping[str, str] | None = None,
        segments: Mapping[str, Iterable[Item | None] | Segment] | None = None,
        values: Iterable[Sequence[float | None] | None] | None = None,
        timezone: str = "UTC",
        customers: Iterable[Item | None] | None = None,
    ) -> Baskets:
        """Make baskets from collections of items, which are text or numbers.

        `times` are datetimes, ISO text or epoch numbers, in `timezone` unless they have an offset.
        A segment has a value for each basket, and so has `customers`. `values` has a list for each,
        beside its items.

        >>> baskets = Baskets.from_lists([["tea", "jam", "tea"]], values=[[2, 3, 2]])
        >>> baskets.to_lists(), baskets.value_lists()
        ([['jam', 'tea']], [[3.0, 4.0]])
        """
        rows: list[Any] = lists if isinstance(lists, list) else list(lists)
        if not set(map(type, rows)) <= {list, tuple, set, frozenset}:
            rows = [_listed(row) for row in rows]
        try:
            try:
                array = pa.array(rows, _TEXT_LISTS)
            except pa.ArrowTypeError:
                array = pa.array([list(map(item_name, row)) for row in rows], _TEXT_LISTS)
        except (UnicodeError, pa.ArrowInvalid) as error:
            raise InputError("an item is not valid Unicode text") from error
        by_name = {name: _segment(name, each) for name, each in (segments or {}).items()}
        baskets = cls.from_arrow(array, times, ids, labels, by_name, _value_lists(values), timezone)
        if customers is not None:
            baskets = replace(baskets, customers=pa.array(map(customer_id, customers), pa.string()))
            baskets._check()
        return baskets

    @classmethod
    def from_arrow(
        cls,
        lists: pa.Array | pa.ChunkedArray,
        times: Times | None = None,
        ids: Sequence[str | None] | pa.Array | None = None,
        labels: Mapping[str, str] | None = None,
        segments: Mapping[str, Segment] | None = None,
        values: pa.Array | pa.ChunkedArray | None = None,
        timezone: str = "UTC",
    ) -> Baskets:
        """Make baskets from lists of text or numbers, which may be dictionary-encoded.

        Items are trimmed, and null, empty and repeated ones dropped. A null list is empty.
        """
        if isinstance(lists, pa.ChunkedArray):
            lists = lists.combine_chunks()
        if not isinstance(lists, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            raise InputError(f"baskets must be lists of items, not {lists.type}")
        items = lists.flatten()
        if not isinstance(items, pa.DictionaryArray):
            check_item_type(items.type)
            items = items.dictionary_encode()
        sizes = fill_nulls(pc.list_value_length(lists), 0)
        baskets = cls.from_codes(
            ragged.offsets_of(sizes),
            fill_nulls(items.indices, len(items.dictionary)),
            items.dictionary,
            values=None if values is None else line_values.flattened(values, sizes),
        )
        if ids is not None and not isinstance(ids, pa.StringArray):
            ids = pa.array(ids, pa.string())
        stamps = None if times is None else epoch_milliseconds(times, parse_zone(timezone))
        baskets = replace(
            baskets,
            times=stamps,
            ids=ids,
            labels=normal_keys(labels or {}),
            segments=segments or {},
        )
        baskets._check()
        return baskets

    @classmethod
    def from_codes(
        cls,
        offsets: Int64s,
        codes: Int32s,
        dictionary: pa.Array,
        distinct: bool = False,
        values: Floats | None = None,
    ) -> Baskets:
        """Make baskets from indices into a dictionary of raw names. See `clean_names`."""
        names, new_codes = clean_names(dictionary, distinct)
        baskets = cls(offsets, codes, dictionary, values=values).recoded(new_codes, names)
        baskets._check()
        return baskets

    @classmethod
    def empty(cls, count: int, **columns: Any) -> Baskets:
        """Make baskets without items."""
        return cls(
            np.zeros(count + 1, np.int64), np.empty(0, np.int32), string_array([]), **columns
        )

    def _columns(self) -> list[tuple[Column, Any]]:
        """Return each optional column that is there, with its cells."""
        columns = ((column, getattr(self, column.name)) for column in COLUMNS)
        return [(column, cells) for column, cells in columns if cells is not None]

    def _check(self) -> None:
        for column, cells in self._columns():
            for name, length in column.lengths(cells).items():
                if column.is_per_line and length != len(self.codes):
                    raise InputError(f"a basket must have as many {name} as items")
                if not column.is_per_line and length != len(self):
                    raise InputError(f"there are {len(self):,} baskets but {length:,} {name}")
        if len(self.codes) > MAX_BASKET_ITEMS and (size := self.sizes.max()) > MAX_BASKET_ITEMS:
            raise InputError(f"a basket has {size:,} items; the limit is {MAX_BASKET_ITEMS:,}")

    @classmethod
    def concat(cls, parts: Sequence[Baskets]) -> Baskets:
        """Join batches in order. Either all that hold baskets have times, or none does."""
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) <= 1:
            return parts[0] if parts else cls.from_lists([])
        names, codes = _merge_dictionaries(parts)
        baskets, lines = [len(part) for part in parts], [len(part.codes) for part in parts]
        joined = {}
        for column in COLUMNS:
            cells = [getattr(part, column.name) for part in parts]
            if any(each is not None for each in cells):
                joined[column.name] = column.concat(cells, lines if column.is_per_line else baskets)
        return cls(_joined_offsets(parts), codes, names, labels=_merge_labels(parts), **joined)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<Baskets: {len(self):,} baskets, {len(self.codes):,} items in all>"

    @property
    def sizes(self) -> Int64s:
        """The number of items in each basket."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def nbytes(self) -> int:
        """The memory of the columns, without the names."""
        optional = sum(column.nbytes(cells) for column, cells in self._columns())
        return self.offsets.nbytes + self.codes.nbytes + optional

    @property
    def weight(self) -> float:
        """The sum of the weights, which is the number of baskets if they have none."""
        if self.weights is None:
            return len(self)
        # Rounded once, like the miner's counts, so that an item in every basket has a support of 1.
        return float(self.weights.sum(dtype=np.longdouble))

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def select(self, *columns: str) -> Baskets:
        """Return the same baskets with only these optional columns, or "labels"."""
        kept = {name: getattr(self, name) for name in columns}
        return Baskets(self.offsets, self.codes, self.names, **kept)

    def __getitem__(self, rows: slice) -> Baskets:
        if not isinstance(rows, slice):
            raise TypeError("Baskets takes a slice; to_lists() gives single baskets")
        start, stop, step = rows.indices(len(self))
        if step != 1:
            return self.take(np.arange(start, stop, step))
        offsets = self.offsets[start : max(start, stop) + 1]
        lines = slice(offsets[0], offsets[-1])
        sliced = {
            column.name: column.slice(cells, lines if column.is_per_line else rows)
            for column, cells in self._columns()
        }
        codes = self.codes[lines]
        return Baskets(offsets - offsets[0], codes, self.names, labels=self.labels, **sliced)

    def take(self, rows: ArrayLike) -> Baskets:
        """Return the baskets at these positions, in this order, or where this mask is true."""
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows.astype(np.int64)
        starts = self.offsets[:-1][rows]
        sizes = self.offsets[1:][rows] - starts
        taken: dict[str, Any] = {}
        for column, cells in self._columns():
            if column.is_per_line:
                taken[column.name] = line_values.gather(starts, sizes, cells)
            else:
                taken[column.name] = column.take(cells, rows)
        offsets, codes = ragged.gather(starts, sizes, self.codes)
        return Baskets(offsets, codes, self.names, labels=self.labels, **taken)

    def without(self, items: Collection[Item]) -> Baskets:
        """Return the same baskets with these items left out. A basket left empty stays."""
        unwanted = [code for code in find_codes(self.names, items) if code >= 0]
        if not unwanted:
            return self
        new_codes = np.arange(len(self.names), dtype=np.int32)
        new_codes[unwanted] = -1
        return self.recoded(new_codes, self.names)

    def recoded(self, new_codes: Int32s, names: pa.StringArray) -> Baskets:
        """Replace each item by `names[new_codes[code]]`, or leave it out where that code is -1.

        Items of a basket that become the same are merged, and their numbers added up. Labels stay.
        """
        if len(new_codes) < len(names):  # The kernel has a place for each of `new_codes`.
            new_codes = np.pad(new_codes, (0, len(names) - len(new_codes)))
        offsets, codes = ragged.recode_distinct(self.offsets, self.codes, new_codes)
        return self._with_lines(offsets, codes, names, new_codes)

    def _with_lines(
        self, offsets: Int64s, codes: Int32s, names: pa.StringArray, new_codes: Int32s
    ) -> Baskets:
        """Take lines that were mapped through `new_codes`, and carry their columns along."""
        before, after = (self.offsets, self.codes), (offsets, codes)
        carried: dict[str, Any] = {
            column.name: line_values.carried(cells, before, new_codes, after)
            for column, cells in self._columns()
            if column.is_per_line
        }
        return replace(self, offsets=offsets, codes=codes, names=names, **carried)

    def sorted_by_name(self) -> Baskets:
        """Return the same baskets over their own names in order, each with its items in order."""
        codes, names = ragged.drop_unused(self.codes, self.names)
        ranks, order = ragged.name_ranks(names)
        offsets = writable(self.offsets, np.int64)
        ragged.sort_runs(offsets, in_order := ragged.recode(codes, ranks))
        compact = replace(self, codes=codes, names=names)
        return compact._with_lines(offsets, in_order, names.take(order), ranks)

    def to_arrow(self) -> pa.ListArray:
        """Return a list of sorted item names for each basket."""
        codes, names = ragged.sort_by_name(self.offsets, self.codes, self.names)
        return ragged.list_array(self.offsets, names.take(as_arrow(codes)))

    def to_lists(self) -> list[list[str]]:
        """Return a list of sorted item names for each basket."""
        return list(self.to_arrow().to_pylist())

    def value_lists(self) -> list[list[float | None]] | None:
        """Return the value of each item in `to_lists`, if the baskets have values."""
        if (values := self.sorted_by_name().values) is None:
            return None
        return list(line_values.as_lists(self.offsets, values).to_pylist())

    def to_bytes(self) -> bytes:
        """Return a compact, versioned form, without the names and labels of unused items."""
        return stored_baskets.encode(
            self.sizes, self.codes, self.names, self.labels, self._columns()
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Baskets:
        """Undo `to_bytes`."""
        try:
            baskets = cls(**stored_baskets.decode(data))
            baskets._check()
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"cannot load the stored baskets: {error}") from error
        return baskets if is_nfc(baskets.names) else migrate_baskets(baskets)


def _joined_offsets(parts: Sequence[Baskets]) -> Int64s:
    offsets, at = np.zeros(sum(map(len, parts)) + 1, np.int64), 0
    for part in parts:
        np.add(part.offsets, offsets[at] - part.offsets[0], out=offsets[at : at + len(part) + 1])
        at += len(part)
    return offsets


def _merge_labels(parts: Sequence[Baskets]) -> Mapping[str, str]:
    if all(part.labels is parts[0].labels for part in parts):
        return parts[0].labels
    return dict(chain.from_iterable(part.labels.items() for part in parts))


def _merge_dictionaries(parts: Sequence[Baskets]) -> tuple[pa.StringArray, Int32s]:
    """Return the names of all parts, and their codes among them, end to end."""
    if all(part.names is parts[0].names for part in parts):
        return parts[0].names, np.concatenate([part.codes for part in parts])
    merged = Dictionary()
    codes = unwritten = np.empty(sum(len(part.codes) for part in parts), np.int32)
    for part in parts:
        ragged.recode(part.codes, merged.encode(part.names), unwritten)
        unwritten = unwritten[len(part.codes) :]
    return merged.names(pa.string()), codes


def _listed(basket: object) -> list[Any]:
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise InputError(f"a basket must be a list of items, not {type(basket).__name__}")
    return list(basket)


def _segment(name: str, values: Iterable[Item | None] | Segment) -> Segment:
    if isinstance(values, Segment):
        return values
    try:
        return Segment.of(list(map(item_name, _listed(values))))
    except InputError:
        raise InputError(f"the segment {name!r} needs text or a number for each basket") from None


def _value_lists(values: Iterable[Sequence[float | None] | None] | None) -> pa.ListArray | None:
    try:
        return None if values is None else pa.array(values, line_values.VALUE_LISTS)
    except (pa.ArrowException, TypeError, OverflowError):
        raise InputError("values must have a list of numbers for each basket") from None
