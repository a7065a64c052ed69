"""The kernel that applies the three-step rule to baskets, a block at a time.

A block ends before any basket that might need upkeep, and a basket that might be cut has a block to
itself. So the guards act at the same baskets wherever blocks begin. See docs/counter-inside.md.
"""

from typing import Any, NamedTuple

import numpy as np

from fim_core.baskets.dictionary import add_name, code_of
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.native.arrays import Bytes, Int32s, Int64s
from fim_core.native.intrinsics import choose, float_bits, inlined, int64, lean_kernel, prefetch
from fim_core.native.pointers import at, pointer
from fim_core.window.kernels.block import AHEAD, BLOCK_BASKETS, BLOCK_SUBSETS, WIDEST, BlockArrays
from fim_core.window.kernels.candidates import keep_fertile, list_members, list_parents, list_runs
from fim_core.window.kernels.layout import (
    CHUNK,
    LEAST_STARTING_WEIGHT,
    MAX_CANDIDATES,
    NO_CLOCK,
    ItemArrays,
    Records,
    SetArrays,
    hash_name,
    item_load,
    item_rank,
    level_of,
    most_missed,
)
from fim_core.window.kernels.probing import (
    gather_entries,
    list_candidate,
    probe_home_buckets,
    start_sets,
    update_sets,
)

# Why `count_baskets` returned. It has not begun the basket that it stopped at.
DONE, NEEDS_RESCALE, NEEDS_GUARDS, NEEDS_SLOTS, NEEDS_NAMES = range(5)

# Covers the rounding of `missed` to a float32.
_ROUND_UP = 1 + 2.0**-23
_CODES_AHEAD = 256


class BasketArrays(NamedTuple):
    """Baskets, and for each of their codes its item, or -1 until it is looked up."""

    offsets: Int64s
    codes: Int32s
    times: Int64s
    name_offsets: Int32s
    name_bytes: Bytes
    item_of_code: Int32s


@inlined
def _most_subsets(block: BlockArrays, items: int) -> int:
    return int(at(block.most_subsets, min(items, WIDEST + 1)))


@inlined
def _item_named(state: Any, items: ItemArrays, text: Bytes, start: int, length: int) -> int:
    """Return a name's item, which counts 0 if the name is new, or -1 if there is no room for it."""
    name = code_of(text, start, length, items.names)
    if name < 0:
        name = state["names"]
        spare_bytes = len(items.names.name_bytes) - items.names.name_offsets[name]
        if name == len(items.item_of_name) or length > spare_bytes:
            return -1
        add_name(text, start, length, items.names, name)
        state["names"] += 1
        item = items.records[items.item_of_name[name]]
        item["hash"], item["name"], item["length"] = hash_name(text, start, length), name, length
    return int(items.item_of_name[name])


@inlined
def _look_up_items(state: Any, items: ItemArrays, batch: BasketArrays, start: int, end: int) -> int:
    """Find the items of these codes. Return how far there was room for new names."""
    codes, item_of_code = pointer(batch.codes), pointer(batch.item_of_code)
    for position in range(start, end):
        code = codes[position]
        if item_of_code[code] < 0:
            first = int64(batch.name_offsets[code])
            length = batch.name_offsets[code + 1] - first
            item_of_code[code] = _item_named(state, items, batch.name_bytes, first, length)
            if item_of_code[code] < 0:
                return position
        prefetch(pointer(items.records), item_of_code[code])
    return end


@inlined
def _most_starts(
    records: Records, block: BlockArrays, batch: BasketArrays, row: int, gate: float
) -> int:
    """Return the most sets of two items or more that this basket could start."""
    opened = 0
    for position in range(batch.offsets[row], batch.offsets[row + 1]):
        opened += at(records, at(batch.item_of_code, at(batch.codes, position)))["count"] >= gate
    return _most_subsets(block, opened)


