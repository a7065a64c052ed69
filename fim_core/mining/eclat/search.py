"""Eclat's depth-first search.

A node is an itemset with the baskets that hold it, cut down to the items that are frequent among
them: its entries. Where these are sparse, each entry lists the rows that it occurs in; where they
are dense, it has a bitmap of them. An item that is in all of a node's baskets is a perfect
extension: it changes no count below that node, so it is set aside and not searched.

Items are numbered from the most frequent. Rows lie end to end in `cells`: a head, which is
`goal.items` plus the row's place in `weights`, then the items in ascending order. A head is above
any item, so it also ends the row before it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.intrinsics import (
    LANES,
    choose,
    copy_lanes,
    count_bits,
    extract_bits,
    fetch_and_increment,
    inlined,
    int64,
    lanes_below,
    lean_kernel,
    lowest_bit,
    prefetch_lanes,
)
from fim_core.native.pointers import pointer

ALL, CLOSED, MAXIMAL = range(3)
DONE, PAUSED, NO_ROOM, _PRUNED = range(4)
LOG_CELLS = 1 << 16
_WORK_PER_CALL = 1 << 25
_MOST_BITS_PER_ROW = 16

# The entry's occurrences are `cells[start:stop]`, or its bitmap begins at `words[start]`.
ENTRY = np.dtype([(name, np.int64) for name in ("item", "count", "start", "stop")])
NODE = np.dtype(
    [
        ("size", np.int64),  # Items chosen on the way here.
        ("perfect", np.int64),  # Perfect extensions found on the way here.
        ("first", np.int64),  # Entries are first..end, and children come from next..last. Those
        ("next", np.int64),  # before next only tell whether a set is closed or maximal.
        ("last", np.int64),
        ("end", np.int64),
        ("width", np.int64),  # Words in a bitmap, or -1 for occurrence lists.
        ("weights", np.int64),  # Where each bit's weight is among the words, or -1 if all are 1.
        ("top", np.int64),  # The first free word.
    ]
)


class Goal(NamedTuple):
    """Which sets the search is for."""

    items: int
    min_count: int
    min_size: int
    max_size: int
    kind: int


class NodeStack(NamedTuple):
    """A stack of nodes' data. `words` and `cells` are the same memory."""

    entries: NDArray[Any]
    words: Int64s
    cells: Int32s


class SearchState(NamedTuple):
    """The position of one thread's search, and its scratch space."""

    depth: Int64s
    nodes: NDArray[Any]
    chosen: Int32s
    perfect: Int32s
    by_item: Int64s
    """All zero between steps. Its last element absorbs the writes for heads."""
    touched: Int32s
    log: Int32s
    """Records: two sizes, a count's low and high 31 bits, a set, and its perfect extensions."""


@inlined
def _common_weight(words: Any, one: int, other: int, node: Any) -> int:
    """Return the weight of the rows that are in both bitmaps."""
    total = 0
    if node.weights < 0:
        for at in range(node.width):
            total += count_bits(words[one + at] & words[other + at])
        return total
    for at in range(node.width):
        both = words[one + at] & words[other + at]
        while both:
            total += words[node.weights + 64 * at + lowest_bit(both)]
            both &= both - 1
    return total


@inlined
def _rarest_first(entries: NDArray[Any], node: Any) -> None:
    for unsorted in range(node.next + 1, node.end):
        entry, at = entries[unsorted], unsorted
        item, count, start = entry.item, entry.count, entry.start
        while at > node.next and entries[at - 1].count > count:
            entries[at] = entries[at - 1]
            at -= 1
        entry = entries[at]
        entry.item, entry.count, entry.start = item, count, start


