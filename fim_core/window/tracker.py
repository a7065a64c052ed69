"""The counter's state, and its upkeep between baskets: sweeps, growth, eviction and rescaling."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.dictionary import buffers_of
from fim_core.native.arrays import Floats, Int32s
from fim_core.window.items import ItemTable
from fim_core.window.kernels import counting, scanning
from fim_core.window.kernels.block import make_block
from fim_core.window.kernels.layout import (
    LEVELS,
    MAIN_SUMS,
    NO_CLOCK,
    STATE,
    least_count,
    levels_of,
)
from fim_core.window.settings import CounterSettings
from fim_core.window.table import SetHashTable

# Shares of the load limit: eviction starts above the first, and goes down to the second.
_CROWDED, _RELIEVED = 0.9, 0.65
_FIRST_SWEEP, _LEAST_SWEEP_INTERVAL = 256, 4096
_NO_TIMES = np.empty(0, np.int64)
# Each size may start this many times fewer sets than the one before, which bounds their sum.
_FEWER = 3.0
_GATE_FACTOR = 3
# In baskets' worth of `max_work`: how far ahead of its rate a size may get, and how many sets start
# between two checks at least. Pairs get more leeway, since trends and most queries rest on them.
_PAIRS_LEEWAY, _LEEWAY, _LEAST_INTERVAL = 2000, 200, 100
_NEVER = 2**62


class Tracker:
    """Every tracked set with its counts, in units that grow with `state["unit"]`.

    The *load* is the sets tracked at the last sweep plus those started since. It depends on the
    stream alone, and it alone decides when the guards run. So they act at the same baskets
    however the stream was batched and whatever size the table has.
    """

    def __init__(self, settings: CounterSettings) -> None:
        self.settings = settings
        self._settings_record = settings.to_record()
        self._states = np.zeros(1, STATE)
        self.state = self._states[0]
        self.state["unit"] = self.state["short_unit"] = 1.0
        self.state["clock"] = NO_CLOCK
        self.state["next_sweep"] = _FIRST_SWEEP
        self.items = ItemTable(self.state)
        self.table = SetHashTable(settings.max_load, self.state)
        self._block = make_block(0, settings.max_size, 0)
        self._longest = -1
        self.make_room(0)

    @property
    def half(self) -> float:
        """The least count of a tracked set."""
        return float(self.state["unit"]) / 2

    @property
    def floor(self) -> int:
        """The least level of a tracked set."""
        return int(levels_of(self.half))

    @property
    def memory_bytes(self) -> int:
        """The size of the table and the items, slack included."""
        return self.table.nbytes + self.items.nbytes

    def tracked(self) -> tuple[Int32s, int]:
        """Return the tracked items, and the number of larger sets."""
        return self.items.tracked(self.half), self.table.sweep(self.half)

    def count(self, baskets: Baskets) -> None:
        """Count the baskets, in order."""
        if len(baskets.codes) > self._longest:
            self._fit_block(int(baskets.sizes.max()))
        batch = counting.BasketArrays(
            baskets.offsets,
            baskets.codes,
            _NO_TIMES if baskets.times is None else baskets.times,
            *buffers_of(baskets.names),
            np.full(len(baskets.names), -1, np.int32),
        )
        row = 0
        while True:
            row, need = counting.count_baskets(
                self._states,
                self._settings_record,
                self.items.arrays,
                self.table.arrays,
                self._block,
                batch,
                row,
            )
            if need == counting.DONE:
                return
            if need == counting.NEEDS_GUARDS:
                if self.state["load"] >= self.state["next_sweep"]:
                    self._sweep()
                _check_work(self.state, self.settings)
            elif need == counting.NEEDS_SLOTS:
                self.make_room(self.table.sweep(self.half))
            elif need == counting.NEEDS_RESCALE:
                self._rescale(batch, row)
            else:
                self._make_room_for_names(batch, row)

    def _fit_block(self, longest: int) -> None:
        if longest > self._longest:
            self._longest = 1 << longest.bit_length()
            self._block = make_block(self._longest, self.settings.max_size, self.settings.max_load)

    def _make_room_for_names(self, batch: counting.BasketArrays, row: int) -> None:
        codes = batch.codes[batch.offsets[row] : batch.offsets[row + 1]]
        new_bytes = int((batch.name_offsets[codes + 1] - batch.name_offsets[codes]).sum())
        # Room for the batch's other new names too, up to a negligible share of the budget.
        more = min(int((batch.item_of_code < 0).sum()), self.settings.load_limit // 256)
        new_bytes += min(len(batch.name_bytes), 16 * more)
        kept = self.items.tracked(self.half)
        is_forgotten = np.ones(len(self.items.records) + 1, np.bool_)
        is_forgotten[kept] = False
        names = self.items.names_of(kept)
        self.items.replace(self.items.records, kept, names, len(codes) + more, new_bytes)
        batch.item_of_code[is_forgotten[batch.item_of_code]] = -1

    def _rescale(self, batch: counting.BasketArrays, row: int) -> None:
        """Shrink the units by a power of two, which rounds nothing, to fit this row's basket."""
        state = self.state
        now = int(
            state["baskets"] if self.settings.decay else max(state["clock"], batch.times[row])
        )
        age = state["phase"] + (now - int(state["origin"])) / self.settings.half_life
        halvings = math.floor(age)
        factor, short_factor = 2.0**-halvings, 2.0 ** (-halvings * self.settings.trend_ratio)
        state["origin"], state["phase"] = now, age - halvings
        for name in (*MAIN_SUMS, "cut", "work_gate", "swept_below"):
            state[name] *= factor
        state["short_weight"] *= short_factor
        state["q_ff"] *= short_factor * short_factor
        state["q_fs"] *= short_factor * factor
        state["q_ss"] *= factor * factor
        # At most the basket's own units, so that upkeep before it drops nothing that is tracked.
        state["unit"] = state["short_unit"] = 1.0
        for name in ("count", "missed", "reach"):
            self.items.records[name] *= factor
        self.items.records["short"] *= short_factor
        self.table.rescale(factor, short_factor)

    def _sweep(self) -> None:
        limit = self.settings.load_limit
        load, sets = self._weigh()
        if load > _CROWDED * limit:
            self._evict(self.items.tracked(self.half), int(_RELIEVED * limit))
            load, sets = self._weigh()
        self.state["load"] = load
        self.state["next_sweep"] = min(limit, load + max(load // 2, _LEAST_SWEEP_INTERVAL))
        if self.state["reserve"] > load:  # One long basket must not keep a small table large.
            self.state["reserve"] //= 2
        self.make_room(sets)

    def _weigh(self) -> tuple[int, int]:
        """Return the load of all that is tracked, and the number of larger sets."""
        singles, sets = self.tracked()
        return int(self.items.load_of(singles).sum()) + sets, sets

    def make_room(self, sets: int, reindex: bool = False) -> None:
        """Prepare the table, which holds this many sets, for all that can start before a sweep."""
        state = self.state
        room = min(
            max(state["next_sweep"], state["load"]) + state["reserve"], self.settings.max_load
        )
        self.table.make_room(sets, int(max(room - state["load"], 0)), self.half, reindex)
        state["room"] = room

    def weakest_subsets(self) -> Iterator[tuple[Int32s, Floats, NDArray[np.uint16]]]:
        """Yield some entries at a time, their counts, and the lowest level among their subsets."""
        table, records = self.table, self.items.records
        same_code = np.arange(len(records), dtype=np.int32)
        for entries in table.stretches(self.half):
            rows, codes = table.read(entries, same_code, 0)
            levels = np.empty(len(entries), np.uint16)
            scanning.weakest_subsets(table.arrays, records, rows, codes, self.floor, levels)
            yield entries, rows.counts, levels

    def _evict(self, singles: Int32s, target: int) -> None:
        """Raise the gate until the sets whose subsets pass it fit `target`, and drop the others."""
        records = self.items.records
        item_levels = levels_of(records["count"][singles])
        loads = self.items.load_of(singles)
        # Items have no subsets, so as a last resort they go by their own count.
        item_gate = _least_level(np.bincount(item_levels, loads, LEVELS), target * 3 // 4)
        target -= int(loads[item_levels >= item_gate].sum())

        table = self.table
        weakest, sets_by_level = np.zeros(len(table.sets), np.uint16), np.zeros(LEVELS, np.int64)
        for entries, _, levels in self.weakest_subsets():
            weakest[entries] = levels
            sets_by_level += np.bincount(levels, minlength=LEVELS)
        gate = max(_least_level(sets_by_level, target), item_gate)

        np.copyto(table.sets["count"], 0.0, where=weakest < gate)
        table.reindex(self.half)
        for name in ("raised_gate", "highest_gate"):
            self.state[name] = max(self.state[name], least_count(gate) if gate else 0.0)
        if item_gate:
            records["count"][singles[item_levels < item_gate]] = 0
            self.state["lost"] += least_count(item_gate)


def _least_level(load_by_level: np.ndarray, target: int) -> int:
    """Return the least level from which on the load is within `target`."""
    return int(np.count_nonzero(load_by_level[::-1].cumsum() > target))


def _check_work(state: Any, settings: CounterSettings) -> None:
    """Raise the gate of each size whose sets start too fast, and schedule the next check.

    It measures starts, because a gate can stop them and the stream alone fixes their number. A gate
    cannot prevent the updates of a repeated order, so a limit on those would rise without end.
    """
    if settings.max_work is None or settings.max_size == 1:
        state["next_check"] = _NEVER
        return
    sizes = np.arange(2, settings.max_size + 1)
    allowed = (state["baskets"] - state["checked_at"]) * settings.max_work / _FEWER ** (sizes - 2)
    excess = np.maximum(state["excess"][sizes] - allowed, 0)
    leeway = np.where(sizes == 2, _PAIRS_LEEWAY, _LEEWAY) * settings.max_work
    if (excess > leeway).any():
        gates = state["work_gate"][sizes]
        least = max(state["unit"], settings.gate(state))
        raised = np.minimum(np.maximum(gates, least) * _GATE_FACTOR, state["weight"])
        # A gate holds for the larger sizes too.
        state["work_gate"][sizes] = np.maximum.accumulate(np.where(excess > leeway, raised, gates))
    state["excess"][sizes], state["checked_at"] = np.minimum(excess, leeway), state["baskets"]
    interval = max(int((leeway - excess).min()), _LEAST_INTERVAL * settings.max_work)
    state["next_check"] = state["load"] + interval
