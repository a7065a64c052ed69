"""What a query is asked of: files, or a live window with the history behind it."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from fim_core.baskets.names import find_codes
from fim_core.baskets.source import BasketSource, MemorySource
from fim_core.errors import InputError, TooLargeError
from fim_core.io.catalog import Catalog
from fim_core.limits import NEGLIGIBLE_WEIGHT, ResourceLimits
from fim_core.parsing.periods import Period
from fim_core.query.filters import Slice
from fim_core.query.item_finder import ItemFinder, ItemNames
from fim_core.query.result import why_ignored
from fim_core.query.sliced_source import SlicedSource
from fim_core.query.slicer import NO_TIMES, ScanStats, Slicer
from fim_core.window.recent import RecentSnapshot, RecentSource
from fim_core.window.view import View

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset(ABC):
    """It never changes, so any number of threads may ask."""

    view: View | None = None
    """The counter's, where there is one. It has the catalogue's labels already."""
    catalog: Catalog = field(default_factory=Catalog)
    zone: tzinfo = UTC
    limits: ResourceLimits = field(default_factory=ResourceLimits)
    ignored: Collection[str] = ()
    """The items that are left out of every basket."""
    never_offer: tuple[str, ...] = ()
    """Conditions on the catalogue. An item that passes one is counted, but never suggested."""
    _last_index: dict[Any, Any] = field(default_factory=dict, init=False)

    @abstractmethod
    def slice(self, wanted: Slice, *columns: str) -> SlicedSource:
        """Return the slice's baskets with these columns, or raise TooLargeError with the reason."""

    @property
    @abstractmethod
    def clock(self) -> int | None:
        """The time of the latest basket, if they have times."""

    @property
    @abstractmethod
    def baskets(self) -> int: ...

    @property
    @abstractmethod
    def finder(self) -> ItemFinder: ...

    @property
    def may_have_customers(self) -> bool:
        """False if it is known, without a pass, that no basket at hand has one."""
        return True

    def slice_at_any_age(self, wanted: Slice, *columns: str) -> SlicedSource:
        """As `slice`, but a window also has the baskets in memory that are beyond its horizon."""
        return self.slice(wanted, *columns)

    def slicer(self, wanted: Slice) -> Slicer:
        # To find the clock of files takes a pass over them.
        return Slicer.of(wanted, self.clock if wanted.needs_clock else 0, self.catalog, self.zone)

    def index(self, build: Callable[[Dataset, Slice], T], wanted: Slice) -> T:
        """Return `build(self, wanted)`, and keep it until another is asked for."""
        if (index := self._last_index.get((build, wanted))) is None:
            index = build(self, wanted)
            self._last_index.clear()
            self._last_index[build, wanted] = index
        return index

    def why_not_in_view(self, item: str) -> str | None:
        if item in self.ignored:
            return why_ignored(item)
        if self.view and find_codes(self.view.itemsets.names, [item]) == [-1]:
            return f"unknown item {item!r}: it was never seen, or is too rare or too long ago"
        return None

    def _sliced(self, source: BasketSource, wanted: Slice, **about: Any) -> SlicedSource:
        return SlicedSource(
            source, self.slicer(wanted), limits=self.limits, ignored=self.ignored, **about
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class FileDataset(Dataset):
    """Baskets from files, lists or a data frame."""

    source: BasketSource
    is_decayed: bool = False
    """Whether they have weights, which a period then drops."""

    def slice(self, wanted: Slice, *columns: str) -> SlicedSource:
        source, is_decayed = self.source, self.is_decayed and wanted.is_decayed
        if self.is_decayed and not is_decayed:
            source = source.map(lambda chunk: replace(chunk, weights=None))
        place = "slice" if wanted.is_sliced else "data"
        return self._sliced(source, wanted, columns=columns, place=place, is_decayed=is_decayed)

    @cached_property
    def stats(self) -> ScanStats:
        return SlicedSource(self.source, Slicer()).stats

    @property
    def clock(self) -> int | None:
        return self.stats.span[1] if self.stats.span else None

    @property
    def baskets(self) -> int:
        return self.stats.baskets

    @cached_property
    def finder(self) -> ItemFinder:
        tables = (ItemNames(chunk.names, self.stats.labels) for chunk in self.source)
        return ItemFinder(self.catalog, *tables, ignored=self.ignored)


class History(Protocol):
    """All baskets that are kept, up to a view."""

    def of_period(self, period: Period, columns: Collection[str]) -> BasketSource:
        """Return at least the baskets of the period."""

    def why_gone(self, period: Period) -> str | None:
        """Say what is no longer kept, if any of it may have been in the period."""


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowDataset(Dataset):
    """A stream up to one view of its counter."""

    view: View
    recent: RecentSnapshot | None = None
    """The recent baskets at the view's sequence number."""
    why_no_recent: str | None = None
    history: History | None = None
    """For the slices that `needs_history`."""
    retracted: int = 0
    """Baskets that a history still numbers, though they were taken back."""
    only_in_history: Collection[str] = ()
    """The columns that the recent baskets are kept without."""

    @property
    def clock(self) -> int | None:
        return self.view.window.clock_ms

    @property
    def baskets(self) -> int:
        return self.view.window.baskets

    @cached_property
    def finder(self) -> ItemFinder:
        sets, recent, ignored = self.view.itemsets, self.recent, self.ignored
        if recent is None:
            return ItemFinder(self.catalog, sets, ignored=ignored)
        return ItemFinder(
            self.catalog, sets, recent, ignored=ignored, current=recent.sold_in_window
        )

    @property
    def may_have_customers(self) -> bool:
        blocks = self.recent.window_blocks if self.recent else ()
        return any(block.baskets.customer_keys is not None for block in blocks)

    def is_long(self, wanted: Slice) -> bool:
        """Whether the slice may need baskets from before the horizon that are in memory."""
        if wanted.is_decayed or self.recent is None:
            return False
        return self.recent.is_long(self.slicer(wanted).period)

    def needs_history(self, wanted: Slice, columns: Collection[str]) -> bool:
        if wanted.is_decayed:
            return False
        if any(column in self.only_in_history for column in columns):
            return True
        return not (self.recent and self.recent.holds(self.slicer(wanted).period))

    def slice(self, wanted: Slice, *columns: str) -> SlicedSource:
        about: dict[str, Any] = {"columns": columns, "has_baskets": self.baskets > 0}
        to_read = {"times", *columns, *(["segments"] if wanted.where else [])}
        if wanted.is_decayed:
            return self._window(wanted, to_read, about)
        if wanted.has_period and self.baskets and self.clock is None:
            raise InputError(NO_TIMES)
        period = self.slicer(wanted).period
        needs_history = self.needs_history(wanted, columns)
        if self.limits.seconds and (needs_history or self.is_long(wanted)):
            about["deadline"] = time.time() + self.limits.seconds
        if self.recent and not needs_history:
            return self._sliced(RecentSource(self.recent, period, to_read), wanted, **about)
        if self.history is None:
            raise TooLargeError(
                "the period reaches back beyond the baskets that fit in memory",
                "set a later `from_=`, or raise `recent_memory=`",
            )
        return self._sliced(
            self.history.of_period(period, to_read),
            wanted,
            origin="history",
            why_partial=self.history.why_gone(period),
            **about,
        )

    def slice_at_any_age(self, wanted: Slice, *columns: str) -> SlicedSource:
        if not (wanted.is_decayed and self.recent):
            return self.slice(wanted, *columns)
        parts = []
        for block, weights in self.recent.weighted_blocks():
            baskets = self.recent.read(block, ["times", "segments", *columns])
            parts.append(
                replace(baskets, weights=weights if len(weights) else np.zeros(len(baskets)))
            )
        return self._sliced(
            MemorySource(*parts), wanted, columns=columns, has_baskets=self.baskets > 0
        )

    def _window(self, wanted: Slice, to_read: set[str], about: dict[str, Any]) -> SlicedSource:
        if self.recent is None:
            raise TooLargeError(self.why_no_recent or "the recent baskets are not kept")
        if self.recent.why_short:
            raise TooLargeError(self.recent.why_short)
        unread = self.recent.unread_weight
        return self._sliced(
            MemorySource(self.recent.window(to_read)),
            wanted,
            place="slice" if wanted.is_sliced else "window",
            is_decayed=True,
            unread_weight=unread,
            why_partial=why_unread(unread),
            **about,
        )


def why_unread(weight: float) -> str | None:
    if weight < NEGLIGIBLE_WEIGHT:
        return None
    return f"older baskets that weigh up to {weight:,.3g} are no longer in the history"
