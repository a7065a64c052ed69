"""What is known of the items beside their baskets: display names, and levels such as a category."""

import re
import unicodedata
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.dictionary import Dictionary
from fim_core.baskets.names import codes_among
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.io.aliases import listed
from fim_core.io.products import Codes, Names, Products, read_products
from fim_core.native.arrays import Bools, Int32s
from fim_core.parsing.conditions import Condition, by_column
from fim_core.parsing.units import first_few, some

Labelled = TypeVar("Labelled")

_FEW_NAMES = 1000
_MOST_VERDICTS = 256
_NUMBER = re.compile(r"\W*\d[\d\W]*")


class Catalog:
    """Never changes, so any number of threads may use it. `Catalog()` is empty."""

    def __init__(self, products: Products | None = None) -> None:
        self._products = products = products or Products([], Codes(()), Names({}, Codes(())), {})
        self._items = frozenset(products.items)
        self._named = items_by_name(products.labels)
        # Which of the table's items a basket's item is: the same code, the same number, or its
        # name, since some exports have no codes.
        keys: dict[str, str] = {}
        if products.levels:
            alike = ((name, self._named[folded(name)]) for name in products.labels.values())
            keys = {name: items[0] for name, items in alike if len(items) == 1}
            keys |= products.codes.by_number | {item: item for item in products.items}
        self._keys = string_array(keys)
        self._levels = {
            name.casefold(): _level([values.get(item, "") for item in keys.values()])
            for name, values in products.levels.items()
        }
        self._latest = string_array(()), np.empty(0, np.int32)
        self._verdicts: dict[tuple[str, ...], Bools] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self._products,)

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item: str) -> bool:
        return item in self._items

    def __repr__(self) -> str:
        return f"a catalogue of {some(len(self), 'item')}, with the levels {list(self.levels)}"

    @cached_property
    def items(self) -> pa.StringArray:
        return string_array(self._products.items)

    @property
    def labels(self) -> Mapping[str, str]:
        return self._products.labels

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(self._products.levels)

    def codes_at(self, level: str, names: pa.StringArray) -> tuple[Int32s, pa.StringArray]:
        """Return each name's code among the level's values, or -1, and those values."""
        found = self._level_named(level)
        return found.codes.take(self._places(names)), found.values

    def groups_at(
        self, across: str, names: pa.StringArray, level: str | None = None
    ) -> tuple[Int32s, pa.StringArray]:
        """As `codes_at`, for names that may be the values of a `level`.

        Such a value is in the group that has most of its items, or the first by name.
        """
        if not level:
            return self.codes_at(across, names)
        codes, values = self.codes_at(level, self.items)
        groups, group_names = self.codes_at(across, self.items)
        has_both, width = (codes >= 0) & (groups >= 0), len(group_names) or 1
        pairs = codes[has_both].astype(np.int64) * width + groups[has_both]
        pairs, items = np.unique(pairs, return_counts=True)
        codes, groups = np.divmod(pairs[np.argsort(-items, kind="stable")], width)
        placed, firsts = np.unique(codes, return_index=True)
        by_value = np.full(len(values) + 1, -1, np.int32)
        by_value[placed] = groups[firsts]
        return by_value[codes_among(names, values)], group_names

    @cached_property
    def levels_by_specificity(self) -> list[str]:
        """First those in which two items least often share a value, or the lack of one.

        Columns of numbers come last, since they are more often prices or stock than kinds.
        """

        def key(name: str) -> tuple[bool, int, str]:
            counts = Counter(self._products.levels[name].get(item, "") for item in self._items)
            are_numbers = all(_NUMBER.fullmatch(value) for value in counts if value)
            return are_numbers, sum(count**2 for count in counts.values()), name

        return sorted(self.levels, key=key)

    def are_offered(
        self,
        names: pa.StringArray,
        only: tuple[str, ...],
        never_offer: tuple[str, ...],
        level: str | None = None,
    ) -> Bools:
        """Tell which items pass all of `only`, and none of `never_offer`.

        With a `level` the names are its values, of which one passes if any of its items does.
        """
        if not (only or never_offer):
            return np.ones(len(names), np.bool_)
        passes = self._passing(only, "only") if only else np.True_
        for condition in never_offer:
            passes = passes & ~self._passing((condition,), "never_offer")
        if not level:
            return passes.take(self._places(names))
        found = self._level_named(level)
        codes = np.unique(found.codes[passes & (found.codes >= 0)])
        return codes_among(names, found.values.take(as_arrow(codes))) >= 0

    def why_none_passes(self, only: tuple[str, ...]) -> str | None:
        """Say so if no item of the catalogue passes `only`, and what there is."""
        if not only or self.are_offered(self.items, only, ()).any():
            return None
        columns = {Condition.parse(text).column.casefold() for text in only}
        there = "; ".join(
            f"{name} is {first_few(self._level_named(name).values.to_pylist())}"
            for name in self.levels
            if name.casefold() in columns
        )
        return f"no item of the catalogue passes `only=`: {there}"

    def checked_never_offer(self, conditions: str | Iterable[str]) -> tuple[str, ...]:
        """Refuse conditions that this catalogue cannot judge."""
        never_offer = (conditions,) if isinstance(conditions, str) else tuple(conditions)
        self.are_offered(string_array([]), (), never_offer)
        return never_offer

    def _passing(self, conditions: tuple[str, ...], option: str) -> Bools:
        """Judge each key, and then an item that is no key."""
        if (passes := self._verdicts.get(conditions)) is None:
            parsed = (Condition.parse(text, option=option) for text in conditions)
            passes = np.ones(len(self._keys) + 1, np.bool_)
            for test in by_column(replace(it, column=it.column.casefold()) for it in parsed):
                found = self._level_named(test.column, f"`{option}=` has the unknown column")
                passes &= np.append(test.test(found.values), test.holds_for_missing)[found.codes]
            if len(self._verdicts) < _MOST_VERDICTS:
                self._verdicts[conditions] = passes
        return passes

    def _level_named(self, name: str, if_unknown: str = "unknown level") -> Segment:
        if (found := self._levels.get(name.strip().casefold())) is None:
            raise InputError(f"{if_unknown} {name!r}: {self._which_levels()}", choices=self.levels)
        return found

    def _places(self, names: pa.StringArray) -> Int32s:
        """Return each name's key, or -1. A stream's dictionary only grows, so it is remembered."""
        known, known_places = self._latest
        if not names[: len(known)].equals(known):
            known, known_places = known[:0], known_places[:0]
        others = names[len(known) :]
        places = self._index.find(others)
        if self._products.codes.lost_zeros and len(missed := np.flatnonzero(places < 0)):
            bare = pc.replace_substring_regex(others.take(as_arrow(missed)), r"^0+([0-9]+)$", r"\1")
            places[missed] = self._index.find(bare)
        places = np.concatenate([known_places, places])
        if len(names) > _FEW_NAMES:
            self._latest = names, places
        return places

    def items_named(self, name: str, among: pa.StringArray) -> list[str]:
        """Return the items with this display name, in any letter case, as `among` spells them."""
        items = []
        for code in self._named.get(folded(name), ()):
            number = code.removesuffix(".0").lstrip("0")
            like = []
            if number.isdigit():
                like = pc.unique(among.filter(pc.ends_with(among, number))).to_pylist()
            respelt = [item for item in like if self._products.codes.standing_for(item) == code]
            items += [code] if code in like else [i for i in respelt if i not in self] or [code]
        return items

    def items_beyond(self, sold: Iterable[str]) -> frozenset[str]:
        """Return the catalogue's items that none of these is a spelling or the name of."""
        names, codes = set(sold), self._products.codes
        named = (item for name in names for item in self._named.get(folded(name), ()))
        return self._items - names - set(map(codes.standing_for, names)) - set(named)

    def labelled(self, table: Labelled) -> Labelled:
        """Return baskets or itemsets with the catalogue's names, which win over their own."""
        if not self.labels:
            return table
        return replace(table, labels=self.labels_over(table.labels))  # type: ignore[type-var, attr-defined]

    def labels_over(self, own: Mapping[str, str]) -> Mapping[str, str]:
        if not (own and self.labels):
            return self.labels or own
        return ChainMap(self.labels, own)  # type: ignore[arg-type]

    @cached_property
    def _index(self) -> Dictionary:
        index = Dictionary()
        index.encode(self._keys)
        return index

    def _which_levels(self) -> str:
        if self._levels:
            return f"the catalogue has {', '.join(map(repr, self.levels))}"
        if self._items:
            return "the catalogue has only names; pass a table with more columns as `catalog=`"
        return "no catalogue is set; pass a table of items and their levels as `catalog=`"