@lean_kernel
def lay_out(
    items: int, stack: NodeStack, node: Any, stop: int, row_weights: Int64s, scratch: Int64s
) -> bool:
    """Index the rows from the node's top to cell `stop`, in the cheaper way, if there is room."""
    entries, words, cells = stack.entries, pointer(stack.words), pointer(stack.cells)
    weights, by_item = pointer(row_weights), pointer(scratch)
    start, ends = 2 * node.top, node.end - node.first
    rows = weight = pairs = head = 0
    for at in range(start, stop):
        cell = cells[at]
        is_head = cell >= items
        by_item[choose(is_head, items, cell)] += 1
        rows += is_head
        weight += choose(is_head, weights[choose(is_head, cell - items, 0)], 0)
        head = choose(is_head, at, head)
        pairs += at - head
    cells[stop] = items
    # A row of small whole weight takes that many bits, so that counting bits is enough.
    is_weighted = weight > _MOST_BITS_PER_ROW * rows
    width = ((rows if is_weighted else weight) + 63) // 64
    free = stop // 2 + 1

    if ends * ends / 2 * (width + 8) > 8 * pairs + 24 * (stop - start):
        node.width, node.top = -1, free + (stop - start + LANES) // 2 + 1
        if node.top > len(stack.words):
            return False
        by_item[items], place = 2 * free, 2 * free + 1
        for at in range(node.first, node.end):
            entry = entries[at]
            entry.start, entry.stop = place, place + by_item[entry.item]
            by_item[entry.item], place = place, entry.stop
        for at in range(start, stop):
            item = choose(cells[at] < items, cells[at], items)
            head = choose(item == items, at, head)
            cells[by_item[item]] = head
            by_item[item] += item < items
    else:
        node.width, node.weights = width, free + ends * width if is_weighted else -1
        node.top = free + ends * width + rows * is_weighted
        if node.top + width > len(stack.words):
            return False
        for at in range(free, node.top):
            words[at] = 0
        for at in range(node.first, node.end):
            entries[at].start = by_item[entries[at].item] = free + (at - node.first) * width
        bit = word = mask = 0
        for at in range(start, stop):
            cell = cells[at]
            if cell >= items:
                bits = weights[cell - items]
                if is_weighted:
                    words[node.weights + bit], bits = bits, 1
                word, mask = bit >> 6, ~(-2 << min(bits - 1, 63)) << (bit & 63)
                bit += bits
            else:
                place = by_item[cell]
                words[place + word] |= mask
                for spilled in range(64 * word + 64, bit, 64):
                    words[place + (spilled >> 6)] |= ~(-2 << min(bit - spilled - 1, 63))
        _rarest_first(entries, node)
    by_item[items] = 0
    for at in range(node.first, node.end):
        by_item[entries[at].item] = 0
    return True


@inlined
def _is_worth_data(goal: Goal, node: Any) -> bool:
    """Tell whether the node's children have anything left to count."""
    has_pairs = node.end > node.next and node.end - node.first > 1
    return bool(has_pairs and (goal.kind != ALL or node.size + 1 < goal.max_size))


