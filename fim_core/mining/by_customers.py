"""The sets that enough different customers have bought, found depth first by occurrence lists.

Most sets with a low count are one household's habit, so this prunes far more than a count can.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.itemsets.basket_sizes import LARGE
from fim_core.itemsets.customers import keys_of
from fim_core.native.arrays import Floats, Int32s, Int64s, kernel, writable
from fim_core.native.intrinsics import inlined, int64, prefetch
from fim_core.native.pointers import pointer
from fim_core.native.threads import Threads

_STEPS_WORTH_A_THREAD = 100_000
_TALLY = np.dtype([("count", np.float64), ("length", np.int32), ("end", np.int32)])
# One record, since each occurrence would otherwise miss the cache four times.
_BASKET = np.dtype(
    [("weight", np.float64), ("key", np.int64), ("start", np.int32), ("size", np.int32)]
)
_AHEAD = 8
Records: TypeAlias = NDArray[Any]


class Found(NamedTuple):
    sets: Int32s
    """A row of item numbers for each, filled up with -1."""
    counts: Floats
    design_effects: Floats
    """As in `Crowds`."""

    def take(self, rows: NDArray[Any]) -> "Found":
        return Found(self.sets[rows], self.counts[rows], self.design_effects[rows])


class Search(NamedTuple):
    least: float
    """Of a set's count, and of its customers."""
    min_size: int
    max_size: int
    most_steps: int
    affinity: float
    """Above 0, a set is listed only if a rule with one item on the right may reach it."""
    shares: Floats
    """For that bound, r(item, size): a row for each `given` item, and then for the others."""
    given: int
    """So many items are in every basket, and belong to every set without being listed."""