def read_catalog(
    source: Any,
    *,
    levels: bool = True,
    name_column: str | None = None,
    report: Callable[[str], object] | None = None,
) -> Catalog:
    """Read a path or a data frame with the item, perhaps a name, and other columns as levels.

    `name_column` has the names, if that is not plain. With `levels=False`, the other columns are
    ignored. None gives an empty catalogue. `report` hears if it has no names.
    """
    if source is None:
        return Catalog()
    if isinstance(source, Catalog):
        return source
    catalog = Catalog(read_products(source, levels, name_column))
    if report and not (catalog.labels or name_column):
        advice = f"if one of {listed(catalog.levels)} has them, pass it as `name_column=`"
        report(f"The catalogue has no display names; {advice}.")
    return catalog


def items_by_name(labels: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the items that have each display name, which is `folded`."""
    named: dict[str, list[str]] = {}
    for item, name in labels.items():
        named.setdefault(folded(name), []).append(item)
    return named


def folded(name: str) -> str:
    """Return a name without what nobody would type: its letter case, and odd or doubled spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _level(cells: list[str]) -> Segment:
    """Return each key's value, and then none for an item that is no key."""
    values = string_array(sorted(set(cells) - {""}))
    return Segment(codes_among(string_array([*cells, ""]), values), values)
