"""How alike two spellings of an order are. Each function takes pairs, side by side."""

from datetime import tzinfo
from enum import IntEnum

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import hash_items, hash_texts
from fim_core.baskets.moments import from_local
from fim_core.baskets.provenance import is_time
from fim_core.native.arrays import Bools, Floats, Int64s
from fim_service.ingest.order_keys import MINUTE, SPREAD
from fim_service.ingest.stored_orders import REACH
from fim_service.store.chunk import Chunk

_QUARTER, _HOUR, DAY = 15 * MINUTE, 60 * MINUTE, 24 * 60 * MINUTE
_FEW_HOURS, _WIDEST_ZONE = 3 * _HOUR, 14 * _HOUR


class Distance(IntEnum):
    """Between two orders' times."""

    HOURS = 0
    UNKNOWN = 1
    """One has no time, or only the other's date."""
    ZONE = 2
    """Another time zone would explain it."""
    FOREIGN_DATE = 3
    """One may be the other's date, in a zone that is not the stream's."""
    DAYS = 4


def distances(marks: Int64s, others: Int64s, zone: tzinfo) -> Int64s:
    are_timed = is_time(marks) & is_time(others)
    marks, others = np.where(are_timed, marks, 0), np.where(are_timed, others, 0)
    gaps = np.abs(marks - others)
    is_date = is_date_of(marks, others, zone) | is_date_of(others, marks, zone)
    is_shifted = (gaps <= _WIDEST_ZONE + MINUTE) & ((gaps + MINUTE) % _QUARTER < 2 * MINUTE)
    may_be_date = (np.minimum(marks, others) % _QUARTER == 0) & (gaps % _HOUR != 0) & (gaps < REACH)
    tests = {
        Distance.UNKNOWN: ~are_timed | is_date,
        Distance.HOURS: gaps <= _FEW_HOURS,
        Distance.ZONE: is_shifted,
        Distance.FOREIGN_DATE: may_be_date,
    }
    return np.select(list(tests.values()), list(tests), Distance.DAYS)


def is_date_of(dates: Int64s, times: Int64s, zone: tzinfo) -> Bools:
    """Tell where the first is the midnight, in UTC or in `zone`, of the day of the second."""
    days, found = (dates + DAY // 2) // DAY * DAY, np.zeros(len(dates), np.bool_)
    if len(rows := np.flatnonzero(dates % _QUARTER == 0)):
        # East of UTC+12, a midnight is nearer to the day before.
        day = np.where(
            from_local(days[rows] + DAY, zone) == dates[rows], days[rows] + DAY, days[rows]
        )
        start, stop = from_local(day, zone), from_local(day + DAY, zone)
        own, other = dates[rows], times[rows]
        is_local = (start <= other) & (other < stop) & ((own == start) | (own == day))
        found[rows] = is_local | ((own == day) & (other // DAY * DAY == day))
    return found


def is_rounded(times: Int64s, others: Int64s) -> Bools:
    """Tell where the first is the second, or that without its seconds or their fraction."""
    gaps = np.abs(times - others)
    to_minute = (times % MINUTE == 0) & (gaps < MINUTE)
    return np.asarray((gaps == 0) | ((times % 1000 == 0) & (gaps < 1000)) | to_minute)


def agree(orders: Chunk, others: Chunk) -> Bools:
    """Tell where most items, or the money, or the time of day speak for one order."""
    marks, other_marks = orders.provenance.marks, others.times
    has_clock = orders.provenance.is_timed & (marks % _QUARTER != 0) & (other_marks % _QUARTER != 0)
    alike = has_clock & (is_rounded(marks, other_marks) | is_rounded(other_marks, marks))
    alike |= have_same_items(orders.baskets, others.baskets)
    if len(rows := np.flatnonzero(~alike)):
        own, other = orders.baskets.take(rows), others.baskets.take(rows)
        totals = _sums(own, own.values), _sums(other, other.values)
        alike[rows] = share_most_items(own, other) | ((totals[0] != 0) & np.isclose(*totals))
    return np.asarray(alike)


def have_same_items(baskets: Baskets, others: Baskets) -> Bools:
    return np.asarray(hash_items(baskets) == hash_items(others))


def share_most_items(baskets: Baskets, others: Baskets) -> Bools:
    lines, _ = shared_lines(baskets, others)
    shared = np.bincount(baskets.offsets.searchsorted(lines, "right") - 1, minlength=len(baskets))
    return np.asarray(2 * shared >= baskets.sizes + others.sizes - shared)


def shared_lines(baskets: Baskets, others: Baskets) -> tuple[Int64s, Int64s]:
    """Return the places, among the codes of both, of the items that a pair shares."""
    keys = [
        hash_texts(it.names).take(it.codes) + np.repeat(np.arange(len(it)) * SPREAD, it.sizes)
        for it in (baskets, others)
    ]
    _, own, other = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    return own, other


def _sums(baskets: Baskets, numbers: Floats | None) -> Floats:
    if numbers is None:
        return np.zeros(len(baskets))
    owners = np.repeat(np.arange(len(baskets)), baskets.sizes)
    return np.bincount(owners, np.nan_to_num(numbers), len(baskets)).astype(np.float64)