@inlined
def _advance(state: Any, settings: Any, step: Any, age: float, time: int, gate: float) -> None:
    """Take in a basket's weight, and note its numbers in `step`, which has its unit."""
    weight = state["unit"] = step["unit"]
    short_weight = state["short_unit"] = np.exp2(age * settings["trend_ratio"])
    if settings["by_time"] and time < state["clock"]:
        age -= (state["clock"] - time) / settings["half_life"]
        weight, short_weight = np.exp2(age), np.exp2(age * settings["trend_ratio"])
    state["baskets"] += 1
    state["clock"] = max(state["clock"], time)
    state["highest_gate"] = max(state["highest_gate"], gate)
    state["weight"] += weight
    state["short_weight"] += short_weight
    state["q_ff"] += short_weight * short_weight
    state["q_fs"] += short_weight * weight
    state["q_ss"] += weight * weight
    step["starts"] = weight >= LEAST_STARTING_WEIGHT * state["unit"]
    if not step["starts"]:
        state["lost"] += weight
        state["late_baskets"] += 1
    step["weight"], step["short_weight"] = weight, short_weight
    step["highest_gate"], step["lost"] = state["highest_gate"], state["lost"]
    step["missed"] = most_missed(step, state["work_gate"], settings["by_time"], int64(1))


@inlined
def _count_items(
    state: Any, records: Records, block: BlockArrays, batch: BasketArrays, row: int, step: Any
) -> tuple[int, int, int]:
    """Count a basket's items. Return how many were tracked, how many fertile, and how many open."""
    codes, item_of_code = pointer(batch.codes), pointer(batch.item_of_code)
    ranks, open_flags = pointer(block.ranks), pointer(block.is_open)
    weight, half, gate = step["weight"], step["half"], step["gate"]
    # `reach` lacks what this block's pairs will add, so compare it as of the block's start.
    first_half = block.steps[0]["half"]
    tracked = fertile = opened = 0
    for position in range(at(batch.offsets, row), at(batch.offsets, row + 1)):
        number = item_of_code[codes[position]] + 0
        item = at(records, number)
        count, reach = item["count"], item["reach"]
        if count >= half:
            is_open = int64(count >= gate)
            item["count"], item["short"] = count + weight, item["short"] + step["short_weight"]
            item["reach"] = np.int64(
                max(float_bits(reach), choose(is_open, float_bits(weight), 0))
            ).view(np.float64)
            ranks[fertile], open_flags[fertile] = item_rank(item["hash"], number), is_open
            fertile += is_open | (reach >= first_half)
            opened += is_open
            tracked += 1
        elif step["starts"]:
            item["count"], item["short"] = weight, step["short_weight"]
            item["missed"], item["reach"] = step["missed"], 0.0
            state["load"] += item_load(item["length"])
    return tracked, fertile, opened


@inlined
def _count_sets(
    state: Any,
    settings: Any,
    records: Records,
    table: SetArrays,
    block: BlockArrays,
    baskets: int,
    parents: int,
    joins: int,
    words: int,
    may_cut: bool,
) -> None:
    """Count the block's sets of each size from 2, given its members as the first parents.

    `joins` is what decides a cut: the pairs of tracked sets, one item smaller, that share a prefix.
    """
    floor = level_of(block.steps[0]["half"])
    for size in range(2, settings["max_size"] + 1):
        if joins > max(min(MAX_CANDIDATES, settings["max_load"] - state["load"]), 0):
            state["cut_baskets"] += 1
            for larger in range(size, settings["max_size"] + 1):
                state["cut"][larger] += block.steps[0]["weight"]
            return
        if parents < size:
            return
        is_last = size == settings["max_size"]
        next_gate = 0.0 if is_last else state["work_gate"][size + 1]
        for basket in range(baskets):
            step = at(block.steps, basket)
            step["missed"] = (
                most_missed(step, state["work_gate"], settings["by_time"], size) * _ROUND_UP
            )
            step["gate"] = max(step["gate"], next_gate)
        total = list_runs(block, size - 1, parents, words, is_last)
        run, left = int64(0), block.runs[0]["fertile"]
        for row in range(min(total, AHEAD)):
            run, left = list_candidate(table, block, row, run, left)
        parents, joins, load = 0, 0, state["load"]
        for start in range(0, total, CHUNK):
            listed = min(CHUNK, total - start)
            matched, run, left = probe_home_buckets(
                table, block, start, start + listed, floor, run, left
            )
            gather_entries(state, table, listed, floor)
            matched = start_sets(state, table, block, size, listed - matched, matched, floor)
            parents = update_sets(
                state, records, table, block, size, matched, floor, may_cut, parents
            )
        state["excess"][size] += state["load"] - load
        if not is_last:
            if may_cut:
                parents, joins = keep_fertile(block, parents)
            list_parents(block, size, parents, words)


