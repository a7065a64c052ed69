"""Damaged stored bytes are refused, or else what they hold is counted and found rightly."""

import math
import random
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import msgspec
import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from fim_core import Baskets, DecayingCounter, InputError, Itemsets
from fim_core.baskets import sealing
from fim_core.baskets.arrow import string_array
from fim_core.baskets.ragged import offsets_of
from fim_core.window import saved
from fim_core.window.view import View
from fim_service.ingest.deduplicator import Deduplicator, DeduplicatorState
from fim_service.store.chunk import Chunk
from fim_service.store.records import Entry, Head, baskets_of
from tests.hardening.fuzzing import assert_clear, damaged, fuzzed
from tests.reading.decoded import decoded
from tests.window import frames, naive

SETTINGS = [{"decay": 0.01}, {"half_life": "1m"}]
WHOLE_EDGES = [0, 1, -1, 2, 17, 2**28, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63)]
EDGES = [*WHOLE_EDGES, 0.5, 1e-300, 1e18, 1e300, math.inf, math.nan]


def shop(count, start=0):
    rng = random.Random(start)
    lists = [rng.sample("abcdefg", rng.randrange(6)) for _ in range(count)]
    numbers = range(start, start + count)
    ids = [f"o-{number}" for number in numbers]
    return Baskets.from_lists(lists, [1000 * n for n in numbers], ids, {"a": "Apple"})


@cache
def counter_of(kind):
    counter = DecayingCounter(**SETTINGS[kind], memory="1MiB")
    counter.update(shop(400))
    counter.update(Baskets.from_lists([["x", "y"]] * 20, [400_000] * 20))
    return counter


def bodies_of(kind):
    return frames.bodies_of(counter_of(kind))


def load(loader, data):
    try:
        return loader(data)
    except InputError as error:
        assert_clear(error)
        return None


def query(itemsets):
    """Every way to a count gives the one in the set's own row, or a clear refusal."""
    counts = itemsets.to_dict()
    assert len(counts) == len(itemsets)
    assert all(len(set(items)) == len(items) for items in counts)
    assert (itemsets.count <= itemsets.count_max).all()
    for items in [("a",), ("a", "b"), ("b", "c", "d")]:
        row = itemsets.find(items)
        assert counts.get(items) == (None if row is None else itemsets.count[row])
    chosen = {items: count for items, count in counts.items() if "a" in items and "b" not in items}
    assert itemsets.filter(contains=["a"], exclude=["b"]).to_dict() == chosen
    assert itemsets.closed().top(5).to_dict().items() <= counts.items()
    assert itemsets.maximal().to_dict().items() <= counts.items()
    load(lambda sets: sets.recommend(["a", "c"], min_count=0), itemsets)
    for rule in (
        load(lambda sets: sets.rules(include_redundant=False).top(5).to_rows(), itemsets) or ()
    ):
        assert rule["count"] == counts[tuple(sorted([*rule["antecedent"], *rule["consequent"]]))]


def assert_counts_by_the_rule(baskets, **settings):
    counter = DecayingCounter(**settings)
    load(counter.update, baskets)
    if not counter.baskets:
        return
    ages = np.arange(len(baskets)) * -math.log2(1 - settings.get("decay", 0))
    if "half_life" in settings:
        ages = [(int(time) - int(baskets.times[0])) / 60_000 for time in baskets.times]
    expected = naive.three_steps(map(set, baskets.to_lists()), ages, 4)
    assert counter.itemsets().to_dict() == pytest.approx(expected)
    query(counter.view().itemsets)


def load_and_use(bodies):
    """Loads the frames under checksums that are right, and goes on counting."""
    counter = load(DecayingCounter.from_bytes, frames.with_right_checksums(bodies))
    if counter is None:
        return
    query(counter.view().itemsets)
    before, window = counter.itemsets().to_dict(), counter.window
    # One basket of every item must add 1 to every set that survives the decay.
    names = [items[0] for items in before if len(items) == 1]
    everything = np.array([0, len(names)]), np.arange(len(names), dtype=np.int32)
    counter.update(Baskets(*everything, string_array(names), np.array([window.clock_ms or 0])))
    fade, after = (counter.window.weight - 1) / window.weight, counter.itemsets().to_dict()
    kept = {items: count * fade + 1 for items, count in before.items() if count * fade > 0.501}
    assert {items: after.get(items) for items in kept} == pytest.approx(kept)

    counter.update(shop(300, 401))
    counter.update(Baskets.from_lists([[n, n + 1, "a"] for n in range(99)], [800_000] * 99))
    query(counter.view().itemsets)
    counter.bounds(["a", "b"])
    counter.to_bytes()


@fuzzed
@given(st.data())
def test_a_damaged_checkpoint_is_refused(data):
    whole = counter_of(0).to_bytes()
    changed = data.draw(damaged([whole]))
    assert (load(DecayingCounter.from_bytes, changed) is None) == (changed != whole)


@fuzzed
@given(st.data(), st.integers(0, 1), st.integers(0, 4))
def test_damage_under_a_right_checksum_is_refused_or_harmless(data, kind, frame):
    bodies = bodies_of(kind)
    bodies[frame] = data.draw(damaged([bodies[frame]]))
    load_and_use(bodies)


