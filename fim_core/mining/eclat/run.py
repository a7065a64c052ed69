"""The three stages of Eclat, each spread over threads: the root, the search, and the table."""

import math
from collections.abc import Callable
from itertools import accumulate
from threading import Lock
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.choices import Kind
from fim_core.errors import InputError, TooLargeError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining.eclat.log import FoundSets, expand, measure
from fim_core.mining.eclat.rows import count_items, sort_rows, write_rows
from fim_core.mining.eclat.search import (
    DONE,
    ENTRY,
    LOG_CELLS,
    MAXIMAL,
    NO_ROOM,
    NODE,
    PAUSED,
    Goal,
    NodeStack,
    SearchState,
    lay_out,
    look_ahead,
    search,
)
from fim_core.native.arrays import Int32s, Int64s, writable
from fim_core.native.intrinsics import LANES
from fim_core.native.threads import Threads

_CELLS_WORTH_A_THREAD = 1 << 16
_MOST_RECENT_ROWS = 1 << 18
_FIRST_ENTRIES, _FIRST_WORDS = 1 << 12, 1 << 17
_MOST_WORDS = 1 << 30  # Beyond it, one cell could not point at another.
_BYTES_PER_SET, _BYTES_PER_CODE = 20, 4
_Result = TypeVar("_Result")


class SearchSpec(NamedTuple):
    """Sets of these sizes that are closed or maximal among sets of any size, or all of them."""

    kind: Kind
    min_size: int
    max_size: int


class Root(NamedTuple):
    """The node of the empty set, which all threads read."""

    item_codes: Int32s
    """The code of each frequent item, by its number."""
    min_count: int
    longest: int
    """No frequent set has more items."""
    weights: Int64s
    stack: NodeStack
    nodes: NDArray[Any]


class LogPiece(NamedTuple):
    """A part of a thread's log, and how many sets and codes it expands to."""

    log: Int32s
    goal: Goal
    sets: int
    codes: int


class WorkerPool:
    """The threads of one run of Eclat, and the memory that they may take between them."""

    def __init__(self, threads: int | None, memory: int, most_sets: float = math.inf) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        self._threads = Threads(threads)
        self.threads = self._threads.count
        self.is_stopped = False
        """Set by a failure or by Ctrl-C, after which long work should end."""
        self._memory = memory
        self._bytes_left, self._sets_left = float(memory), most_sets
        self._lock = Lock()

    def run(self, work: Callable[[int], _Result], tasks: int) -> list[_Result]:
        """Call `work` with each number below `tasks`, and return the results in order."""

        def stopping_on_failure(task: int) -> _Result:
            try:
                return work(task)
            except BaseException:
                self.is_stopped = True
                raise

        try:
            return self._threads.map(stopping_on_failure, range(tasks))
        except KeyboardInterrupt:  # It came while this thread was waiting for the others.
            self.is_stopped = True
            raise

    def reserve(self, size: float, sets: float = 0) -> None:
        """Account for bytes that are about to be taken, or refuse them."""
        with self._lock:
            self._bytes_left -= size
            self._sets_left -= sets
            if not (self._bytes_left >= 0 and self._sets_left >= 0):
                raise TooLargeError.for_result(self._memory)


def find(
    baskets: Baskets,
    weights: Int64s | None,
    min_count: int,
    specs: list[SearchSpec],
    pool: WorkerPool,
    counts: Int64s | None = None,
) -> Itemsets:
    """Return the sets of `specs` that reach `min_count`, given whole weights.

    `counts` are the `item_counts` if those are known, with 0 for an item that is not wanted.
    """
    counts = item_counts(baskets, weights) if counts is None else counts
    root = _build_root(baskets, weights, counts, min_count, pool)
    pieces = [piece for spec in specs for piece in _search(root, spec, pool)]
    starts, sizes, count, codes = _write_table(root, pieces, pool)
    return Itemsets(
        starts, sizes, codes, baskets.names, count, count, len(baskets), labels=baskets.labels
    )


def item_counts(baskets: Baskets, weights: Int64s | None) -> Int64s:
    """Return the count of each code."""
    offsets, codes = writable(baskets.offsets, np.int64), writable(baskets.codes, np.int32)
    counts = np.zeros(len(baskets.names), np.int64)
    count_items(offsets, codes, counts[:0] if weights is None else weights, counts)
    return counts