@lean_kernel
def count_baskets(
    states: Records,
    settings_record: Records,
    items: ItemArrays,
    table: SetArrays,
    block: BlockArrays,
    batch: BasketArrays,
    row: int,
) -> tuple[int, int]:
    """Count baskets from this row on. Return the row reached, and why it stopped there."""
    state, settings, records = states[0], settings_record[0], items.records
    rows, looked_up = len(batch.offsets) - 1, batch.offsets[row]
    while row < rows:
        # `pending`: the most sets that the baskets taken so far can start.
        # `allowance`: how many more subsets the block can have before one might be cut.
        baskets = members = joins = pending = 0
        words, need = 1, DONE
        allowance = min(BLOCK_SUBSETS, settings["max_load"] - state["load"])
        while row < rows and baskets < BLOCK_BASKETS:
            end = at(batch.offsets, row + 1)
            length = end - at(batch.offsets, row)
            most_load = _most_subsets(block, length) + length * item_load(MAX_ITEM_BYTES)
            if baskets and (most_load > allowance or length > 64 * words):
                break
            if state["load"] + pending >= min(state["next_sweep"], state["next_check"]):
                need = NEEDS_GUARDS
                break
            time = at(batch.times, row) if len(batch.times) else NO_CLOCK
            now = max(state["clock"], time) if settings["by_time"] else state["baskets"]
            if state["baskets"] == 0:
                state["origin"] = now
            age = state["phase"] + (now - state["origin"]) / settings["half_life"]
            if age >= settings["oldest_age"]:
                need = NEEDS_RESCALE
                break
            if looked_up < end:
                ahead = min(end + _CODES_AHEAD, batch.offsets[rows])
                looked_up = _look_up_items(state, items, batch, looked_up, ahead)
                if looked_up < end:
                    need = NEEDS_NAMES
                    break
            step, unit = at(block.steps, baskets), np.exp2(age)
            gate = max(settings["gate_share"] * state["weight"], state["raised_gate"])
            step["unit"], step["half"] = unit, unit / 2
            step["gate"] = max(gate, unit / 2, state["work_gate"][2])
            spare = max(state["room"] - state["load"] - pending, 0)
            if state["room"] < settings["max_load"] and _most_subsets(block, length) > spare:
                most = _most_starts(records, block, batch, row, step["gate"])
                if most > spare:
                    state["reserve"], need = max(state["reserve"], most), NEEDS_SLOTS
                    break

            _advance(state, settings, step, age, time, gate)
            tracked, width, opened = _count_items(state, records, block, batch, row, step)
            if width > WIDEST or settings["max_size"] == 1:
                width = 0
            allowance -= _most_subsets(block, width) + (tracked * (tracked - 1) >> 1)
            allowance -= length * item_load(MAX_ITEM_BYTES)
            words, step["first_member"] = max(words, (width + 63) >> 6), members
            list_members(block, baskets, members, width, words)
            members += width
            joins += tracked * (tracked - 1) >> 1
            pending += _most_subsets(block, opened)
            baskets += 1
            row += 1
        if not baskets:
            return row, need
        _count_sets(
            state, settings, records, table, block, baskets, members, joins, words, allowance < 0
        )
    return rows, DONE
