"""The substitutes within one slice of a dataset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.names import find_codes
from fim_core.choices import lacking
from fim_core.itemsets.ranking import top_and_ties
from fim_core.native.arrays import Int64s
from fim_core.query.base import CUSTOMER_COLUMNS
from fim_core.query.dataset import Dataset
from fim_core.query.filters import Slice
from fim_core.query.item_finder import ItemFinder
from fim_core.query.result import Layout, Result, joined
from fim_core.query.slicer import Slicer
from fim_core.recommend.substitutes import LEAST_SHARED, Scores, Substitutes

_ROUNDING = 1e-9


class SubstituteIndex(NamedTuple):
    """Any number of threads may ask."""

    model: Substitutes
    slicer: Slicer
    finder: ItemFinder
    labels: Mapping[str, str]
    about: Result
    """What every result says of the baskets."""

    @classmethod
    def of(cls, dataset: Dataset, wanted: Slice, layout: Layout) -> Self:
        source = dataset.slice_at_any_age(wanted, *CUSTOMER_COLUMNS)
        model = Substitutes(source.in_memory("to find substitutes in", "customer_keys"))
        about = Result(layout, [], source.origin, lacks=lacking(model.has_customers))
        about = source.described(about)
        if about.slice:
            about = replace(about, slice=replace(about.slice, weight=about.slice.baskets))
        return cls(model, source.slicer, dataset.finder, source.labels, about)

    @property
    def own_bytes(self) -> int:
        return 2 * self.model.baskets.nbytes

    def substitutes(self, typed: str, limit: int, only: tuple[str, ...]) -> Result:
        names, catalog, level = self.model.baskets.names, self.slicer.catalog, self.slicer.level
        is_offered = catalog.are_offered(names, only, (), level)
        item = typed if level else self.finder.items([typed])[0]
        [code] = find_codes(names, [item])
        if code < 0 or not self.model.counts[code]:
            unknown = f"unknown item {item!r}: no basket in the slice has it"
            return replace(self.about, reason=self.about.reason or unknown)
        if across := self.slicer.across:
            groups, _ = catalog.groups_at(across, names, level)
            is_offered = is_offered & (groups != groups[code])

        found = self.model.scores(code)
        is_substitute = found.scores > _ROUNDING
        matches = np.flatnonzero(is_substitute & is_offered)
        rows = self._rows(found, matches, limit)
        why = None
        if not rows and is_substitute.any():
            why = catalog.why_none_passes(only) or "none passes `only=` and `across=`"
        elif not rows and found.customers is None:
            why = f"no item in {LEAST_SHARED} baskets or more is bought with the same things"
        elif not rows:
            why = "its customers buy no other item more than others do, except along with it"
        details = {"method": "baskets" if found.customers is None else "customers"}
        reason = joined(why, self.about.reason)
        return replace(self.about, rows=rows, total=len(matches), reason=reason, details=details)

    def _rows(self, found: Scores, matches: Int64s, limit: int) -> list[dict[str, Any]]:
        # Sums differ in their last digits with the order of the baskets, and ties go by name.
        scores = found.scores.round(12)
        if len(matches) > limit:
            matches = matches[np.concatenate(top_and_ties(scores[matches], limit))]
        names = self.model.baskets.names.take(as_arrow(matches)).to_pylist()
        rows = []
        for _, name, code in sorted(zip(-scores[matches], names, matches, strict=True))[:limit]:
            row: dict[str, Any] = {"item": name, "score": scores[code].item()}
            if self.labels:
                row["label"] = self.labels.get(name, name)
            if found.customers is not None and found.significant is not None:
                row["customers"] = found.customers[code].item()
                row["significant"] = found.significant[code].item()
            rows.append(row | {"count": self.model.counts[code].item()})
        return rows