class Occurrences(NamedTuple):
    """Baskets in the order of their customers, and items numbered from the commonest on."""

    lines: Int32s
    """Each basket's items, ascending."""
    baskets: Records
    item_starts: Int64s
    of_items: Int32s
    """For each item in turn, rows of a basket and the item's place in that."""
    steps: Int64s
    """By item: how many commoner items its baskets hold."""
    groups: Int32s
    """By item. No set has two of one group."""

    @classmethod
    def of(cls, baskets: Baskets, codes: Int64s, groups: Int32s) -> Self:
        """`codes` are the items to use, in order, and `groups` is by code."""
        numbers = np.full(len(baskets.names), len(codes), np.int32)
        numbers[codes] = np.arange(len(codes))
        keys, offsets = keys_of(baskets), writable(baskets.offsets, np.int64)
        order = np.argsort(keys)
        lines, starts, item_starts, of_items, steps = _invert(
            offsets, writable(baskets.codes, np.int32), order, numbers, len(codes)
        )
        by_basket = np.empty(len(order), _BASKET)
        by_basket["weight"], by_basket["key"] = baskets.weights_or_ones[order], keys[order]
        by_basket["start"], by_basket["size"] = starts[:-1], np.diff(starts).clip(max=LARGE)
        groups = writable(groups[codes], np.int32)
        return cls(lines, by_basket, item_starts, of_items, steps, groups)

    def find(self, items: int, search: Search, most_sets: int, threads: Threads) -> Found | None:
        """Return the sets of the first so many items, or None if it passes either limit."""
        parts = max(1, min(threads.count, int(self.steps[:items].sum()) // _STEPS_WORTH_A_THREAD))

        def find_part(part: int) -> tuple[Found, int]:
            sets = np.empty((most_sets + 1, search.max_size), np.int32)
            found = Found(sets, np.empty(len(sets)), np.empty(len(sets)))
            length, steps = _search(self, np.arange(part, items, parts), search, found)
            return found.take(np.arange(length)), steps

        each, steps = zip(*threads.map(find_part, range(parts)), strict=True)
        found = Found(*map(np.concatenate, zip(*each, strict=True)))
        return None if len(found.sets) > most_sets or sum(steps) > search.most_steps else found


@kernel
def _invert(
    offsets: Int64s, codes: Int32s, order: Int64s, numbers: Int32s, items: int
) -> tuple[Int32s, Int64s, Int64s, Int32s, Int64s]:
    """An item that is not used has the number `items`."""
    ends = np.zeros(items + 2, np.int64)
    for code in codes:
        ends[numbers[np.uint32(code)] + 1] += 1
    item_starts = ends.cumsum()
    ends, of_items = item_starts.copy(), np.empty((len(codes), 2), np.int32)
    starts = np.zeros(len(order) + 1, np.int64)
    for basket, row in enumerate(order):
        prefetch(pointer(codes), offsets[order[min(basket + _AHEAD, len(order) - 1)]])
        for code in codes[offsets[row] : offsets[row + 1]]:
            number = pointer(numbers)[code]
            pointer(of_items)[2 * pointer(ends)[number]] = basket
            pointer(ends)[number] += 1
        starts[basket + 1] = starts[basket] + offsets[row + 1] - offsets[row]
    lines, sizes = np.empty(len(codes), np.int32), np.zeros(len(order), np.int32)
    steps = np.zeros(items, np.int64)
    for item in range(items):
        for at in range(item_starts[item], item_starts[item + 1]):
            basket = pointer(of_items)[2 * at]
            pointer(of_items)[2 * at + 1] = place = pointer(sizes)[basket]
            pointer(lines)[pointer(starts)[basket] + place] = item
            pointer(sizes)[basket] += 1
            steps[item] += place
    return lines, starts, item_starts, of_items, steps


@kernel
def _search(data: Occurrences, roots: Int64s, search: Search, found: Found) -> tuple[int, int]:
    """Fill `found` with the sets whose rarest item is a root. Return its length, and the steps."""
    room = 0
    for root in roots:
        own = data.item_starts[root + 1] - data.item_starts[root]
        room = max(room, own + min(search.max_size, data.steps[root]) * data.steps[root])
    lists, prefix = np.empty((room, 2), np.int32), np.empty(search.max_size, np.int32)
    tallies, seen = np.zeros(len(data.steps), _TALLY), np.empty(len(data.steps) + 1, np.int32)
    length = steps = 0
    for root in roots:
        first, end = data.item_starts[root], data.item_starts[root + 1]
        lists[: end - first] = data.of_items[first:end]
        stack = [(1, root, 0, end - first)]
        while stack:
            size, item, first, end = stack.pop()
            prefix[size - 1] = item
            count, customers, effect = _crowd(data, lists, first, end)
            if min(count, customers) < search.least:
                continue
            if size >= search.min_size and (
                search.affinity <= 0
                or _highest_g(data, search, prefix[:size], lists[first:end], count)
                >= effect * search.affinity**2
            ):
                for at in range(search.max_size):
                    found.sets[length, at] = prefix[at] if at < size else -1
                found.counts[length], found.design_effects[length] = count, effect
                length += 1
            if length == len(found.sets) or steps > search.most_steps:
                return length, steps
            if size == search.max_size:
                continue

            top, (items, lines) = end, _count_commoner(data, lists, first, end, tallies, seen)
            for other in seen[:items]:
                tally = tallies[other]
                tally.end = -1
                if tally.count >= search.least and _goes_across(data, prefix[:size], other):
                    stack.append((size + 1, np.int64(other), top, top + tally.length))
                    tally.end, top = top, top + tally.length
                tally.count, tally.length = 0, 0
            if top > end:
                _deliver(data, lists, first, end, tallies)
            steps += lines
    return length, steps


@inlined
def _count_commoner(
    data: Occurrences, lists: Int32s, first: int, end: int, tallies: Records, seen: Int32s
) -> tuple[int, int]:
    """Count the items before each occurrence. Return how many were `seen`, and their lines."""
    cells, lines, items, total = pointer(lists), pointer(data.lines), 0, 0
    for at in range(first, end):
        prefetch(lines, data.baskets[cells[2 * min(at + _AHEAD, end - 1)]].start)
        basket, place = data.baskets[cells[2 * at]], cells[2 * at + 1]
        start, weight = basket.start, basket.weight
        for line in range(start, start + place):
            pointer(seen)[items] = other = lines[line]
            tally = tallies[np.uint32(other)]
            items += tally.length == 0
            tally.length += 1
            tally.count += weight
        total += place
    return items, total


@inlined
def _deliver(data: Occurrences, lists: Int32s, first: int, end: int, tallies: Records) -> None:
    """Write the occurrences of each item that has been given an `end`."""
    cells, lines = pointer(lists), pointer(data.lines)
    for at in range(first, end):
        basket = cells[2 * at]
        start = data.baskets[basket].start
        for place in range(cells[2 * at + 1]):
            tally = tallies[np.uint32(lines[start + place])]
            if tally.end >= 0:
                cells[2 * tally.end], cells[2 * tally.end + 1] = basket, place
                tally.end += 1


@inlined
def _highest_g(
    data: Occurrences, search: Search, items: Int32s, occurrences: Int32s, count: float
) -> float:
    """Bound G of the set's rules, by what the set's own baskets add to their `expected`."""
    on_left, least = search.given + len(items) - 1, np.inf
    for at in range(on_left + 1):
        row = at if at < search.given else search.given + int64(items[at - search.given])
        shares, expected = pointer(search.shares[row]), 0.0
        for number in occurrences[:, 0]:
            basket = data.baskets[number]
            room = max(basket.size - on_left, 0) / basket.size
            expected += basket.weight * shares[basket.size] * room
        least = min(least, expected)
    return float(2 * count * np.log(count / least))


@inlined
def _crowd(data: Occurrences, lists: Int32s, first: int, end: int) -> tuple[float, int, float]:
    """Return the count, the customers and the design effect of these occurrences."""
    count = by_customer = by_basket = own = 0.0
    customers = last = 0
    for at in range(first, end):
        basket = data.baskets[pointer(lists)[2 * at]]
        key, weight = basket.key, basket.weight
        is_same = (key == last) & (key != 0)
        customers, own, last = customers + (not is_same), own * is_same, key
        by_customer += weight * (2 * own + weight)
        count, own, by_basket = count + weight, own + weight, by_basket + weight * weight
    return count, customers, by_customer / by_basket if by_basket else 1.0


@inlined
def _goes_across(data: Occurrences, prefix: Int32s, item: int) -> bool:
    for other in prefix:  # noqa: SIM110
        if data.groups[other] == data.groups[item]:
            return False
    return True
