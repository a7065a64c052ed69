"""Reading a part of the history."""

import random

import pytest
from msgspec.structs import replace

from fim_core import Baskets
from fim_core.baskets.provenance import Provenance
from fim_service.history.chunks import EVERYTHING, read_chunks, read_range
from fim_service.history.folder import Folder
from fim_service.history.rotated import RotatedFileBuilder, Seal
from fim_service.store.chunk import Chunk
from fim_service.store.history import FileIndex
from fim_service.store.records import Head

GROUP, GROUPS_A_FILE, FILES = 10, 3, 4
COUNT = GROUP * GROUPS_A_FILE * FILES


def rows_of(baskets):
    blanks = [None] * len(baskets)
    stores = baskets.segments["store"].to_list() if baskets.segments else blanks
    columns = baskets.to_lists(), baskets.times.tolist(), baskets.ids.to_pylist(), stores
    return list(zip(*columns, baskets.value_lists() or blanks, strict=True))


@pytest.fixture
def history(tmp_path):
    """Times rise with the numbers, but for one late basket."""
    rng, folder, files = random.Random(0), Folder(str(tmp_path)), []
    lists = [rng.sample("abcdef", rng.randint(0, 4)) for _ in range(COUNT)]
    baskets = Baskets.from_lists(
        lists,
        [5 if n == 95 else n for n in range(COUNT)],
        [f"o-{n}" if n % 2 else None for n in range(COUNT)],
        {"a": "Apple"},
        {"store": rng.choices(["x", "y", None], k=COUNT)},
        [rng.choices([1.5, 2, None], k=len(items)) for items in lists],
    )
    whole = Chunk.of(baskets, Provenance.of_marks(baskets.times))
    for start in range(0, COUNT, GROUP * GROUPS_A_FILE):
        builder, end = RotatedFileBuilder(["store", "b"]), start + GROUP * GROUPS_A_FILE
        for at in range(start, end, GROUP):
            builder.add(whole[at : at + GROUP])
        file, data = builder.finish(Seal.new(start, Head("store", end=end, clock=COUNT), {}), {})
        folder.write(file.name, data)
        files.append(file)
    return folder, files, baskets


@pytest.mark.parametrize("threads", [1, 3])
def test_each_chunk_has_the_baskets_of_its_numbers(history, threads):
    folder, files, baskets = history
    chunks = list(read_chunks(folder, files, threads=threads))
    assert [chunk.numbers[0] for chunk in chunks] == list(range(0, COUNT, GROUP))
    assert rows_of(Chunk.concat(chunks).baskets) == rows_of(baskets)
    some = read_range(folder, FileIndex(files), 13, 77, EVERYTHING)
    assert rows_of(Baskets.concat(list(some))) == rows_of(baskets[13:77])
    assert chunks[0].baskets.labels == {"a": "Apple"}


@pytest.mark.parametrize(
    ("since", "until", "starts"),
    [(39, 50, [30, 40, 90]), (None, 5, [0]), (5, 6, [0, 90]), (110, None, [110]), (120, None, [])],
)
def test_only_row_groups_that_can_hold_a_period_are_read(history, since, until, starts):
    folder, files, _ = history
    undated = [replace(file, earliest=None, latest=None) for file in files]
    for listed in (files, undated):
        chunks = read_chunks(folder, listed, since=since, until=until)
        assert [chunk.numbers[0] for chunk in chunks] == starts


def test_a_file_outside_the_period_is_not_opened(history):
    folder, files, _ = history
    for file in (files[0], files[2]):
        folder.delete(file.name)
    assert len(list(read_chunks(folder, files, since=30, until=60))) == 4


def test_only_the_wanted_columns_are_read(history):
    folder, files, baskets = history
    bare = next(read_chunks(folder, files, ["items"])).baskets
    assert bare.to_lists() == baskets[:GROUP].to_lists()
    assert (bare.times, bare.ids, bare.values, bare.segments, bare.labels) == (
        None,
        None,
        None,
        {},
        {},
    )
    stores = next(read_chunks(folder, files, ["segments"])).baskets
    assert stores.to_lists() == [[]] * GROUP
    assert stores.segments["store"].to_list() == baskets[:GROUP].segments["store"].to_list()
