"""One slice against another: the sets whose support differs by more than chance explains."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np

from fim_core.change.candidates import Candidates, find_candidates
from fim_core.change.finding import SIGNS, Change, Counts, find_changes
from fim_core.change.sides import Pair, Part, Side, tally, usual_size, weight_of
from fim_core.change.significance import threshold
from fim_core.change.trends import named
from fim_core.errors import InputError
from fim_core.itemsets.itemsets import listed
from fim_core.parsing.periods import Moment, Period
from fim_core.query.answer import NO_BASKETS, SliceSummary
from fim_core.query.chosen import Chosen
from fim_core.query.movers import MoverQuery, Movers, Row, joined, page_of
from fim_core.query.path import QueryPath
from fim_core.query.scan_stats import ScanStats
from fim_core.query.slicer import Slice

_ALIKE = "the slice and its base hold the same baskets, or nearly"


class Base(NamedTuple):
    slice: Slice
    is_others: bool = False
    """Whether it stands for only those of its baskets that are not in the slice."""


@dataclass(frozen=True)
class BaseFacts(SliceSummary):
    where: list[str]
    others: bool
    """Whether it is all the baskets that are not in the slice."""


@dataclass(frozen=True, kw_only=True)
class CompareQuery(MoverQuery):
    """The base takes the slice's period or segments, unless it has its own."""

    base_where: Sequence[str] | None = None
    """With no conditions, it stands for all segments."""
    base_from: Moment | None = None
    base_to: Moment | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (where := self.base_where) is not None:
            conditions = filter(None, [where] if isinstance(where, str) else where)
            object.__setattr__(self, "base_where", tuple(conditions))
        if not self.has_base and self.from_ is None and (self.to is not None or not self.where):
            raise InputError(
                "say what to compare: set from or where, or name a base with base_from, base_to "
                "or base_where"
            )

    @property
    def has_base(self) -> bool:
        return any(it is not None for it in (self.base_where, self.base_from, self.base_to))

    def base(self, clock: int | None, zone: tzinfo) -> Base:
        """By default it is as long a time before the period, or else the other baskets."""
        own = Slice(**{name: getattr(self, name) for name in Slice.__dataclass_fields__})
        period = Period.of(self.from_, self.to, clock or 0, zone)
        if not self.has_base:
            if period.since is None:
                return Base(replace(own, where=()), is_others=True)
            until = max((clock or 0) + 1, period.since) if period.until is None else period.until
            since = max(0, 2 * period.since - until)
            return Base(replace(own, from_=_moment(since), to=_moment(period.since)))
        if self.base_from is not None or self.base_to is not None:
            try:
                its_period = Period.of(self.base_from, self.base_to, clock or 0, zone)
            except InputError as error:
                raise InputError(f"the base's {error}") from None
            where = () if its_period == period else own.where  # Else it would be the slice again.
            own = replace(own, from_=self.base_from, to=self.base_to, where=where)
        return Base(own if self.base_where is None else replace(own, where=tuple(self.base_where)))


def compare(path: QueryPath, query: CompareQuery) -> Movers:
    query, window = path.finder.in_query(query), path.view.window
    base = query.base(window.clock_ms, path.zone)
    sides = path.choose(query), path.choose(base.slice)
    found = compare_chosen(*sides, base.is_others, query, window.max_size)
    return found if window.baskets else replace(found, reason=NO_BASKETS)


def compare_chosen(
    chosen: Chosen, base: Chosen, is_others: bool, query: MoverQuery, max_size: int
) -> Movers:
    chosen, base = chosen.loaded(), base.loaded()
    facts, where = chosen.facts(), list(map(str, base.slicer.conditions))
    base_facts = BaseFacts(**vars(base.facts()), where=where, others=is_others)
    sides = side_of(chosen), side_of(base, without=chosen if is_others else None)
    if is_others:
        baskets, weight = base_facts.baskets - facts.baskets, weight_of(sides[1])
        weight = baskets if isinstance(facts.weight, int) else weight
        base_facts = replace(base_facts, baskets=baskets, weight=weight)
    rows, least_z, why_partial = list[Row](), threshold(0), None
    if not (why_none := _why_empty(chosen, base, base_facts)):
        pair, is_flipped = _paired(chosen, base, is_others)
        sign = SIGNS[query.direction] * (-1 if is_flipped else 1)
        usual, cap = usual_size(*sides), min(query.max_size or max_size, max_size)
        why_none = _ALIKE
        if counted := count_candidates(pair, sign, usual, cap, chosen):
            counts, tempered, candidates = counted
            least_z, why_partial = threshold(candidates.possible), candidates.why_partial
            movers = find_changes(counts, tempered, sign, least_z)
            labels = {**base.labels(), **chosen.labels()}
            rows = _rows(movers, sides, (facts, base_facts), SIGNS[query.direction], labels)
            more = "more" if query.direction == "up" else "less"
            why_none = f"nothing sells {more} than in the base, by more than chance explains"
    page, total, why = page_of(rows, query, why_none, why_in_none([chosen, base]))
    why = joined(why, why_partial, chosen.why_partial, base.why_partial)
    source = base.source if base.source == "history" else chosen.source
    return Movers(page, total, least_z, source, why, facts, base_facts)


