import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_128_digest

from fim_core import Baskets, InputError
from fim_core.baskets.hashing import hash_items, hash_texts
from fim_core.io.stores import NO_STORE
from fim_service.ingest.deduplicator import Deduplicator, DeduplicatorState
from fim_service.ingest.file_places import FilePlaces
from fim_service.ingest.recent_ids import RecentIds
from fim_service.store.chunk import Chunk
from tests.reading.decoded import decoded


def with_ids(*ids):
    batch = decoded({"items": [], "id": each} for each in ids)
    return Chunk.of(batch.baskets, batch.provenance)


def from_files(places, **fields):
    published = {"fim": 1, "items": [], **fields}
    batch = decoded(published | {"file": file, "n": n, "last": n == 12} for file, n in places)
    return Chunk.of(batch.baskets, batch.provenance)


def plain_hash(text):
    def mix(value):
        value = (value + 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    data = text.encode()
    state = mix(len(data))
    for at in range(0, len(data) + 1, 8):
        state = mix(state ^ int.from_bytes(data[at : at + 8], "little"))
    return state


@given(st.lists(st.text(max_size=20)))
def test_hashes_are_those_that_streams_have_stored(texts):
    hashes = hash_texts(pa.array(["cut off", *texts])[1:]).view(np.uint64)
    assert hashes.tolist() == list(map(plain_hash, texts))


def test_the_hash_of_a_basket_is_the_sum_of_its_items():
    lists = [["a", "b"], [], ["b", "a"], ["b"]]
    hashes = hash_items(Baskets.from_lists(lists)).view(np.uint64)
    assert hashes.tolist() == [sum(map(plain_hash, items)) % 2**64 for items in lists]


ROWS = st.tuples(st.none() | st.integers(0, 40), st.integers(NO_STORE, 3))


@given(st.lists(st.tuples(st.lists(ROWS, max_size=60), st.booleans())), st.sampled_from([4, 36]))
def test_ids_act_as_a_list_that_forgets_a_block_at_a_time(batches, kept):
    ids, naive, blocks = RecentIds(kept, block_ids=4), [], {}

    def is_new(id, store):
        stores = {its_store for its_id, its_store in naive if its_id == id}
        return not stores or (store != NO_STORE and not stores & {store, NO_STORE})

    for rows, is_reloaded in batches:
        columns = (
            pa.array([None if id is None else str(id) for id, _ in rows], pa.string()),
            np.array([row[1] for row in rows], np.int64),
        )
        assert ids.admit(*columns, dry_run=True).tolist() == [is_new(*row) for row in rows]
        expected = []
        for row in rows:
            expected.append(is_new(*row))
            if expected[-1] and row[0] is not None:
                naive = [*naive[4 * (len(naive) == kept + 4) :], row]
        assert ids.admit(*columns).tolist() == expected
        assert len(ids) == len(naive)
        if is_reloaded:
            blocks = {block: ids.block(block) for block in ids.full_blocks} | blocks
            saved, ids = ids.saved(), RecentIds(kept, block_ids=4)
            for block in saved.blocks:
                ids.load_block(saved, block, blocks[block])
            ids.load(saved)


def test_it_is_known_how_late_the_forgotten_ids_were():
    deduplicator, horizons = Deduplicator(RecentIds(kept=2, block_ids=2)), []
    for id, time in zip("abcdefg", [10, 30, 20, 40, 50, 60, 70], strict=True):
        deduplicator.admit(with_ids(id))
        deduplicator.ids.date(time)
        horizons.append(deduplicator.ids.forgotten_until)
    assert horizons == [None] * 4 + [30, 30, 40]


def test_only_the_latest_files_are_kept():
    deduplicator = Deduplicator(files=FilePlaces(files_kept=2))
    deduplicator.admit(from_files((file, 0) for file in "abc"))
    assert deduplicator.admit(from_files((file, 0) for file in "bca")).tolist() == [
        False,
        False,
        True,
    ]


PLACES = st.lists(st.tuples(st.sampled_from("xy"), st.integers(0, 11)), max_size=8)


@given(st.lists(st.tuples(PLACES, PLACES)))
def test_places_in_files_act_as_a_set(batches):
    deduplicator, naive = Deduplicator(), set()
    for batch, retracted in batches:
        is_new = deduplicator.admit(from_files(batch)).tolist()
        assert is_new == [it not in {*naive, *batch[:at]} for at, it in enumerate(batch)]
        deduplicator.files.mark(None, from_files(retracted).provenance, is_taken=False)
        naive = naive.union(batch).difference(retracted)
        deduplicator = Deduplicator(
            files=FilePlaces(DeduplicatorState.from_chunks(deduplicator.saved().chunks()).files)
        )
    starts = {(file, n) for file, n in naive if (file, n - 1) not in naive}
    assert sum(map(len, deduplicator.files.ranges().values())) == len(starts)


def test_the_last_basket_of_a_file_stands_for_all_later_ones():
    deduplicator = Deduplicator()
    assert deduplicator.admit(from_files([("x", 12), ("x", 13), ("x", 3)])).tolist() == [
        True,
        False,
        True,
    ]
    assert deduplicator.admit(from_files([("x", 14), ("x", 4)])).tolist() == [False, True]


@pytest.mark.parametrize("ids", [("a", None), (None, "a")])
def test_a_file_counts_once_with_ids_and_without(ids):
    deduplicator = Deduplicator()
    assert [deduplicator.admit(from_files([("x", 0)], id=id))[0] for id in ids] == [True, False]


def test_ids_that_only_a_released_checkpoint_has_stay_known():
    deduplicator = Deduplicator(digests=xxh3_128_digest(b"b") + xxh3_128_digest(b"a"))
    deduplicator = Deduplicator(
        digests=DeduplicatorState.from_chunks(deduplicator.saved().chunks()).digests
    )
    assert deduplicator.admit(with_ids("a", None, "b", "c")).tolist() == [False, True, False, True]


def test_a_block_that_is_missing_or_damaged_is_noticed():
    deduplicator = Deduplicator(RecentIds(block_ids=1))
    deduplicator.admit(with_ids("a"))
    for data in (None, deduplicator.ids.block(0)[::-1]):
        with pytest.raises(InputError, match="damaged"):
            RecentIds(block_ids=1).load_block(deduplicator.ids.saved(), 0, data)
