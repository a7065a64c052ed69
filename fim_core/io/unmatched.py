"""Noticing options that miss: a `where` or an `ignore` with no match, an id that is no order's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice

import pyarrow as pa

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import hash_items
from fim_core.baskets.names import find_codes
from fim_core.io.aliases import listed, plain
from fim_core.io.options import MessageOptions
from fim_core.parsing.spelling import caseless, item_name

_VALUES_KEPT = 20_000
_IDS_WATCHED = 1_000
_BASKETS_KEPT = 1_000
_IDS_NAMED = 5
_FEW_VALUES = 8
_ITEMS = "=items"


class UnmatchedFilters:
    def __init__(self, options: MessageOptions, ignored: Iterable[str]) -> None:
        equalities = (each for each in options.conditions if each.bound is None)
        self._conditions = [each for each in equalities if "" not in each.texts]
        self._items = list(dict.fromkeys(filter(None, map(item_name, ignored))))
        self._seen: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def see_values(self, column: str, values: Iterable[str]) -> None:
        """Take in trimmed values of a column or a field that `where` names."""
        its = [each for each in self._conditions if plain(each.column) == plain(column)]
        if its:
            folded = {caseless(value): value for value in values if value}
            self._conditions = [
                each for each in self._conditions if each not in its or each.texts - folded.keys()
            ]
            self._keep(plain(column), folded.values())

    def see_items(self, names: pa.StringArray) -> None:
        if self._items:
            codes = find_codes(names, self._items)
            self._items = [item for item, code in zip(self._items, codes, strict=True) if code < 0]
            self._keep(_ITEMS, names[: _VALUES_KEPT if self._items else 0].to_pylist())

    def notes(self, labels: Mapping[str, str], where: str = "") -> list[str]:
        """`where` says what was read, if not all."""
        notes = []
        for condition in self._conditions:
            option = f"`where={str(condition)!r}` matches nothing{where}"
            seen = list(self._seen[plain(condition.column)])
            notes.append(_note(option, "value", _nearest(condition.value, seen), seen))
        for item in self._items:
            seen = list(self._seen[_ITEMS])
            coded = (code for code, name in labels.items() if name.casefold() == item.casefold())
            nearest = next(coded, None) or _nearest(item, seen)
            notes.append(_note(f"`ignore={item!r}` matches nothing{where}", "item", nearest, []))
        return notes

    def _keep(self, key: str, values: Iterable[str]) -> None:
        seen = self._seen[key]
        seen.update(dict.fromkeys(islice(values, max(0, _VALUES_KEPT - len(seen)))))


def _nearest(wanted: str, values: list[str]) -> str | None:
    folded = {value.casefold(): value for value in values}
    text = wanted.casefold()
    if same := next((v for v in folded if _bare(v) == _bare(text)), None):
        return folded[same]
    return next((folded[each] for each in get_close_matches(text, folded, 1)), None)


def _bare(text: str) -> str:
    """Spreadsheets and data frames add .0 to a number, and take its leading zeros."""
    return text.removesuffix(".0").lstrip("0")


def _note(option: str, noun: str, nearest: str | None, seen: list[str]) -> str:
    if nearest is not None:
        return f"{option}; the nearest {noun} is {nearest!r}."
    if 0 < len(seen) <= _FEW_VALUES:
        return f"{option}; there is only {listed(seen)}."
    return f"{option}."


class SharedIds:
    """Notices an id, such as `(not set)`, under which different orders are dropped as repeats.

    One other basket may be a correction.
    """

    def __init__(self) -> None:
        self._recent: dict[str, set[int]] = {}
        self.counts: dict[str, int] = {}
        """For the few ids with the most, how many different baskets were dropped at least."""

    def add(self, dropped: Baskets) -> None:
        ids = [] if dropped.ids is None else dropped.ids.to_pylist()
        for basket_id, items in zip(ids, hash_items(dropped).tolist(), strict=False):
            if basket_id:
                self._add(basket_id, items)

    def _add(self, basket_id: str, items: int) -> None:
        baskets = self._recent[basket_id] = self._recent.pop(basket_id, set())
        if len(self._recent) > _IDS_WATCHED:
            del self._recent[next(iter(self._recent))]
        if len(baskets) < _BASKETS_KEPT:
            baskets.add(items)
        if len(baskets) > self.counts.get(basket_id, 1):
            most = sorted({**self.counts, basket_id: len(baskets)}.items(), key=lambda it: -it[1])
            self.counts = dict(most[:_IDS_NAMED])

    @property
    def notes(self) -> list[str]:
        return [
            f"At least {count:,} different baskets were dropped for having the id {basket_id!r}. "
            "If they are different orders, give `id_path=` a field that tells them apart."
            for basket_id, count in list(self.counts.items())[:1]
        ]
