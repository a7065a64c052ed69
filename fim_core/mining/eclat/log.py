"""The search's log to the arrays of `Itemsets`.

A record stands for a set joined with any choice of its perfect extensions, so the size of a result
is known long before it is written. With two extensions `a` and `b` at its ends, one run of codes
`a X b` serves four sets: `X`, `a X`, `X b` and itself.
"""

from typing import NamedTuple

from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.intrinsics import inlined, lean_kernel
from fim_core.native.pointers import pointer

_BEYOND_ANY_MEMORY = 1e15


class FoundSets(NamedTuple):
    """The columns of the result, which `expand` fills in."""

    starts: Int64s
    sizes: Int32s
    counts: Int64s
    codes: Int32s


@inlined
def _choices(among: int, fewest: int, most: int, others: int) -> tuple[float, float]:
    """Return the ways to choose `fewest` to `most` items, and their items with `others` in each."""
    ways, items, binomial = 0.0, 0.0, 1.0
    for chosen in range(min(among, most) + 1):
        # Binomials are symmetric, and a float would not come back exactly from their peak.
        if among - chosen < chosen and chosen >= fewest:
            binomial = 1.0
            for left_out in range(among - chosen):
                binomial = binomial * (among - left_out) / (left_out + 1)
        if chosen >= fewest:
            ways += binomial
            items += binomial * (chosen + others)
            if ways > _BEYOND_ANY_MEMORY:
                break
        binomial = binomial * (among - chosen) / (chosen + 1)
    return ways, items


@lean_kernel
def measure(log: Int32s, min_size: int, max_size: int) -> tuple[float, float]:
    """Return the sets and the codes that `expand` would write."""
    sets, codes, at = 0.0, 0.0, 0
    while at < len(log):
        size, perfect = log[at], log[at + 1]
        ends, fewest, most = min(perfect, 2), min_size - size, max_size - size
        if fewest <= 0 and perfect <= min(most, 40):
            runs = 1 << (perfect - ends)
            sets += runs << ends
            codes += runs * (size + (perfect + ends) / 2)
        else:
            sets += _choices(perfect, fewest, most, size)[0]
            codes += _choices(perfect - ends, fewest - ends, most, size + ends)[1]
        at += 4 + size + perfect
    return sets, codes


@lean_kernel
def expand(
    records: Int32s,
    min_size: int,
    max_size: int,
    item_codes: Int32s,
    table: FoundSets,
    row: int,
    place: int,
    scratch: Int32s,
) -> None:
    """Write the log's sets from this row, and this place among the codes. It overwrites the log."""
    starts, sizes, counts = pointer(table.starts), pointer(table.sizes), pointer(table.counts)
    codes, log, picks = pointer(table.codes), pointer(records), pointer(scratch)
    at = 0
    while at < len(records):
        size, perfect = log[at], log[at + 1]
        count = log[at + 2] | log[at + 3] << 31
        base, extensions = at + 4, at + 4 + size
        at = extensions + perfect
        for cell in range(base, at):
            log[cell] = pointer(item_codes)[log[cell]]
        left, right = int(perfect > 1), int(perfect > 0)
        among = perfect - left - right
        for picked in range(max(0, min_size - size - left - right), among + 1):
            middle = size + picked
            if middle > max_size:
                break
            for pick in range(picked):
                picks[pick] = pick
            while True:
                if left:
                    codes[place] = log[at - 2]
                    place += 1
                for cell in range(size):
                    codes[place + cell] = log[base + cell]
                for pick in range(picked):
                    codes[place + size + pick] = log[extensions + picks[pick]]
                if right:
                    codes[place + middle] = log[at - 1]
                for ends in range(1 << (left + right)):
                    length = middle + (ends >> 1) + (ends & 1)
                    if min_size <= length <= max_size:
                        starts[row] = place - (ends >> 1)
                        sizes[row], counts[row] = length, count
                        row += 1
                place += middle + right

                moved = picked - 1
                while moved >= 0 and picks[moved] == among - picked + moved:
                    moved -= 1
                if moved < 0:
                    break
                first = picks[moved] + 1 - moved
                for pick in range(moved, picked):
                    picks[pick] = first + pick
