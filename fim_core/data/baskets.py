"""A batch of baskets, as columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain
from numbers import Integral, Real
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from fim_core.data import columns, line_values
from fim_core.data.columns import PackedStrings, as_arrow, as_numpy
from fim_core.data.dictionary import Dictionary
from fim_core.data.moments import epoch_milliseconds
from fim_core.data.sealing import seal, unseal
from fim_core.data.segments import PackedSegment, Segment, concat_segments
from fim_core.errors import InputError
from fim_core.limits import MAX_BASKET_ITEMS, MAX_ITEM_BYTES
from fim_core.native.arrays import Floats, Int32s, Int64s, writable
from fim_core.spelling import normal, normal_keys
from fim_core.times import parse_zone

Item: TypeAlias = str | int

Times: TypeAlias = ArrayLike | Sequence[date | str | float]

_TEXT_LISTS = pa.list_(pa.string())
_MAGIC, _VERSION = b"FIMB", 2


class _Stored(msgspec.Struct, array_like=True):
    sizes: bytes
    codes: bytes
    names: PackedStrings
    times: bytes | None
    ids: PackedStrings | None
    labels: dict[str, str]
    # Version 1 ends here.
    segments: dict[str, PackedSegment] = {}
    values: bytes | None = None


_DECODER = msgspec.msgpack.Decoder(_Stored)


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
    """Facts about whole baskets, by name."""
    values: Floats | None = None
    """Beside each of `codes`, the money paid for that item in that basket, or NaN if unknown."""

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
    ) -> Baskets:
        """Make baskets from collections of items, which are text or numbers.

        `times` are datetimes, ISO text or epoch numbers, in `timezone` unless they have an offset.
        A segment has a value for each basket. `values` has a list for each, beside its items.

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
        facts = {name: _segment(name, each) for name, each in (segments or {}).items()}
        return cls.from_arrow(array, times, ids, labels, facts, _value_lists(values), timezone)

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
            _check_item_type(items.type)
            items = items.dictionary_encode()
        sizes = _filled(pc.list_value_length(lists), 0)
        baskets = cls.from_codes(
            columns.offsets_of(sizes),
            _filled(items.indices, len(items.dictionary)),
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
        """Make baskets from runs of places in a dictionary, which `clean_names` is given."""
        names, new_codes = clean_names(dictionary, distinct)
        baskets = cls(offsets, codes, dictionary, values=values).recoded(new_codes, names)
        baskets._check()
        return baskets

    def _check(self) -> None:
        facts = ((f"values of {name!r}", segment) for name, segment in self.segments.items())
        for name, column in (("times", self.times), ("ids", self.ids), *facts):
            if column is not None and len(column) != len(self):
                raise InputError(f"there are {len(self):,} baskets but {len(column):,} {name}")
        if self.values is not None and len(self.values) != len(self.codes):
            raise InputError("a basket must have one value for each of its items")
        if len(self.codes) > MAX_BASKET_ITEMS and (size := self.sizes.max()) > MAX_BASKET_ITEMS:
            raise InputError(f"a basket has {size:,} items; the limit is {MAX_BASKET_ITEMS:,}")

    @classmethod
    def concat(cls, parts: Sequence[Baskets]) -> Baskets:
        """Join batches in order. Either all that hold baskets have times, or none does."""
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) <= 1:
            return parts[0] if parts else cls.from_lists([])
        names, codes = _merge_dictionaries(parts)
        times = [part.times for part in parts if part.times is not None]
        if 0 < len(times) < len(parts):
            raise InputError("baskets with times cannot be joined with baskets without")
        ids = None
        if any(part.ids is not None for part in parts):
            ids = pa.concat_arrays([part.ids or pa.nulls(len(part), pa.string()) for part in parts])
        values = None
        if any(part.values is not None for part in parts):
            values = np.concatenate(
                [np.full(len(p.codes), np.nan) if p.values is None else p.values for p in parts]
            )
        return cls(
            _joined_offsets(parts),
            codes,
            names,
            np.concatenate(times) if times else None,
            ids,
            dict(chain.from_iterable(part.labels.items() for part in parts)),
            concat_segments([part.segments for part in parts], list(map(len, parts))),
            values,
        )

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
        held = self.offsets, self.codes, self.times, self.ids, self.values, *self.segments.values()
        return sum(column.nbytes for column in held if column is not None)

    def __getitem__(self, rows: slice) -> Baskets:
        if not isinstance(rows, slice):
            raise TypeError("Baskets takes a slice; to_lists() gives single baskets")
        start, stop, step = rows.indices(len(self))
        if step != 1:
            return self.take(np.arange(start, stop, step))
        offsets = self.offsets[start : max(start, stop) + 1]
        return replace(
            self,
            offsets=offsets - offsets[0],
            codes=self.codes[offsets[0] : offsets[-1]],
            times=None if self.times is None else self.times[rows],
            ids=None if self.ids is None else self.ids[rows],
            segments={name: segment[rows] for name, segment in self.segments.items()},
            values=None if self.values is None else self.values[offsets[0] : offsets[-1]],
        )

    def take(self, rows: ArrayLike) -> Baskets:
        """Return the baskets at these positions, in this order, or where this mask is true."""
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows.astype(np.int64)
        starts, sizes = self.offsets[:-1][rows], self.sizes[rows]
        offsets, codes = columns.gather(starts, sizes, self.codes)
        return replace(
            self,
            offsets=offsets,
            codes=codes,
            times=None if self.times is None else self.times[rows],
            ids=None if self.ids is None else self.ids.take(as_arrow(rows % max(len(self), 1))),
            segments={name: segment[rows] for name, segment in self.segments.items()},
            values=None if self.values is None else line_values.gather(starts, sizes, self.values),
        )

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

        Items of a basket that become the same are merged, and their values added up. Labels stay.
        """
        if len(new_codes) < len(names):  # The kernel has a place for each of `new_codes`.
            new_codes = np.pad(new_codes, (0, len(names) - len(new_codes)))
        runs, values = columns.recode_distinct(self.offsets, self.codes, new_codes), self.values
        if values is not None:
            values = line_values.carried(values, (self.offsets, self.codes), new_codes, runs)
        return replace(self, offsets=runs[0], codes=runs[1], names=names, values=values)

    def respelled(self) -> Baskets:
        """Return baskets that 0.1.0 stored, which kept any spelling, with their names in NFC."""
        if columns.in_nfc(self.names) is self.names:
            return self
        names, new_codes = clean_names(self.names)
        return replace(self.recoded(new_codes, names), labels=normal_keys(self.labels))

    def sorted_by_name(self) -> Baskets:
        """Return the same baskets over their own names in order, each with its items in order."""
        codes, names = columns.drop_unused(self.codes, self.names)
        ranks, order = columns.name_ranks(names)
        offsets, values = writable(self.offsets, np.int64), self.values
        columns.sort_runs(offsets, in_order := columns.recode(codes, ranks))
        if values is not None:
            values = line_values.carried(values, (offsets, codes), ranks, (offsets, in_order))
        return replace(self, codes=in_order, names=names.take(order), values=values)

    def to_arrow(self) -> pa.ListArray:
        """Return a list of sorted item names for each basket."""
        codes, names = columns.sort_by_name(self.offsets, self.codes, self.names)
        return columns.list_array(self.offsets, names.take(as_arrow(codes)))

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
        codes, names = columns.drop_unused(self.codes, self.names)
        stored = _Stored(
            self.sizes.astype("<u2").tobytes(),
            columns.pack_codes(codes, names),
            columns.pack_strings(names),
            None if self.times is None else self.times.astype("<i8", copy=False).tobytes(),
            None if self.ids is None else columns.pack_strings(self.ids),
            labels_of(names, self.labels),
            {name: segment.pack() for name, segment in self.segments.items()},
            None if self.values is None else self.values.astype("<f8", copy=False).tobytes(),
        )
        return seal(_MAGIC, _VERSION, stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> Baskets:
        """Undo `to_bytes`."""
        try:
            stored = unseal(data, _MAGIC, _VERSION, _DECODER)
            offsets = columns.offsets_of(np.frombuffer(stored.sizes, "<u2"))
            strings, times, values = (
                columns.unpack_strings(stored.names),
                stored.times,
                stored.values,
            )
            baskets = cls(
                offsets,
                columns.unpack_codes(stored.codes, strings, offsets),
                strings,
                None if times is None else np.frombuffer(times, "<i8").astype(np.int64),
                None if stored.ids is None else columns.unpack_strings(stored.ids),
                stored.labels,
                {name: Segment.unpack(packed) for name, packed in stored.segments.items()},
                None if values is None else np.frombuffer(values, "<f8").astype(np.float64),
            )
            baskets._check()
            columns.check_distinct(offsets, baskets.codes, strings)
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"cannot load the stored baskets: {error}") from error
        return baskets.respelled()


def item_name(item: object) -> str:
    """Return the name of the item: trimmed text in NFC, which is empty for a missing value."""
    if isinstance(item, str):
        return normal(item.strip())
    if item is None:
        return ""
    if isinstance(item, bool) or not isinstance(item, Real):
        raise InputError(f"an item must be text or a number, not {type(item).__name__}")
    if isinstance(item, Integral) or float(item).is_integer():
        return str(int(item))  # type: ignore[call-overload]
    return "" if np.isnan(float(item)) else str(item)


def find_codes(names: pa.StringArray, items: Iterable[Item] | Item) -> list[int]:
    """Return the code of each distinct item, or -1 for one that is not among `names`."""
    listed = [items] if isinstance(items, str | int) else items
    wanted = dict.fromkeys(map(item_name, listed))
    if not wanted:
        return []
    # Hashing the few wanted names costs far less than hashing the dictionary.
    places = pc.index_in(names, columns.string_array(wanted))
    codes = np.full(len(wanted), -1)
    codes[as_numpy(places.drop_null())] = as_numpy(pc.indices_nonzero(places.is_valid()))
    return list(codes.tolist())


def codes_among(names: pa.StringArray, others: pa.StringArray) -> Int32s:
    """Return the code of each of `names` among `others`, or -1."""
    return _filled(pc.index_in(names, others), -1)


def labels_of(names: pa.StringArray, labels: Mapping[str, str]) -> dict[str, str]:
    """Return the labels of these names alone."""
    return {name: labels[name] for name in names.to_pylist() if name in labels} if labels else {}


def _joined_offsets(parts: Sequence[Baskets]) -> Int64s:
    offsets, at = np.zeros(sum(map(len, parts)) + 1, np.int64), 0
    for part in parts:
        np.add(part.offsets, offsets[at] - part.offsets[0], out=offsets[at : at + len(part) + 1])
        at += len(part)
    return offsets


def _merge_dictionaries(parts: Sequence[Baskets]) -> tuple[pa.StringArray, Int32s]:
    """Return the names of all parts, and their codes among them, end to end."""
    if all(part.names is parts[0].names for part in parts):
        return parts[0].names, np.concatenate([part.codes for part in parts])
    merged = Dictionary()
    codes = unwritten = np.empty(sum(len(part.codes) for part in parts), np.int32)
    for part in parts:
        columns.recode(part.codes, merged.encode(part.names), unwritten)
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


def _check_item_type(kind: pa.DataType) -> None:
    types = pa.types
    text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    if not (text or types.is_integer(kind) or types.is_floating(kind) or types.is_null(kind)):
        raise InputError(f"an item must be text or a number, not {kind}")


def clean_names(dictionary: pa.Array, distinct: bool = False) -> tuple[pa.StringArray, Int32s]:
    """Return the distinct names, and each entry's code among them or -1; a last -1 is null's.

    `distinct` promises that the entries differ, so that clean ones need not be hashed again.
    """
    _check_item_type(dictionary.type)
    if pa.types.is_floating(dictionary.type):
        dictionary = pa.array(map(item_name, dictionary.to_pylist()), pa.string())
    if dictionary.type != _TEXT_LISTS.value_type:
        dictionary = dictionary.cast(pa.string())
    trimmed = pc.utf8_trim_whitespace(dictionary)
    bounds = columns.text_offsets(trimmed)
    lengths = bounds[1:] - bounds[:-1]  # Trimming leaves a null no bytes.
    if (longest := lengths.max(initial=0)) > MAX_ITEM_BYTES:
        raise InputError(f"an item has {longest:,} bytes; the limit is {MAX_ITEM_BYTES:,}")
    named = np.flatnonzero(lengths)
    if len(named) < len(trimmed):
        trimmed = trimmed.take(as_arrow(named))
    trimmed = columns.in_nfc(trimmed)
    new_codes = np.full(len(dictionary) + 1, -1, np.int32)
    if distinct and trimmed.equals(dictionary):
        new_codes[:-1] = np.arange(len(trimmed), dtype=np.int32)
        return trimmed, new_codes
    merged = Dictionary()
    new_codes[named] = merged.encode(trimmed)
    return merged.names(pa.string()), new_codes


def _filled(numbers: pa.Array, missing: int) -> Int32s:
    if numbers.null_count:
        numbers = numbers.cast(pa.int32()).fill_null(missing)
    return writable(as_numpy(numbers), np.int32)