def side_of(chosen: Chosen, *, without: Chosen | None = None) -> Side:
    def side() -> Iterator[Part]:
        for baskets, weights in chosen.parts():
            weights = np.ones(len(baskets)) if weights is None else weights
            if without:
                rows = ~without.slicer.rows(baskets, ScanStats())
                baskets, weights = baskets.take(rows), weights[rows]
            yield baskets, weights

    return side


def count_candidates(
    pair: Pair, sign: int, usual: float, max_size: int, chosen: Chosen
) -> tuple[Counts, Counts, Candidates] | None:
    """Count the sets worth testing on both sides, unless those cannot be told apart."""
    if pair.counts(listed([]), usual)[0].are_alike:
        return None
    found = find_candidates(pair, sign, usual, max_size, chosen.means.memory, chosen.means.threads)
    sets = found.sets.take(chosen.slicer.differ(found.sets)) if chosen.slicer.across else found.sets
    return *pair.counts(sets, usual), found


def why_in_none(slices: Sequence[Chosen]) -> Callable[[str], str | None]:
    def why_unknown(item: str) -> str | None:
        is_known = any(chosen.has_item(item) for chosen in slices)
        return None if is_known else f"unknown item {item!r}: none of these baskets has it"

    return why_unknown


def _moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _why_empty(chosen: Chosen, base: Chosen, base_facts: SliceSummary) -> str | None:
    if why := chosen.slicer.why_empty(chosen.stats):
        return why
    if why := base.slicer.why_empty(base.stats):
        return f"the base is empty, since {why}"
    return None if base_facts.baskets else "every basket is in the slice, so there are no others"


def _paired(chosen: Chosen, base: Chosen, is_others: bool) -> tuple[Pair, bool]:
    """Return the sides to test, and whether the base is the lighter, which comes first.

    Where one holds all of the other, they differ just as that one does from the rest.
    """
    # Only the side with decayed weights knows which baskets are still in its window.
    first, second = (base, chosen) if chosen.slicer.period else (chosen, base)

    def in_both() -> Iterator[Part]:
        for baskets, weights in side_of(first)():
            rows = second.slicer.rows(baskets, ScanStats())
            yield baskets.take(rows), weights[rows] ** (1 if second.slicer.period else 2)

    shared: Side = in_both
    mine, theirs = side_of(chosen), side_of(base)
    if bool(chosen.slicer.period) == bool(base.slicer.period):
        both = sum(len(baskets) for baskets, _ in in_both())
        if is_others or both == chosen.stats.baskets:
            theirs, shared = side_of(base, without=chosen), list
        elif both == base.stats.baskets:
            mine, shared = side_of(chosen, without=base), list
    if weight_of(theirs) < weight_of(mine):
        return Pair(theirs, mine, shared, is_pooled=True), True
    return Pair(mine, theirs, shared, is_pooled=True), False


def _rows(
    movers: list[Change],
    sides: tuple[Side, Side],
    facts: tuple[SliceSummary, SliceSummary],
    sign: int,
    labels: dict[str, str],
) -> list[Row]:
    singles = sorted({(item,) for mover in movers for item in mover.items})
    sets = list(dict.fromkeys([*singles, *(mover.items for mover in movers)]))
    counted = []
    for side, fact in zip(sides, facts, strict=True):
        count = tally(listed(sets), side)[0].count.clip(max=fact.weight)
        count = count.astype(np.int64) if isinstance(fact.weight, int) else count
        counted.append(dict(zip(sets, count.tolist(), strict=True)))
    (counts, base_counts), rows = counted, []
    for _, items, related, z in movers:
        support, base_support = (
            counts[items] / facts[0].weight,
            base_counts[items] / facts[1].weight,
        )
        rows.append(
            {
                **named("items", items, labels),
                "z": sign * abs(z),
                "ratio": support / base_support if base_support else None,
                "support": support,
                "base_support": base_support,
                "count": counts[items],
                "base_count": base_counts[items],
                **named("related", related, labels),
                "new": not all(base_counts[item,] for item in items),
            }
        )
    return rows
