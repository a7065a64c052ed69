"""Where the reader stops or warns, the option that it names gives the right baskets."""

import json

import pandas as pd
import pytest

from fim_core import InputError, mine, read_baskets
from tests.reading.brought import INPUTS, SIX, follow, pairs, stop, stopped
from tests.reading.export import as_csv

LINES = [(order, item) for order, items in enumerate(SIX, 1) for item in items]
NUMBERED = as_csv([order, *items] for order, items in enumerate(SIX, 1))
PADDED = as_csv([order, *items, "", ""][:4] for order, items in enumerate(SIX, 1))
WEIGHTS = [[0.5 * (item in items) for item in ("Fig", "Jam", "Oat cake", "Tea")] for items in SIX]
TWO = [["bread", "milk"], ["beer", "chips"]]


def table(header, row, more=()):
    return as_csv([header.split(","), *(row(at, *line) for at, line in enumerate(LINES)), *more])


def once(at, order):
    return "" if at and LINES[at - 1][0] == order else order


STOPS = [
    (NUMBERED, "row_numbers"),
    (PADDED, "row_numbers"),
    (table("order,item", lambda at, o, i: [once(at, o), i]), "fill_down"),
    (
        table("order,sku,item", lambda at, o, i: [once(at, o), "", i], [["", "", "Total"]]),
        "fill_down",
    ),
    (table("order,item", lambda _, o, i: [o, i], [[13]]), "skip_bad_rows"),
    (table("order,item,qty", lambda _, o, i: [o, i, -1]), "if they are sales"),
    (table("order,item,qty", lambda _, o, i: [o, i, "a few"]), "keep_returns"),
    (
        table("order,item,qty", lambda _, o, i: [o, i, 1], [[9, "x", -1]] * 9),
        "if those are returns",
    ),
    (table("order,item", lambda _, o, i: [o, i], [[1, ""]] * 9), "have no item"),
    (table("order,item_id,item_name", lambda at, o, i: [o, at, i]), "numbers the rows"),
    (table("order,ean,item", lambda _, o, i: [o, "5.01235E+12", i]), "item_column"),
    (table("order,item,store", lambda at, o, i: [o, i, at % 2]), "merge_orders"),
    (table("order,item,time", lambda at, o, i: [o, i, f"2026-03-{at + 10}"]), "merge_orders"),
    (as_csv([["Fig", "Jam", "Oat cake", "Tea"], *WEIGHTS]), "pivot"),
    ((INPUTS / "pipe_lists.csv").read_text(), "if so"),
    ((INPUTS / "pipe_lists.csv").read_text().replace(" | ", ";"), "if so"),
    (table("order,item", lambda _, o, i: [o, i], [["", "x"]]), "no purchases"),
    (table("order,item,date", lambda at, o, i: [o, i, "2026-03-13" if at else "soon"]), "no times"),
    (
        table(
            "order,item,sale date,order date",
            lambda _, o, i: [o, i, f"2026-03-2{o}", f"2026-03-2{9 - o}"],
        ),
        "sale date",
    ),
    (table("order,item,date", lambda _, o, i: [o, i, f"0{o}/0{9 - o}/2026"]), "if the month does"),
    (table("order,item,qty,quantity", lambda _, o, i: [o, i, 0, 1]), "'quantity'"),
    (table("order,item,customer", lambda at, o, i: [o, i, at]), "if they are one"),
    (table("order,item,customer", lambda _, o, i: [f"o{o % 2}", i, o]), "different orders"),
    (table("order,item,till", lambda _, o, i: [f"o{o % 2}", i, o]), "different orders"),
    (table("order,session,item", lambda _, o, i: [o, o // 2, i]), "basket_column='order'"),
    (
        table(
            "order,sku,item_id", lambda _, o, i: [o, i, 7], [[7, f"x{n}", 7] for n in range(10_001)]
        ),
        "leave it out",
    ),
]


@pytest.mark.parametrize(("text", "advice"), STOPS, ids=[advice for _, advice in STOPS])
def test_a_stops_advice_gives_the_six_orders(save, text, advice):
    assert follow(save(text), advice).to_lists() == SIX


def test_skipping_is_not_advised_for_much_of_a_file_and_cannot_hide_its_loss(save):
    path = save(table("order,item", lambda at, order, item: [once(at, order), item]))
    assert "skip_bad_rows" not in stop(path)
    assert follow(path, "fill_down", skip_bad_rows=True).to_lists() == SIX
    messages = save('{"lines": ["tea"]}\n' * 5, "orders.jsonl")
    assert stop(messages).endswith("(5 of 5 rows are bad)")
    assert "no basket is left: skipped 5 bad rows" in stop(messages, skip_bad_rows=True)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (table("order,sku,Ware", lambda _, o, i: [o, "", i]), {"item_column": "Ware"}),
        (table("Receipt No,Kvitto,item", lambda _, o, i: ["", o, i]), {"basket_column": "Kvitto"}),
    ],
    ids=["item", "order"],
)
def test_a_blank_column_is_never_the_item_or_the_order(save, text, advice):
    for source in (save(text), pd.read_csv(save(text))):
        assert stopped(source).questions[0].answers[0].options == advice
        assert follow(source).to_lists() == SIX


@pytest.mark.parametrize(
    ("name", "baskets", "items", "with_tea"),
    [
        ("r_row_numbers.csv", 30, 4, 15),
        ("r_padded_header.csv", 31, 5, 15),
        ("small_header.csv", 3, 3, 0),
        ("orange.tab", 5, 4, 3),
    ],
)
def test_headers_and_row_numbers_are_no_items(name, baskets, items, with_tea):
    read = read_baskets(INPUTS / name)
    assert (len(read), len(set().union(*read.to_lists()))) == (baskets, items)
    assert pairs(read)["Jam", "Tea"] == with_tea


@pytest.mark.parametrize(("title", "between"), [("", ","), ("", ";"), ("Sales\n\n", "\t")])
def test_oranges_row_of_types_is_skipped_however_the_file_was_saved(save, title, between):
    text = title + (INPUTS / "orange.tab").read_text().replace("\t", between)
    assert read_baskets(save(text)).to_lists() == SIX[:5]


@pytest.mark.parametrize("header", [",itemList,,\n", "TID,Items\n", "Sales\n\nid,products\n"])
def test_a_header_shows_that_lines_are_numbered(save, header):
    assert read_baskets(save(header + NUMBERED)).to_lists() == SIX
    assert read_baskets(save(header + PADDED)).to_lists() == SIX


def test_numbers_that_count_up_before_numbered_items_raise_a_question(save):
    for between in ",;":
        path = save("".join(f"{n}{between}{50 + n % 3}\n" for n in range(12)), "baskets.txt")
        assert follow(path, "row_numbers").to_lists()[:2] == [["50"], ["51"]]
        assert follow(path, "if it is an item").to_lists()[:2] == [["0", "50"], ["1", "51"]]


@pytest.mark.parametrize("line", range(6))
@pytest.mark.parametrize("odd", ["85123A", "85123A 7", "POST 7"])
def test_a_code_with_a_letter_among_numbers_is_no_heading(save, line, odd):
    lines = ["7 8", "8 9", "7 85123"] * 20
    lines.insert(line, odd)
    path = save("\n".join(lines), "baskets.dat")
    is_unclear = (line, odd) == (0, "85123A")
    baskets = follow(path, "if it is a basket") if is_unclear else read_baskets(path)
    assert baskets.to_lists() == [sorted(line.split()) for line in lines]


def test_a_first_line_that_may_be_a_header_raises_a_question(save):
    path = save("# sales\nerste,zweite\nmilk,bread\nmilk,jam\nmilk,bread\n")
    assert follow(path, "if it is one").sizes.tolist() == [2] * 3
    assert follow(path, "if it is a basket").sizes.tolist() == [2] * 4
    baskets = follow(INPUTS / "categories.csv", "such as Class=1st")
    assert (len(baskets), pairs(baskets)["Sex=M", "Survived=No"]) == (25, 15)


def test_a_column_that_may_be_no_item_raises_a_question(save):
    path = save("tea,jam,oat\n1,0,7\n0,1,8\n1,1,9\n")
    assert follow(path, "no item").to_lists() == [["tea"], ["jam"], ["jam", "tea"]]
    assert follow(path, "if it is one").sizes.tolist() == [2, 2, 3]
    late = save("tea,jam\n" + "1,0\n" * 20_000 + "0,2\n")
    assert follow(late, "are quantities").to_lists()[-2:] == [["tea"], ["jam"]]


@pytest.mark.parametrize("without", ["", "store", "order_date"])
def test_one_number_in_two_stores_or_hours_apart_is_not_one_order(save, without):
    frame = pd.read_csv(INPUTS / "two_stores.csv").drop(columns=without or [])
    for source in (frame, save(frame.to_csv(index=False))):
        baskets = follow(source, "two orders")
        assert (baskets.to_lists(), len(baskets.ids.unique())) == (TWO, 2)
        with pytest.raises(InputError, match="two orders"):
            mine(source)


def test_naming_the_order_number_does_not_turn_off_the_check_of_its_store():
    assert follow(INPUTS / "two_stores.csv", basket_column="order_id").to_lists() == TWO


@pytest.mark.parametrize("advice", ["two orders", "start again"])
def test_two_shops_files_keep_their_orders_apart(advice):
    baskets = follow([INPUTS / "store_a.csv", INPUTS / "store_b.csv"], advice)
    assert (baskets.to_lists(), len(baskets.ids.unique())) == ([*TWO, ["milk"], ["beer"]], 4)


def test_two_shops_files_of_one_day_need_no_clock_to_be_noticed(save):
    text = "order,date,item\n1,2026-03-13,{0}\n2,2026-03-13,{0}\n"
    paths = [save(text.format(item), f"{item}.csv") for item in ("tea", "jam")]
    assert len(follow(paths, "start again")) == 4
    assert len(follow(paths, "merge_orders")) == 2


@pytest.mark.parametrize(("key", "later"), [("order", "11:30"), ("session", "19:00")])
def test_an_order_may_take_a_while_and_a_visit_longer(save, key, later):
    text = f"{key},item,timestamp\n1,tea,2026-03-13 10:00\n1,jam,2026-03-13 {later}\n"
    assert read_baskets(save(text)).to_lists() == [["jam", "tea"]]


@pytest.fixture(params=["file", "frame", "messages"])
def customers(request, save):
    rows = [{"order": 1, "item": "POST", "who": "17841.0"}, {"order": 2, "item": "b", "who": "x"}]
    if request.param == "messages":
        lines = (json.dumps({"items": [row["item"]], "who": row["who"]}) for row in rows)
        return save("\n".join(lines), "orders.jsonl")
    frame = pd.DataFrame(rows)
    return frame if request.param == "frame" else save(frame.to_csv(index=False))


def test_what_matches_nothing_is_told_with_the_nearest_value(customers):
    nearest = "matches nothing; the nearest value is '17841.0'."
    assert stop(customers, where="who=17841").endswith(f"`where='who=17841'` {nearest}")
    said = []
    read_baskets(customers, where="who!=17841", ignore=["post", "b"], report=said.append)
    assert said[1:] == [
        f"`where='who!=17841'` {nearest}",
        "`ignore='post'` matches nothing; the nearest item is 'POST'.",
    ]
    said.clear()
    baskets = read_baskets(customers, where="who=17841.0", ignore="POST", report=said.append)
    assert (baskets.to_lists(), said[1:]) == ([[]], [])


def test_an_id_that_different_messages_share_is_named(save):
    said, path = [], INPUTS / "placeholder_id.jsonl"
    options = {"items_path": "items[].item_id", "report": said.append}
    read_baskets(path, id_path="ecommerce.transaction_id", **options)
    assert "2 different baskets were dropped for having the id '(not set)'" in said[1]
    assert read_baskets(path, id_path="event_timestamp", **options).to_lists() == SIX
    said.clear()
    read_baskets(save('{"id": 1, "items": ["tea"]}\n' * 9, "again.jsonl"), report=said.append)
    assert len(said) == 1


@pytest.mark.parametrize(
    ("text", "words", "first"),
    [
        ("{tea,jam}\n{tea}\n", "part of an item", ["jam}", "{tea"]),
        ("tea,01/02/2024\njam,01/02/2024\ntea,02/02/2024\n", "every cell", ["01/02/2024", "tea"]),
        ("order,item\n1,a|b\n2,a|c\n", "one item", ["a|b"]),
    ],
)
def test_the_less_likely_answers_work_too(save, text, words, first):
    assert follow(save(text), words).to_lists()[0] == first


@pytest.mark.parametrize(
    ("cells", "words", "value"),
    [
        ('"1,234",0', "'point'", 1234),
        ('"1,234",0', "'comma'", 1.234),
        ("50,0.5", "amount", 49.5),
        ("50,0.5", "percent", 49.75),
        ("50,0.5", "share", 25),
    ],
)
def test_each_answer_on_money_gives_its_value(save, cells, words, value):
    path = save(f"order,sku,price,Discount\n1,a,{cells}\n")
    assert follow(path, words, price_column="price").value_lists() == [[value]]
