"""A release's saved counters, published files and topic offsets mean the same today."""

import tarfile
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest

from fim_core import Baskets, DecayingCounter, read_baskets
from fim_service.history.folder import Folder
from fim_service.history.snapshot_baskets import load_itemsets
from fim_service.history.snapshots import find_snapshots
from fim_service.store.history import Snapshots
from tests.brokers import produce
from tests.service.inside import running
from tests.service.talk import counts, get
from tests.stored.shop import (
    BASKETS,
    COMPOSED,
    CONSUMED,
    DECAY,
    DECOMPOSED,
    HALF_LIFE_SECONDS,
    RECORDS,
    ROTATED,
    TIMES,
    publish,
)

ALL = len(BASKETS)
RESPELLED = [sorted({item.replace(DECOMPOSED, COMPOSED) for item in each}) for each in BASKETS]


@pytest.fixture(params=["shop-0.1.0"])
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def expected(setting, baskets=RESPELLED):
    """The counter's rule, for a stream so short that no count falls below a half."""
    fading = 1 - DECAY if setting == "decay" else 0.5 ** (60 / HALF_LIFE_SECONDS)
    tracked = {}
    for basket in baskets:
        before = {items: count * fading for items, count in tracked.items()}
        tracked = dict(before)
        for size in range(1, len(basket) + 1):
            for items in combinations(sorted(basket), size):
                if size == 1 or all(part in before for part in combinations(items, size - 1)):
                    tracked[items] = before.get(items, 0) + 1
    return pytest.approx(tracked)


def true_counts(baskets, fading=1):
    found = Counter()
    for age, basket in enumerate(reversed(baskets)):
        for size in range(1, len(basket) + 1):
            found.update(dict.fromkeys(combinations(basket, size), fading**age))
    return found


def assert_holds_the_shop(counter, itemsets, setting, baskets=RESPELLED):
    """Without the baskets, the count of two spellings has only bounds. The others' are as saved."""
    fading = 1 - DECAY if setting == "decay" else 0.5 ** (60 / HALF_LIFE_SECONDS)
    right, listed = true_counts(baskets, fading), itemsets.to_dict()
    assert listed.keys() == right.keys()
    for items, count in right.items():
        low, high = counter.bounds(items)
        assert low - 1e-9 <= count <= high + 1e-9
        if COMPOSED not in items:
            assert listed[items] == pytest.approx(expected(setting, baskets).expected[items])
    assert listed[(COMPOSED,)] == pytest.approx(right[(COMPOSED,)], abs=1.5)
    assert counter.bounds([DECOMPOSED]) == counter.bounds([COMPOSED])


@pytest.mark.parametrize("setting", ["decay", "half_life"])
def test_a_saved_counter_has_its_counts_and_goes_on_with_its_settings(stored, setting):
    counter = DecayingCounter.from_bytes((stored / f"{setting}.counter").read_bytes())
    assert counter.baskets == ALL
    assert_holds_the_shop(counter, counter.itemsets(), setting)
    counter = DecayingCounter.from_bytes(counter.to_bytes())
    counter.update(Baskets.from_lists(BASKETS[:1], [TIMES[-1] + 60_000]))
    assert_holds_the_shop(counter, counter.itemsets(), setting, RESPELLED + RESPELLED[:1])


@pytest.mark.parametrize("setting", ["decay", "half_life"])
def test_a_saved_view_has_its_counts(stored, setting):
    view = DecayingCounter().view().from_bytes((stored / f"{setting}.view").read_bytes())
    assert view.window.baskets == ALL
    assert_holds_the_shop(view, view.itemsets, setting)


@pytest.mark.usefixtures("without_jobs")
async def test_a_snapshot_has_the_two_spellings_as_one_item(stored):
    async with running(stored / "file-ids", stream="shop", half_life=HALF_LIFE_SECONDS) as service:
        rows = (await service.get("/v1/snapshots/latest/itemsets"))["itemsets"]
    right = {items: n for items, n in true_counts(RESPELLED).items() if n >= 5}
    assert {tuple(row["items"]): row["count"] for row in rows} == right


def test_a_snapshot_without_its_baskets_has_bounds_that_hold(stored):
    folder = Folder(str(stored / "file-ids" / "history"))
    snapshot = find_snapshots(folder, Snapshots()).jobs[-1]
    for file in (stored / "file-ids" / "history").glob("*.parquet"):
        file.unlink()
    table, right = load_itemsets(folder, snapshot), true_counts(RESPELLED)
    assert table.find([DECOMPOSED]) is not None
    for items, count in table.to_dict().items():
        assert count <= right[items] <= table.count_max[table.find(items)]


@pytest.mark.parametrize("ids", ["file", "column"])
def test_a_published_file_that_is_sent_again_counts_nothing_twice(stored, ids, start_service):
    data_dir = (stored / f"{ids}-ids").rename(stored / "data")
    assert read_baskets(data_dir / "history").to_lists() == RESPELLED
    service = start_service(
        "--stream", "shop", "--half-life", f"{HALF_LIFE_SECONDS}s", folder=stored
    )
    for again in ("auto", ids):
        assert "Orders: 0 new," in publish(stored / "orders.csv", service, again)
    assert counts(service) == expected("half_life")
    for row in get(service, "/v1/itemsets", exact=False)["itemsets"]:
        assert row["labels"] == [f"Best {item}" for item in row["items"]]
    assert "not in Unicode's NFC" in service.log


@pytest.mark.usefixtures("without_jobs")
@pytest.mark.parametrize("is_restored", [False, True])
async def test_a_topic_is_read_on_from_its_stored_offsets(stored, mock_kafka, is_restored, restore):
    data_dir, known = stored / "topic", ROTATED if is_restored else CONSUMED
    if is_restored:
        for file in data_dir.glob("*.sqlite*"):
            file.unlink()
        await restore(data_dir)
    # What was counted has another value here, which would show if it were read again.
    again = [('["again"]', *place) for _, *place in RECORDS[:known]]
    mock_kafka.create_topic("baskets")
    produce(mock_kafka.address, "baskets", again + RECORDS[known:])
    async with running(data_dir, kafka=mock_kafka.address, decay=DECAY) as service:
        await service.until(lambda status: status["window"]["baskets"] >= ALL)
        assert await service.counted() == expected("decay")


@pytest.mark.usefixtures("without_jobs")
async def test_a_new_stream_leaves_the_history_to_the_one_that_made_it(stored):
    data_dir = stored / "file-ids"
    for baskets in (0, 1):
        async with running(data_dir) as newcomer:
            assert (await newcomer.get("/v1/status"))["journalled"] == baskets
            await newcomer.post([["tea"]])
        async with running(data_dir, stream="shop", half_life=HALF_LIFE_SECONDS) as service:
            assert await service.counted() == expected("half_life")
    assert (data_dir / "history-default" / "_stream.json").exists()


async def test_a_stream_that_has_lost_its_store_does_not_start_another_history(stored):
    (stored / "file-ids" / "shop.sqlite").unlink()
    async with running(stored / "file-ids", wait=False, stream="shop") as service:
        await service.until(lambda status: "fim restore" in "".join(status["waiting_for"]))


@pytest.mark.usefixtures("without_jobs")
@pytest.mark.parametrize("name", ["topic", "new"])
async def test_no_other_user_can_read_a_store_whether_old_or_new(stored, name):
    async with running(stored / name, decay=DECAY):
        files = (stored / name).glob("default.sqlite*")
        assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 3