def numbers_in(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from numbers_in(inner) if isinstance(inner, dict | list) else [(value, key)]


@fuzzed
@given(st.randoms(use_true_random=True), st.integers(0, 1))
def test_a_number_of_the_header_at_an_extreme_is_refused_or_harmless(rng, kind):
    first, *rest = bodies_of(kind)
    header = msgspec.msgpack.decode(first)
    numbers = [at for at in numbers_in(header) if not isinstance(at[0], list) or at[1] < 4]
    holder, key = rng.choice(numbers)
    holder[key] = rng.choice(EDGES if isinstance(holder[key], float) else WHOLE_EDGES)
    note(f"{key} = {holder[key]}")
    load_and_use([msgspec.msgpack.encode(header), *rest])


@pytest.mark.parametrize("frame", [2, 3, 4])
def test_a_checkpoint_that_lists_a_set_twice_is_refused(frame):
    bodies = bodies_of(0)
    sets = np.frombuffer(bodies[frame], saved.SAVED_SET).copy()
    sets[1] = sets[0]
    bodies[frame] = sets.tobytes()
    assert load(DecayingCounter.from_bytes, frames.with_right_checksums(bodies)) is None


@pytest.mark.parametrize("pair", range(3))
def test_a_checkpoint_in_which_a_set_counts_more_than_any_of_its_subsets_is_refused(pair):
    counter = DecayingCounter()
    counter.update([["a", "b", "c"]] * 9)
    bodies = frames.bodies_of(counter)
    pairs = np.frombuffer(bodies[2], saved.SAVED_SET).copy()
    pairs["count"][pair] = 1
    bodies[2] = pairs.tobytes()
    assert load(DecayingCounter.from_bytes, frames.with_right_checksums(bodies)) is None


def load_damaged(data, loader, to_bytes):
    """Every checksum passes here, since the checks behind it must hold too."""
    with patch.object(sealing, "xxh3_64_digest", lambda _: bytes(8)):
        return load(loader, data.draw(damaged([to_bytes()])))


@fuzzed
@given(st.data(), st.integers(0, 3))
def test_any_damage_to_a_view_a_snapshot_or_a_record_is_refused(data, kind):
    view = counter_of(1).view(30)
    stored = [view, view.itemsets, Entry(0, 9, 0.0, shop(9).to_bytes()), Head("id", end=9)][kind]
    whole = stored.to_bytes()
    changed = data.draw(damaged([whole]))
    assert (load(type(stored).from_bytes, changed) is None) == (changed != whole)


@fuzzed
@given(st.data())
def test_a_damaged_view_is_refused_or_harmless(data):
    if view := load_damaged(data, View.from_bytes, counter_of(1).view(30).to_bytes):
        query(view.itemsets)
        view.bounds(["a", "b", "c"])
        view.trends.rows()


@fuzzed
@given(st.data())
def test_a_damaged_snapshot_is_refused_or_harmless(data):
    found = counter_of(0).itemsets(0.1)
    counts = found.count.astype(np.int64)  # As a miner gives them.
    whole = replace(found, count=counts, count_max=counts)
    if itemsets := load_damaged(data, Itemsets.from_bytes, whole.to_bytes):
        query(itemsets)


@fuzzed
@given(st.data(), st.integers(0, 1))
def test_a_damaged_journal_entry_is_refused_or_harmless(data, kind):
    def whole():
        return Entry(0, 9, 0.0, shop(9).to_bytes(), {"file": [(0, 9)]}).to_bytes()

    if baskets := load_damaged(data, lambda raw: baskets_of([Entry.from_bytes(raw)] * 4), whole):
        assert_counts_by_the_rule(baskets, **SETTINGS[kind])


runs = st.lists(st.lists(st.integers(0, 4), max_size=6), min_size=1, max_size=30)
names = st.lists(st.sampled_from("abc"), min_size=5, max_size=5) | st.just(list("abcde"))


def columns_of(runs, names):
    codes = np.array([code for run in runs for code in run], np.int32)
    return offsets_of(np.array(list(map(len, runs)))), codes, string_array(names)


@fuzzed
@given(runs, names)
def test_stored_sets_with_repeats_and_gaps_are_refused_or_harmless(runs, names):
    offsets, codes, names = columns_of(runs, names)
    counts, sizes = np.arange(len(runs)) % 4.0 + 1, np.diff(offsets).astype(np.int32)
    made = Itemsets(offsets[:-1], sizes, codes, names, counts, counts + 1, 9.0, 4)
    if itemsets := load(Itemsets.from_bytes, made.to_bytes()):
        query(itemsets)


@fuzzed
@given(runs, names)
def test_stored_baskets_with_repeats_are_refused_or_harmless(runs, names):
    if baskets := load(Baskets.from_bytes, Baskets(*columns_of(runs * 4, names)).to_bytes()):
        assert_counts_by_the_rule(baskets, decay=1e-4)


@fuzzed
@given(st.data(), st.integers(0, 1))
def test_damaged_ids_are_refused(data, at):
    seen = Deduplicator(digests=bytes(range(32)))
    batch = decoded([{"items": [], "id": "o-1"}, {"fim": 1, "items": [], "file": "file"}])
    seen.admit(Chunk.of(batch.baskets, batch.provenance))
    chunks = list(seen.saved().chunks())
    chunks[at] = data.draw(damaged([chunks[at]]))
    if loaded := load(DeduplicatorState.from_chunks, iter(chunks)):
        assert loaded == seen.saved()