def _build_root(
    baskets: Baskets, weights: Int64s | None, counts: Int64s, min_count: int, pool: WorkerPool
) -> Root:
    """Keep the frequent items, merge equal baskets, and index them."""
    offsets, codes = writable(baskets.offsets, np.int64), writable(baskets.codes, np.int32)
    frequent = np.flatnonzero(counts >= min_count)
    item_codes = frequent[np.argsort(-counts[frequent])].astype(np.int32)
    items = len(item_codes)
    numbers = np.full(len(counts), -1, np.int32)
    numbers[item_codes] = np.arange(items, dtype=np.int32)
    row_weights = np.ones(len(baskets), np.int64) if weights is None else weights.copy()

    # Each thread writes where its baskets would be if all were kept, and the gaps are closed after.
    parts = max(1, min(pool.threads, len(codes) // _CELLS_WORTH_A_THREAD))
    firsts = [*np.searchsorted(offsets, np.arange(parts) * len(codes) // parts), len(baskets)]
    places = [int(offsets[first] + first) for first in firsts]
    stack = _new_stack(items, places[-1] + LANES)

    def write(part: int) -> tuple[int, int]:
        first, end = int(firsts[part]), int(firsts[part + 1])
        return write_rows(
            offsets[first : end + 1],
            codes,
            numbers,
            items + first,
            row_weights[first:end],
            stack.cells[places[part] :],
            np.zeros(min(_MOST_RECENT_ROWS, 1 << (end - first).bit_length()), np.int64),
            np.full(items, -1, np.int32),
        )

    lengths, longest_rows = zip(*pool.run(write, parts), strict=True)
    bounds, longest = [0, *accumulate(lengths)], max(1, *longest_rows)
    for part in range(1, parts):
        stack.cells[bounds[part] : bounds[part + 1]] = stack.cells[places[part] :][: lengths[part]]

    stack.entries["item"] = np.arange(items)[::-1]
    stack.entries["count"] = counts[item_codes[::-1]]
    nodes = np.zeros(1, NODE)
    nodes["last"] = nodes["end"] = items
    while not lay_out(
        items, stack, nodes[0], bounds[-1], row_weights, np.zeros(items + 1, np.int64)
    ):
        stack = _grown(stack, items, int(nodes["top"][0] + nodes["width"][0] + 1), pool)
        nodes["top"] = 0

    def sort(part: int) -> None:
        rows = stack.cells[bounds[part] :]
        sort_rows(rows, lengths[part], items, np.empty(longest + LANES, np.int32))

    pool.reserve(8 * min(int(nodes["top"][0]), places[-1]))  # `_grown` reserved the rest.
    if nodes["width"][0] < 0:
        pool.run(sort, parts)
    return Root(item_codes, min_count, longest, row_weights, stack, nodes)


def _search(root: Root, spec: SearchSpec, pool: WorkerPool) -> list[LogPiece]:
    if spec.min_size > min(spec.max_size, root.longest):
        return []
    sizes, kind = (int(spec.min_size), int(spec.max_size)), get_args(Kind).index(spec.kind)
    goal = Goal(len(root.item_codes), root.min_count, *sizes, kind)
    claimed = np.zeros(1, np.int64)
    nodes = root.nodes.copy()
    if kind == MAXIMAL and nodes["width"][0] > 0:
        look_ahead(root.stack, nodes[0], root.min_count)
    nodes["next"] = -1

    def work(_thread: int) -> list[LogPiece]:
        own = _new_stack(goal.items + _FIRST_ENTRIES, _FIRST_WORDS)
        state = _new_trail(root)
        state.nodes[0] = nodes[0]
        pieces, outcome = [], PAUSED
        while outcome != DONE and not pool.is_stopped:
            outcome, logged = search(goal, root.stack, own, state, root.weights, claimed)
            if logged:
                log = state.log[:logged].copy()
                sets, codes = measure(log, goal.min_size, goal.max_size)
                pool.reserve(log.nbytes + _BYTES_PER_SET * sets + _BYTES_PER_CODE * codes, sets)
                pieces.append(LogPiece(log, goal, round(sets), round(codes)))
            if outcome == NO_ROOM:
                own = _with_more_room(own, state, goal, pool)
        return pieces

    threads = max(1, min(pool.threads, goal.items // 4))
    return [piece for pieces in pool.run(work, threads) for piece in pieces]


def _write_table(root: Root, pieces: list[LogPiece], pool: WorkerPool) -> FoundSets:
    """Write out the sets that the pieces stand for."""
    rows = [0, *accumulate(piece.sets for piece in pieces)]
    places = [0, *accumulate(piece.codes for piece in pieces)]
    # One allocation gets huge pages sooner than four would, and saves most of the page faults.
    starts, count, rest = np.split(
        np.empty(2 * rows[-1] + (rows[-1] + places[-1] + 1) // 2, np.int64),
        [rows[-1], 2 * rows[-1]],
    )
    sizes, codes = np.split(rest.view(np.int32)[: rows[-1] + places[-1]], [rows[-1]])
    table = FoundSets(starts, sizes, count, codes)

    def write(number: int) -> None:
        log, goal, _, _ = pieces[number]
        where = rows[number], places[number], np.empty(root.longest, np.int32)
        expand(log, goal.min_size, goal.max_size, root.item_codes, table, *where)

    pool.run(write, len(pieces))
    return table


def _new_stack(entries: int, words: int) -> NodeStack:
    if words > _MOST_WORDS:
        raise TooLargeError("the baskets are too many for Eclat", "try `algorithm='pcy'` or son")
    memory = np.empty(words, np.int64)
    return NodeStack(np.empty(entries, ENTRY), memory, memory.view(np.int32))


def _grown(stack: NodeStack, entries: int, words: int, pool: WorkerPool) -> NodeStack:
    pool.reserve((entries - len(stack.entries)) * ENTRY.itemsize + 8 * (words - len(stack.words)))
    grown = _new_stack(entries, words)
    grown.entries[: len(stack.entries)] = stack.entries
    grown.words[: len(stack.words)] = stack.words
    return grown


def _with_more_room(own: NodeStack, state: SearchState, goal: Goal, pool: WorkerPool) -> NodeStack:
    state.by_item[:] = 0
    if state.nodes[state.depth[0] + 1]["first"] + goal.items > len(own.entries):
        return _grown(own, 2 * len(own.entries), len(own.words), pool)
    return _grown(own, len(own.entries), 2 * len(own.words), pool)


def _new_trail(root: Root) -> SearchState:
    items, deepest = len(root.item_codes), root.longest + 2
    return SearchState(
        depth=np.zeros(1, np.int64),
        nodes=np.zeros(deepest, NODE),
        chosen=np.empty(deepest, np.int32),
        perfect=np.empty(deepest, np.int32),
        by_item=np.zeros(items + 1, np.int64),
        touched=np.empty(items + 1, np.int32),
        log=np.empty(LOG_CELLS + 4 + deepest, np.int32),
    )
