"""Lets users type an item's display name wherever they could type its code."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from functools import cached_property
from typing import Protocol, TypeVar

import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.baskets.names import find_codes
from fim_core.errors import InputError
from fim_core.parsing.spelling import Item, item_name
from fim_core.query.query import Query
from fim_core.reading.catalog import Catalog, folded, items_by_name
from fim_core.window.view import View

AnyQuery = TypeVar("AnyQuery", bound=Query)

_ITEM_OPTIONS = {"items", "contains", "exclude", "antecedent", "consequent"}
_CODES_SHOWN = 20


class HasItems(Protocol):
    @property
    def names(self) -> pa.StringArray: ...
    @property
    def labels(self) -> Mapping[str, str]: ...


class ItemFinder:
    """Knows the items of a catalogue, of some baskets or sets, and those that are ignored."""

    def __init__(self, catalog: Catalog, *tables: HasItems, ignored: Collection[str] = ()) -> None:
        self._catalog, self._tables, self.ignored = catalog, tables, ignored

    def in_query(self, query: AnyQuery) -> AnyQuery:
        """Return the query with items in place of their display names."""
        if query.level:  # Its items are the level's values.
            return query
        options = _ITEM_OPTIONS.intersection(option.name for option in fields(query))
        typed = {option: getattr(query, option) for option in options}
        found = {option: self.items(texts) for option, texts in typed.items()}
        return query if found == typed else replace(query, **found)  # type: ignore[arg-type]

    def items(self, typed: Iterable[Item]) -> tuple[str, ...]:
        """Return the item that each text is the code or else the name of, or the text itself."""
        texts = tuple(map(item_name, typed))
        if not (self._catalog.labels or any(table.labels for table in self._tables)):
            return texts
        others = [text for text in dict.fromkeys(texts) if text not in self.ignored]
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
        shown = catalog.items_named(text, self._names) + [i for i in own if i not in catalog.labels]
        # A name that the catalogue has replaced still works, unless it is now another item's.
        items = sorted(shown or own)
        if len(items) > 1:
            codes = ", ".join(map(repr, items[:_CODES_SHOWN])) + ", …" * (len(items) > _CODES_SHOWN)
            raise InputError(f"{len(items):,} items are named {text!r}; use a code: {codes}")
        return items[0] if items else text

    @cached_property
    def _names(self) -> pa.StringArray:
        names = [table.names for table in self._tables]
        return pa.concat_arrays([string_array(self.ignored), *names])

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