@inlined
def _project(
    goal: Goal,
    source: NodeStack,
    own: NodeStack,
    state: SearchState,
    chosen: Any,
    child: Any,
    weights: Int64s,
) -> int:
    """Make the child of a node with occurrence lists, by counting the rows of the chosen entry."""
    rows, cells = pointer(source.cells), pointer(own.cells)
    counts, touched = pointer(state.by_item), pointer(state.touched)
    items, start = goal.items, 2 * child.top
    bound = chosen.item if goal.kind == ALL else items
    stop, last = start, chosen.stop - 1
    # A loop for each row would mispredict its end. So rows are copied whole, and if most weigh 1,
    # that much is counted in one run over the copies.
    usual = int64(chosen.count < 2 * (chosen.stop - chosen.start))
    for occurrence in range(chosen.start, last + 1):
        if stop + len(state.chosen) + LANES > len(own.cells):
            return NO_ROOM
        prefetch_lanes(rows, rows[min(occurrence + 12, last)])
        at = int64(rows[occurrence])
        cells[stop] = rows[at]
        size = whole = 1
        while size == whole:
            copy_lanes(cells, stop + whole, rows, at + whole)
            size += lowest_bit(~lanes_below(rows, at + whole, bound))
            whole += LANES
        stop += size
        rest = pointer(weights)[rows[at] - items] - usual
        if rest:
            for place in range(at + 1, at + size):
                counts[rows[place]] += rest
    for at in range(start, stop if usual else start):
        counts[min(cells[at], items)] += 1

    # Go through the items or the cells, whichever are fewer. A listed item's count turns negative.
    counts[items] = counts[chosen.item] = frequent = 0
    for at in range(min(bound, stop - start)):
        item = at if bound <= stop - start else min(cells[start + at], items)
        count = counts[item]
        is_frequent = count >= goal.min_count
        counts[item] = choose(is_frequent, -count, min(count, 0))
        touched[frequent] = item
        frequent += is_frequent
    outcome = DONE
    for is_open in range(goal.kind == ALL, 2):
        child.next = child.end
        for at in range(frequent):
            item = touched[at]
            if (item < chosen.item) != is_open:
                continue
            if -counts[item] < chosen.count:
                own.entries[child.end].item, own.entries[child.end].count = item, -counts[item]
                child.end += 1
            elif is_open:
                state.perfect[child.perfect] = item
                child.perfect += 1
            else:
                outcome = _PRUNED
            counts[item] = 0
    if outcome == _PRUNED or not _is_worth_data(goal, child):
        return outcome

    # Keep the entries' items, and the rows that still hold a pair, without a branch to mispredict.
    counts[items] = 1
    for at in range(child.first, child.end):
        counts[own.entries[at].item] = 1
    cells[stop] = items
    left = kept = head = start
    for at in range(start, stop + 1):
        cells[left] = cell = cells[at]
        left += counts[min(cell, items)]
    for at in range(start, left):
        cell = cells[at]
        is_head = cell >= items
        kept = choose(is_head & (kept - head < 3), head, kept)
        head = choose(is_head, kept, head)
        cells[kept] = cell
        kept += 1
    for at in range(child.first, child.end):
        counts[own.entries[at].item] = 0
    return DONE if lay_out(items, own, child, kept - 1, weights, state.by_item) else NO_ROOM


@inlined
def _intersect(
    goal: Goal, source: NodeStack, own: NodeStack, state: SearchState, node: Any, child: Any
) -> int:
    """Make the child of a node with bitmaps, by intersecting the next entry with the others."""
    bitmaps, words = pointer(source.words), pointer(own.words)
    chosen = source.entries[node.next]
    mine, width = chosen.start, node.width
    for at in range(node.next + 1 if goal.kind == ALL else node.first, node.end):
        if at == node.next:
            child.next = child.end
            continue
        other = source.entries[at]
        count = _common_weight(bitmaps, mine, other.start, node)
        if count < chosen.count:
            entry = own.entries[child.end]
            entry.item, entry.count, entry.start = other.item, count, other.start
            child.end += count >= goal.min_count
        elif at < node.next:
            return _PRUNED
        else:
            state.perfect[child.perfect] = other.item
            child.perfect += 1
    if not _is_worth_data(goal, child):
        return DONE
    _rarest_first(own.entries, child)

    # Squeezing out the rows that the child lacks pays if many intersections are to come.
    ends, rows, is_weighted = child.end - child.first, 0, node.weights >= 0
    if child.top + (ends + 1 + 64 * is_weighted) * width + 1 > len(own.words):
        return NO_ROOM
    if is_weighted:
        child.weights = child.top
        for at in range(width):
            left = bitmaps[mine + at]
            while left:
                words[child.top + rows] = bitmaps[node.weights + 64 * at + lowest_bit(left)]
                left &= left - 1
                rows += 1
        child.top += rows
    squeeze = is_weighted or (ends >= 8 and width >= 4 and chosen.count < 44 * width)
    if squeeze and not is_weighted:
        rows = _common_weight(bitmaps, mine, mine, node)
    child.width = (rows + 63) // 64 if squeeze else width
    for at in range(child.first, child.end):
        entry = own.entries[at]
        theirs, place = entry.start, child.top
        entry.start = child.top
        child.top += child.width
        if not squeeze:
            for word in range(width):
                words[place + word] = bitmaps[theirs + word] & bitmaps[mine + word]
            continue
        filled = pending = 0
        for word in range(width):
            mask = bitmaps[mine + word]
            packed, shift = extract_bits(bitmaps[theirs + word], mask), filled & 63
            words[place + (filled >> 6)] = pending = pending | packed << shift
            filled += count_bits(mask)
            spilled = np.int64(np.uint64(packed) >> np.uint64(1) >> np.uint64(63 - shift))
            pending = choose(shift + count_bits(mask) >= 64, spilled, pending)
        words[place + (filled >> 6)] = pending
    return DONE


