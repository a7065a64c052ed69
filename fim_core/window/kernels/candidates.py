"""A block's candidates: the sets whose subsets are all fertile, found without probing for those.

For each parent, a bit mask over the basket's members says which of them extend it to a fertile set.
The candidates of the next size are the bits that the masks of a set's subsets have in common.
See docs/counter-inside.md.
"""

from typing import Any

from fim_core.native.intrinsics import (
    choose,
    count_below,
    count_bits,
    inlined,
    int64,
    lowest_bit,
    opaque,
)
from fim_core.native.pointers import at, pointer
from fim_core.window.kernels.block import (
    BASKET_SHIFT,
    HASH_BITS,
    LAST_MASK,
    PARENT_SHIFT,
    ROW_MASK,
    BlockArrays,
)
from fim_core.window.kernels.layout import ITEM_MASK, make_key

_LAST_RANK = 2**63 - 1


@inlined
def basket_of(place: int) -> int:
    return place >> BASKET_SHIFT & 0xFFFF


@inlined
def _clear(masks: Any) -> None:
    masks["fertile"] = masks["open"] = masks["end"] = 0


@inlined
def list_members(block: BlockArrays, basket: int, first: int, width: int, words: int) -> None:
    """Put a basket's members in order, as the parents of pairs and children of the empty set."""
    ranks, is_open = pointer(block.ranks), pointer(block.is_open)
    members, parents, masks = pointer(block.members), block.parents[1], block.masks[0]
    for lane in range(8):
        ranks[width + lane] = _LAST_RANK
    word = 0
    while word < words:
        own, here = at(masks, basket * words + word), max(min(width - 64 * word, 64), 0)
        own["fertile"], own["open"] = choose(here >> 6, -1, (1 << (here & 63)) - 1), 0
        own["end"] = first + 64 * word + here
        word = opaque(word + 1)
    for member in range(width):
        # Sorting by counting has no branch to mispredict, and costs less than the pairs will.
        rank, position, other = ranks[member], 0, 0
        while other < width:
            position += count_below(ranks, other, rank)
            other = opaque(other + 8)
        members[first + position] = rank & (HASH_BITS | ITEM_MASK)
        parent = at(parents, first + position)
        parent["code"], parent["key"] = rank & HASH_BITS, make_key(2, rank & ITEM_MASK, 0)
        place = basket << PARENT_SHIFT | basket << BASKET_SHIFT | position << 1
        parent["place"] = place | is_open[member]
        own = at(masks, basket * words + (position >> 6))
        own["open"] |= is_open[member] << (position & 63)


@inlined
def list_parents(block: BlockArrays, size: int, tracked: int, words: int) -> None:
    """Make the fertile sets of this size parents, and note them in masks."""
    parents, masks = block.parents[size & 1], block.masks[(size + 2) % 3]
    previous, fertile, opened = -1, 0, 0
    for row in range(tracked):
        found = at(block.tracked, row)
        candidate, is_open = at(block.candidates, found >> 2 & ROW_MASK), found & 1
        parent, place = at(parents, row), candidate["place"]
        parent["code"], parent["place"] = candidate["code"] & HASH_BITS, place & -2 | is_open
        parent["key"] = make_key(size + 1, found >> 32, 0)
        # Siblings are neighbours, and a mask grows faster in a register than in memory.
        last = place >> 1 & LAST_MASK
        own = (place >> PARENT_SHIFT) * words + (last >> 6)
        is_same, previous = -int64(own == previous), own
        fertile = fertile & is_same | 1 << (last & 63)
        opened = opened & is_same | is_open << (last & 63)
        at(masks, own)["fertile"], at(masks, own)["open"] = fertile, opened
        at(masks, own)["end"] = row + 1


@inlined
def keep_fertile(block: BlockArrays, tracked: int) -> tuple[int, int]:
    """Drop from `block.tracked` what is not fertile. Return the sets left, and the joins of all."""
    found = pointer(block.tracked)
    kept = joins = siblings = previous = 0
    for row in range(tracked):
        parent = at(block.candidates, found[row] >> 2 & ROW_MASK)["place"] >> PARENT_SHIFT
        siblings, previous = siblings & -int64(parent == previous), parent
        joins += siblings
        siblings += 1
        found[kept] = current = found[row]
        kept += current >> 1 & 1
    return kept, joins


@inlined
def list_runs(block: BlockArrays, size: int, rows: int, words: int, is_last: bool) -> int:
    """Find which members extend each of the parents of this size. Return how many do in all."""
    if not is_last:
        for row in range(rows * words):
            _clear(at(block.masks[size % 3], row))
    # Given constants, LLVM drops the inner loops, which halves the cost.
    if words == 1 and size == 1:
        return _list_runs(block, int64(1), rows, int64(1))
    if words == 1 and size == 2:
        return _list_runs(block, int64(2), rows, int64(1))
    if words == 1 and size == 3:
        return _list_runs(block, int64(3), rows, int64(1))
    return _list_runs(block, size, rows, words)


@inlined
def _list_runs(block: BlockArrays, size: int, rows: int, words: int) -> int:
    parents, runs = block.parents[size & 1], block.runs
    subsets, parent_subsets = pointer(block.subsets[size & 1]), pointer(block.subsets[~size & 1])
    subset_masks, smaller_masks = block.masks[(size + 2) % 3], block.masks[(size + 1) % 3]
    listed = total = 0
    for row in range(rows):
        place = at(parents, row)["place"]
        prefix, last = place >> PARENT_SHIFT, place >> 1 & LAST_MASK
        subsets[row * size] = prefix
        own_word, later = last >> 6 if words > 1 else 0, -2 << (last & 63)
        for word in range(own_word, words):
            masks = at(subset_masks, prefix * words + word)
            fertile, opened = masks["fertile"] & later, masks["open"] & -(place & 1)
            # The other subsets are those of the prefix, each with the last item added.
            for other in range(1, size):
                smaller = parent_subsets[prefix * (size - 1) + other - 1]
                masks = at(smaller_masks, smaller * words + own_word)
                subset = masks["end"] - count_bits(masks["fertile"] & -1 << (last & 63))
                subsets[row * size + other] = subset
                fertile &= at(subset_masks, subset * words + word)["fertile"]
                opened &= at(subset_masks, subset * words + word)["open"]
            run, basket = at(runs, listed), basket_of(place)
            step = at(block.steps, basket)
            run["fertile"], run["open"] = fertile, opened & -step["starts"]
            run["code"] = at(parents, row)["code"]
            run["first_member"] = step["first_member"] + 64 * word
            run["place"] = row << PARENT_SHIFT | basket << BASKET_SHIFT | 64 * word << 1
            listed += fertile != 0
            total += count_bits(fertile)
            later = -1
    # A last, full run lets `write_candidate` work ahead past the end.
    at(runs, listed)["fertile"], at(runs, listed)["first_member"] = -1, 0
    return total


@inlined
def write_candidate(block: BlockArrays, row: int, current: int, left: int) -> tuple[int, int]:
    """Write the candidate for the lowest bit `left` of the `current` run. Return what is next."""
    run, following = at(block.runs, current), at(block.runs, current + 1)["fertile"]
    bit = lowest_bit(left)
    code = run["code"] + at(block.members, run["first_member"] + bit)
    place = run["place"] + 2 * bit + (run["open"] >> bit & 1)
    candidate = at(block.candidates, row)
    candidate["code"], candidate["place"] = code, place
    left &= left - 1
    return current + (left == 0), choose(left, left, following)
