"""Whose baskets hold a set. A basket without a customer counts as a customer of its own."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.itemsets.bitmaps import Scan, Scanner, fill, intersect
from fim_core.itemsets.counted import CountedSets
from fim_core.native.arrays import Floats, Int64s, writable
from fim_core.native.intrinsics import lean_kernel, lowest_bit

_MOST_BYTES = 1 << 27
_TALLY = np.dtype(
    [
        *[(name, np.int64) for name in ("customers", "last_customer")],
        *[(name, np.float64) for name in ("last_weight", "by_customer", "by_basket")],
    ]
)


class Crowds(NamedTuple):
    """For each set."""

    customers: Int64s
    design_effect: Floats
    """How many times the variance of its count grows, since customers come again: Σn² / Σn.

    With weights, it is the sum of the customers' squared weights over that of the baskets'.
    """


def crowds_of(sets: CountedSets, source: BasketSource) -> Crowds:
    """The baskets have their customers as `customer_keys`."""
    tallies, scanner = np.zeros(len(sets), _TALLY), Scanner(sets)
    for baskets in _by_customer(source):
        keys = keys_of(baskets)
        _tally(scanner.of(baskets), np.argsort(keys), keys, tallies)
    effects, squares = np.ones(len(sets)), tallies["by_basket"]
    np.divide(tallies["by_customer"], squares, out=effects, where=squares > 0)
    return Crowds(tallies["customers"], effects)


def keys_of(baskets: Baskets) -> Int64s:
    if baskets.customer_keys is None:
        return np.zeros(len(baskets), np.int64)
    return writable(baskets.customer_keys, np.int64)


def _by_customer(source: BasketSource) -> Iterator[Baskets]:
    """Yield all baskets in parts that fit the memory, each customer's in one. Each takes a pass."""
    chunks = source.map(lambda chunk: chunk.select("weights", "customer_keys"))
    parts = math.ceil(sum(chunk.nbytes for chunk in chunks) / _MOST_BYTES)
    if parts <= 1:
        yield chunks.whole()
        return
    for part in range(parts):
        held = []
        for chunk in chunks:
            keys = keys_of(chunk)
            held.append(chunk.take(np.where(keys, keys, np.arange(len(chunk))) % parts == part))
        yield Baskets.concat(held)


@lean_kernel
def _tally(scan: Scan, rows: Int64s, keys: Int64s, tallies: NDArray[Any]) -> None:
    """`rows` are in the order of their customers."""
    step = 64 * len(scan.common)
    for first in range(0, len(rows), step):
        block = rows[first : first + step]
        fill(scan, block)
        for number in range(len(tallies)):
            if not intersect(scan, number):
                continue
            tally = tallies[number]
            for word, bits in enumerate(scan.common):
                while bits:
                    row = block[64 * word + lowest_bit(bits)]
                    if not keys[row] or keys[row] != tally.last_customer:
                        tally.customers += 1
                        tally.last_customer, tally.last_weight = keys[row], 0.0
                    weight = scan.weights[row]
                    tally.by_customer += weight * (2 * tally.last_weight + weight)
                    tally.by_basket += weight * weight
                    tally.last_weight += weight
                    bits &= bits - 1
