import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fim_core import Baskets, InputError, mine, read_baskets
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader
from tests.public_data import public_file
from tests.reading.export import as_csv


@pytest.mark.parametrize("days", [("2026-03-01 18:00", "2026-03-02 09:00"), ("1/3/26", "2/3/26")])
def test_order_numbers_that_start_again_in_each_file_are_not_joined(save, days):
    paths = [
        save(f"order,item,Sale Date\n1,{item},{day}\n1,jam,{day}\n", f"{item}.csv")
        for item, day in zip(["tea", "oat"], days, strict=True)
    ]
    advice = "'1' .*tea.csv .*oat.csv.* `basket_column=.'order', 'Sale Date'.`"
    for read in (read_baskets, mine):
        with pytest.raises(InputError, match=advice):
            read(paths)
    with pytest.raises(InputError, match=advice):
        list(Reader(paths, ReadingOptions(), memory=1).chunks())
    assert mine(paths, basket_column=["order", "Sale Date"]).to_dict()["jam",] == 2
    assert mine(paths, time_column="none").to_dict()["jam", "oat", "tea"] == 1


def test_order_numbers_that_start_again_in_one_file_are_joined_only_on_request(save):
    path = save("order,item,date\n1,tea,2026-03-01\n2,jam,2026-03-01\n1,oat,2026-03-02\n")
    for read in (read_baskets, mine):
        with pytest.raises(InputError, match=r"`basket_column=.'order', 'date'.`"):
            read(path)
    assert read_baskets(path, merge_orders=True).to_lists() == [["oat", "tea"], ["jam"]]


def test_undated_files_that_share_many_order_numbers_must_be_explained(save):
    paths = [save(f"order,item\n1,{item}\n2,jam\n", f"{item}.csv") for item in ("tea", "oat")]
    for read in (read_baskets, mine):
        with pytest.raises(InputError, match=r"2 orders .*`separate_files=True`.*`merge_orders="):
            read(paths)
    apart = read_baskets(paths, separate_files=True)
    assert apart.to_lists() == [["tea"], ["jam"], ["oat"], ["jam"]]
    assert len(set(apart.ids.to_pylist())) == 4
    assert read_baskets(paths, merge_orders=True).to_lists() == [["oat", "tea"], ["jam"]]


@pytest.mark.parametrize("later", ["02/02/2026 00:01", "", "soon"])
def test_an_order_that_two_files_share_is_joined_unless_its_dates_clearly_differ(save, later):
    paths = [
        save(f"order,item,date\n1,{item},{day}\n", f"{item}.csv")
        for item, day in [("tea", "01/02/2026 23:59"), ("jam", later)]
    ]
    assert mine(paths).to_dict()["jam", "tea"] == 1


def scattered_orders(seed, folder):
    """Writes three files, and returns each order's time and items by the obvious way."""
    rng, expected = random.Random(seed), {}
    items = ["x" + "".join(rng.choices('ab ,"\né', k=rng.randint(0, 70))) + "x" for _ in range(9)]
    for number in range(3):
        rows = []
        for _ in range(150):
            order = rng.randrange(200)
            for _ in range(rng.randint(1, 3)):
                time, quantity = 1_700_000_000 + order * 7 % 31, rng.choice([1, 1, 1, -1])
                rows.append([f"o{order}", rng.choice(items), quantity, time])
                if quantity > 0:
                    expected.setdefault(f"o{order}", (time * 1000, set()))[1].add(rows[-1][1])
        header = ["order", "sku", "qty", "timestamp"]
        if number == 1:
            table = pa.table(dict(zip(header, zip(*rows, strict=True), strict=True)))
            pq.write_table(table, folder / "1.parquet")
        else:
            text = as_csv([header, *rows], lineterminator=rng.choice(["\n", "\r\n"]))
            (folder / f"{number}.csv").write_bytes(text.encode())
    in_order = sorted(expected.items(), key=lambda order: order[1][0])
    return [(order, time, sorted(bought)) for order, (time, bought) in in_order]


@pytest.mark.parametrize(("seed", "memory"), [(0, 8_000), (1, 30_000), (2, 100_000), (3, 1 << 30)])
def test_rows_in_any_order_and_any_file_join_in_any_memory(tmp_path, seed, memory):
    expected, files = scattered_orders(seed, tmp_path), sorted(tmp_path.iterdir())
    options = ReadingOptions(item_separator="none")
    baskets = Reader(files, options, chunk_bytes=1_500, memory=memory).whole()
    found = zip(baskets.ids.to_pylist(), baskets.times.tolist(), baskets.to_lists(), strict=True)
    assert list(found) == expected
    chunks = list(Reader(files, options, chunk_bytes=1_500, memory=memory).chunks())
    assert sorted(Baskets.concat(chunks).to_lists()) == sorted(items for *_, items in expected)
    assert (max(map(len, chunks)) < 30) == (memory < 1 << 30)


def test_the_first_message_with_an_id_wins_in_any_memory(save):
    lines = [json.dumps({"id": n % 300, "items": [n]}) for n in range(900)]
    path = save("\n".join(lines), "orders.jsonl")
    reader = Reader([path], ReadingOptions(), chunk_bytes=8_000, memory=50_000)
    assert reader.whole().to_lists() == [[str(n)] for n in range(300)]
    assert "dropped 600 messages whose id came before" in reader.report.notes[0]


def test_a_members_rows_beside_dates_are_ambiguous():
    with pytest.raises(InputError, match=r"pass `basket_column=.'Member_number', 'Date'.`"):
        read_baskets(public_file("Groceries_dataset.csv"))