@lean_kernel
def look_ahead(stack: NodeStack, node: Any, min_count: int) -> None:
    """If the last entries are frequent together, only the first of them leads to a maximal set.

    It takes the spare bitmap at the node's top.
    """
    entries, words = stack.entries, pointer(stack.words)
    for at in range(node.width):
        words[node.top + at] = -1
    for last in range(node.end - 1, node.next - 1, -1):
        for at in range(node.width):
            words[node.top + at] &= words[entries[last].start + at]
        if last < node.end - 1 and _common_weight(words, node.top, node.top, node) < min_count:
            break
        node.last = last + 1


@lean_kernel
def search(
    goal: Goal,
    root: NodeStack,
    own: NodeStack,
    state: SearchState,
    weights: Int64s,
    claimed: Int64s,
) -> tuple[int, int]:
    """Search for a while. Return DONE, PAUSED or NO_ROOM (in `own`), and the length of the log.

    Threads share `root`, and take its children in turn through `claimed`.
    """
    nodes, log = state.nodes, pointer(state.log)
    depth, logged, work, outcome = state.depth[0], 0, 0, PAUSED
    while logged < LOG_CELLS and work < _WORK_PER_CALL:
        node, child = nodes[depth], nodes[depth + 1]
        if node.next < 0:
            node.next = fetch_and_increment(pointer(claimed), 0)
        if node.next >= node.last:
            if depth == 0:
                outcome = DONE
                break
            depth -= 1
            continue
        source = own if depth else root
        chosen = source.entries[node.next]
        state.chosen[node.size] = chosen.item
        child.size, child.perfect = node.size + 1, node.perfect
        child.first = child.next = child.end = node.end if depth else 0
        child.top, child.width, child.weights = node.top if depth else 0, 0, -1

        made = DONE
        if child.first + node.end - node.first > len(own.entries):
            made = NO_ROOM
        elif goal.kind == ALL and child.size == goal.max_size:
            pass
        elif node.width < 0:
            made = _project(goal, source, own, state, chosen, child, weights)
            work += 64 * (chosen.stop - chosen.start)
        else:
            made = _intersect(goal, source, own, state, node, child)
            work += (node.end - node.first) * node.width * (1 if node.weights < 0 else 16)
        if made == NO_ROOM:
            outcome = NO_ROOM
            break
        node.next = node.next + 1 if depth else -1
        work += 64

        size = child.size + child.perfect
        if made == _PRUNED or (goal.kind != ALL and size > goal.max_size):
            continue
        if size >= goal.min_size and (goal.kind != MAXIMAL or child.first == child.end):
            log[logged] = child.size if goal.kind == ALL else size
            log[logged + 1] = size - log[logged]
            log[logged + 2], log[logged + 3] = chosen.count & 0x7FFFFFFF, chosen.count >> 31
            for at in range(size):
                item = state.chosen[at] if at < child.size else state.perfect[at - child.size]
                log[logged + 4 + at] = item
            logged += 4 + size
        if child.next < child.end and size + child.end - child.next >= goal.min_size:
            child.last = child.end
            if goal.kind == MAXIMAL and child.width > 0:
                look_ahead(own, child, goal.min_count)
            depth += 1
    state.depth[0] = depth
    return outcome, logged
