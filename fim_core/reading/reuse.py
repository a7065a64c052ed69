"""Noticing that one number stands for different orders, which must not become one basket."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.native.arrays import Int32s, Int64s
from fim_core.parsing.units import some
from fim_core.reading.account import Account
from fim_core.reading.column_names import listed, named
from fim_core.reading.options import ReadingOptions
from fim_core.reading.parts import FILE_SHIFT, Part

STORE = "=store"
"""The segment that carries an order's store until it is joined. No user's name has a =."""

_MINUTE = 60_000
# How far apart an order's rows may lie. An export that is cut in two parts them by moments, a
# table in a restaurant orders for a few hours, and a visit to a web shop may last much of a day.
ACROSS_FILES, _IN_A_FILE, _IN_A_VISIT = 10 * _MINUTE, 180 * _MINUTE, 720 * _MINUTE
_MANY = 0.2


def time_gaps(times: Int64s, others: Int64s) -> tuple[Int64s, Int64s]:
    """Return the rows whose times are known and differ, and by how much at least, however read."""
    rows = np.flatnonzero((times[:, 0] != others[:, 0]) | (times[:, 1] != others[:, 1]))
    times, others = times[rows], others[rows]
    are_known = (times >= 0) & (others >= 0)
    gaps = np.where(are_known, np.abs(times - others), np.iinfo(np.int64).max).min(axis=1)
    return rows[are_known.any(axis=1)], gaps[are_known.any(axis=1)]


class Reuse:
    """Stops the reading, unless the user has said that the rows belong together."""

    def __init__(self, accounts: Sequence[Account], options: ReadingOptions) -> None:
        self._accounts, self._options = accounts, options
        self.note: str | None = None

    def check_times(self, part: Part, owners: Int32s, whole: Part, ids: pa.StringArray) -> None:
        """`part` has pieces of the baskets in `whole`, which are at `owners`."""
        rows, gaps = time_gaps(part.times_or_blanks(), whole.times_or_blanks().take(owners, axis=0))
        firsts, others = whole.places[owners[rows]] >> FILE_SHIFT, part.places[rows] >> FILE_SHIFT
        if not len(rows) or not (shape := self._accounts[firsts[0]].shape):
            return
        limits = np.where(firsts == others, _IN_A_FILE, ACROSS_FILES)
        is_far = gaps >= (_IN_A_VISIT if named(shape.keys, "(?:session|cart).*") else limits)
        if self._options.basket_column:
            is_far &= firsts != others
        for at in np.flatnonzero(is_far)[:1]:
            first, other = self._accounts[firsts[at]], self._accounts[others[at]]
            shape = first.shape or shape
            apart = f"If they are two orders, pass {_columns(*shape.keys, *shape.when)}"
            together = _columns(*shape.keys)
            if first is not other:
                apart += ", or `separate_files=True` if the numbers start again in each file"
                together += " `time_column='none'`"
            raise InputError(
                f"basket {ids[owners[rows[at]]].as_py()!r} has one time in {first.name} and "
                f"another{f' in {other.name}' * (first is not other)}, {_span(gaps[at])} apart. "
                f"{apart}; if it is one, {together}"
            )

    def check_stores(
        self, stores: Segment, places: Int64s, owners: Int32s, whole: Part, ids: pa.StringArray
    ) -> None:
        """Each piece of a basket in `whole` has one of `stores`, `places` and `owners`."""
        own = stores.grouped(owners, len(whole)).codes.take(owners)
        rows = np.flatnonzero((stores.codes >= 0) & (stores.codes != own))
        are_across = (places[rows] ^ whole.places[owners[rows]]) >> FILE_SHIFT != 0
        for row in rows[np.argsort(~are_across, kind="stable")[:1]]:
            account, is_across = self._accounts[places[row] >> FILE_SHIFT], are_across.any()
            assert account.shape
            keys, column = account.shape.keys, str(account.shape.store)
            two = [stores.values[code].as_py() for code in (own[row], stores.codes[row])]
            problem = (
                f"basket {ids[owners[row]].as_py()!r} has both {listed(two, ' and ')} in "
                f"{column!r}. If they are two orders, pass {_columns(column, *keys)}"
            )
            options = self._options
            if not options.basket_column or (is_across and options.time_column != "none"):
                together = _columns(*keys)
                if is_across:
                    together += " `time_column='none'`"
                raise InputError(f"{account.name}: {problem}; if it is one, {together}")
            self.note = self.note or f"{problem[0].upper()}{problem[1:]}."

    def check_files(self, joined: int) -> None:
        """Cutting an export into files parts few orders. Without a clock, that is all to go by."""
        files, options = self._accounts, self._options
        is_many = joined >= max(1, len(files), _MANY * sum(file.baskets for file in files))
        shapes = [file.shape for file in files if file.shape and file.shape.keys]
        is_timed = all(shape.has_clock for shape in shapes)
        if is_many and not (is_timed or options.basket_column or options.time_column):
            raise InputError(
                f"{some(joined, 'order')} are in several files. If the numbers start again in "
                f"each, pass `separate_files=True`; if not, {_columns(*shapes[0].keys)}"
            )


def _columns(*names: str) -> str:
    return " ".join(f"`basket_column={name!r}`" for name in dict.fromkeys(names))


def _span(milliseconds: int) -> str:
    minutes = int(milliseconds) // _MINUTE
    if minutes < 120:
        return some(minutes, "minute")
    return some(minutes // 60, "hour") if minutes < 48 * 60 else some(minutes // 1440, "day")
