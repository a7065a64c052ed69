"""One export through every command."""

import json
import shlex

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EXPORT = """Order;SKU;Description;Quantity;Date;Store
17850;007;Tea;1;14/03/2026;Leeds
2;7;Jam;1;02/03/2026;York
17850;7;Jam;2;14/03/2026;Leeds
3;007;Tea;-1;03/03/2026;York
4;007;Tea;1;20/03/2026;York
"""
COUNTS = {("007",): 2, ("7",): 2, ("007", "7"): 1}


@pytest.fixture
def export(tmp_path):
    path = tmp_path / "export.csv"
    path.write_text(EXPORT, "utf-16")
    return path


def counts_of(rows):
    return {tuple(row["items"]): round(row["count"]) for row in rows}


def sent(scripted):
    return [message for _, lines in scripted.requests for message in lines]


@pytest.mark.parametrize("way", ["mine", "url", "kafka"])
def test_a_file_gives_the_same_baskets_every_way(fim, export, way, request):
    if way == "mine":
        rows = json.loads(fim("mine", export, "--format", "json").out)["itemsets"]
    else:
        to = []
        if way == "kafka":
            to = ["--kafka", request.getfixturevalue("broker")]
            to += ["--topic", request.getfixturevalue("topic")]
        service = request.getfixturevalue("start_service")(*to)
        assert fim("publish", export, *(to or ["--url", service.url])).status == 0
        service.wait_for_baskets(3)
        rows = httpx.get(f"{service.url}/v1/itemsets?exact=true").json()["itemsets"]
    assert counts_of(rows) == COUNTS
    assert {label for row in rows for label in row["labels"]} == {"Tea", "Jam"}


def test_other_baskets_of_the_same_file_are_no_duplicates(fim, export, start_service):
    url = start_service().url

    def publish(*options):
        return fim("publish", export, "--url", url, *options).out

    assert "1 accepted, 0 duplicates" in publish("--where", "store=leeds")
    assert "2 accepted, 0 duplicates" in publish("--where", "store=york")
    assert "0 accepted, 2 duplicates" in publish("--where", "Store=York", "--item-column", "SKU")
    assert "0 accepted, 3 duplicates" in publish()
    assert "3 accepted, 0 duplicates" in publish("--ids", "file", "--ignore", "none")


def test_files_are_sent_in_time_order_and_keep_their_ids_beside_others(fim, scripted, export):
    later = export.with_name("rotated.parquet")
    times = pa.array([1_773_000_000_000, 1_773_900_000_000], pa.timestamp("ms", "UTC"))
    columns = {"seq": [0, 1], "time": times, "id": ["a", "b"], "items": [["x"], []]}
    pq.write_table(pa.table(columns), later)
    for options in (["--ids", "column", later], ["--ids", "file", later], ["--ids", "file"]):
        assert fim("publish", export, "--url", scripted.url, *options).status == 0
    by_column, together, alone = (lines for _, lines in scripted.requests)
    assert [message["id"] for message in by_column] == ["2", "a", "17850", "b", "4"]
    assert [message["n"] for message in together] == [0, 0, 1, 1, 2]
    assert together[::2] == alone
    assert alone[0]["time"] == 1_772_409_600_000
    assert not any("id" in message for message in together)


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("order,item,date\n1,tea,01/02/2026\n", [], "--day-first"),
        ("tea,jam\n", ["--ids", "column"], "--basket-column or --id-path"),
    ],
)
def test_nothing_is_sent_without_clear_times_and_ids(
    fim, scripted, orders, text, options, complaint
):
    orders.write_text(text)
    done = fim("publish", orders, "--url", scripted.url, *options)
    assert (done.status, scripted.requests) == (2, [])
    assert complaint in done.err


def test_a_flag_settles_the_dates_either_way(fim, scripted, orders):
    orders.write_text("order,item,date\n1,tea,01/02/2026\n")
    for flag in ("--day-first", "--no-day-first"):
        fim("publish", orders, "--url", scripted.url, flag)
    assert [message["time"] for message in sent(scripted)] == [1769904000000, 1767312000000]


def test_a_preview_shows_the_baskets_and_every_bad_row(fim, export):
    export.write_text(EXPORT + ";7;Jam;1;20/03/2026;York\n5;[red]\x1b;Oat;1;21/03/2026;York\n6;7\n")
    done = fim("preview", export)
    assert done.status == 0
    for expected in [
        "4 baskets; items in 'SKU'",
        "dates have the day first",
        "17850   2026-03-14T00:00:00Z   Leeds   007 (Tea) + 7 (Jam)",
        r"[red]\x1b (Oat)",
        "line 7: the column 'Order' is blank",
        "line 9: it has 2 cells",
    ]:
        assert expected in done.out
    assert fim("mine", export).status == 2
    skipping = fim("mine", export, "--skip-bad-rows")
    assert (skipping.status, "line 7" in skipping.err, "line 9" in skipping.err) == (0, True, True)


def test_a_preview_reads_only_the_start_of_a_long_file(fim, orders):
    orders.write_text("order,item\n" + "1,tea\n" * 2_000_000 + "2,jam,oat\n")
    done = fim("preview", orders)
    assert "Only the first rows" in done.out
    assert "Nothing was rejected" in done.out


def test_preview_points_out_fees_and_letter_case_with_options_that_work(fim, tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text(
        "order,sku,description\n1,47566b,Bunting\n1,POST,POSTAGE\n1,47566B,Bunting\n2,M,Manual\n"
        "2,47566b,Bunting\n3,BANK CHARGES,Bank Charges\n3,85168B,CARRIAGE CLOCK\n"
    )
    lines = fim("preview", path).out.splitlines()
    assert "Letter case alone splits 1 item: 47566b and 47566B" in lines
    advice = [
        word for line in lines if line[:3] == "To " for word in shlex.split(line.split(":")[1])
    ]
    rows = json.loads(fim("mine", path, *advice, "--format", "json").out)["itemsets"]
    assert counts_of(rows) == {("47566B",): 2, ("85168B",): 1}
    assert "\nTo " not in fim("preview", path, *advice).out
