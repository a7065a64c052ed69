"""Lets users type an item's display name wherever they could type its code."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.baskets.names import find_codes
from fim_core.errors import InputError
from fim_core.io.catalog import Catalog, folded, items_by_name
from fim_core.parsing.spelling import Item, item_name
from fim_core.window.view import View

_CODES_SHOWN = 20


class HasItems(Protocol):
    @property
    def names(self) -> pa.StringArray: ...
    @property
    def labels(self) -> Mapping[str, str]: ...


class ItemNames(NamedTuple):
    names: pa.StringArray
    labels: Mapping[str, str]


class ItemFinder:
    """Knows the items of a catalogue, of some baskets or sets, and those that are ignored."""

    def __init__(
        self,
        catalog: Catalog,
        *tables: HasItems,
        ignored: Collection[str] = (),
        current: Callable[[list[str]], list[str]] = list,
    ) -> None:
        """`current` picks out the items that are still sold."""
        self._catalog, self._tables, self._ignored = catalog, tables, ignored
        self._current = current

    def items(self, typed: Iterable[Item]) -> tuple[str, ...]:
        """Return the item that each text is the code or else the name of, or the text itself."""
        texts = tuple(map(item_name, typed))
        if not (self._catalog.labels or any(table.labels for table in self._tables)):
            return texts
        others = [text for text in dict.fromkeys(texts) if text not in self._ignored]
        for table in self._tables:
            codes = find_codes(table.names, others)
            others = [text for text, code in zip(others, codes, strict=True) if code < 0]
        named = {text: self._named(text) for text in others}
        return tuple(named.get(text, text) for text in texts)

    def _named(self, text: str) -> str:
        catalog = self._catalog
        if text in catalog or any(text in labels for labels in self._own_labels):
            return text
        own = self._own_items.get(folded(text), [])
        if len(own) > 1:  # A new product may have the name of one that was dropped long ago.
            own = self._current(own) or own
        shown = catalog.items_named(text, self._names) + [i for i in own if i not in catalog.labels]
        # A name that the catalogue has replaced still works, unless it is now another item's.
        items = sorted(shown or own)
        if len(items) > 1:
            codes = ", ".join(map(repr, items[:_CODES_SHOWN]))
            if len(items) > _CODES_SHOWN:
                codes += ", …"
            cause = f"{len(items):,} items are named {text!r}"
            raise InputError(cause, f"use a code: {codes}", choices=items)
        return items[0] if items else text

    @cached_property
    def _names(self) -> pa.StringArray:
        names = [table.names for table in self._tables]
        return pa.concat_arrays([string_array(self._ignored), *names])

    @cached_property
    def _own_labels(self) -> list[Mapping[str, str]]:
        """The labels that came with the baskets."""
        all_labels = (table.labels for table in self._tables)
        own = (it.maps[-1] if isinstance(it, ChainMap) else it for it in all_labels)
        return [labels for labels in own if labels is not self._catalog.labels]

    @cached_property
    def _own_items(self) -> dict[str, list[str]]:
        merged: dict[str, str] = {}
        for labels in self._own_labels:
            merged.update(labels)  # In one step, since another thread may be adding to them.
        return items_by_name(merged)


def labelled_view(view: View, catalog: Catalog) -> View:
    if not catalog.labels:
        return view
    itemsets = catalog.labelled(view.itemsets)
    return replace(view, itemsets=itemsets, trends=view.trends.relabelled(itemsets.labels))
