"""Files as people bring them. Each stands for a kind of fault that gave a wrong answer."""

import json
from collections import Counter

import pandas as pd
import pytest

from fim_core import mine, read_baskets
from fim_core.parsing.times import format_time
from tests.reading.brought import INPUTS, follow_all, stop, stopped
from tests.reading.decoded import decoded
from tests.reading.export import as_csv


def figures(baskets, *pair):
    """The number of baskets, of those with the pair, and the money."""
    money = None if baskets.values is None else round(float(baskets.values.sum()), 2)
    return len(baskets), sum(set(pair) <= set(items) for items in baskets.to_lists()), money


def told(source, **options):
    notes = []
    return read_baskets(source, report=notes.append, **options), "\n".join(notes)


@pytest.fixture(params=["file", "frame"])
def load(request):
    def loaded(name):
        path = INPUTS / name
        if request.param == "file" or name in ("footer.csv", "thousands_point.csv"):
            return path
        return pd.read_csv(path, sep=None, engine="python", dtype=str, keep_default_na=False)

    return loaded


@pytest.mark.parametrize(
    ("name", "pair", "right"),
    [
        ("number_per_customer.csv", ("honey", "oats"), (7, 3, None)),
        ("null_text.csv", ("p1", "p2"), (3, 2, 43)),
        ("prefixed_columns.csv", ("Bracket", "Shelf"), (3, 2, 165)),
        ("renamed_listing.csv", ("501", "502"), (4, 3, 34)),
        ("events.csv", ("kite", "reel"), (3, 2, None)),
        ("ticket_and_sales.csv", ("FICELLE", "FLAN"), (3, 2, 14)),
        ("german_till.csv", ("4711", "4712"), (3, 2, 34)),
        ("unknown_header.csv", ("Canvas", "Easel"), (3, 2, 110)),
        ("footer.csv", ("771", "772"), (3, 2, 56)),
        ("cancelled_and_discounted.csv", ("T-1", "J-1"), (2, 2, 16)),
        ("failed_orders.csv", ("T-1", "J-1"), (2, 2, 21)),
        ("two_currencies.csv", ("tea", "jam"), (2, 2, None)),
        ("thousands_point.csv", ("tv", "cable"), (2, 2, None)),
    ],
)
def test_it_is_read_rightly_with_no_options(load, name, pair, right):
    assert figures(read_baskets(load(name)), *pair) == right
    found = mine(load(name), min_count=1)
    assert (found.weight, found.to_dict()[tuple(sorted(pair))]) == right[:2]


@pytest.mark.parametrize(
    ("name", "pair", "right"),
    [
        ("numbers_restart.csv", ("mocha", "scone"), (6, 3, 28.5)),
        ("customer_and_day.csv", ("0071", "0072"), (4, 2, 244)),
    ],
)
def test_one_stop_asks_all_and_its_first_answers_are_right(load, name, pair, right):
    baskets = follow_all(load(name))
    assert (figures(baskets, *pair), baskets.times is None) == (right, False)


@pytest.mark.parametrize("named", ["transaction_id", ["sales_outlet_id", "transaction_id"]])
def test_naming_one_column_leaves_the_other_checks_on(named):
    baskets = follow_all(INPUTS / "numbers_restart.csv", basket_column=named)
    assert figures(baskets, "mocha", "scone") == (6, 3, 28.5)
    assert len(follow_all(INPUTS / "number_per_customer.csv", basket_column="order_number")) == 7


def test_the_questions_of_all_stages_come_at_once(save):
    rows = [["Kvitto", "Date", "Vara"], [7, "01/02/2026", "thé"], [7, "01/02/2026", "jam"]]
    rows += [[8, "02/02/2026", "thé"], [8, "02/02/2026", "oat"], [9, "03/02/2026", "thé"]]
    path = save(as_csv(rows).encode("cp1252"))
    assert len(stopped(path).questions) == 3
    answers = [question.answers[0] for question in stopped(path).questions]
    assert [answer.options for answer in answers] == [
        {"encoding": "cp1252"},
        {"item_column": "Vara"},
        {"basket_column": "Kvitto"},
    ]
    assert all(str(answer) in stop(path) for answer in answers)
    assert follow_all(path).to_lists() == [["jam", "thé"], ["oat", "thé"], ["thé"]]


def test_a_number_that_counts_within_a_till_is_no_order_by_itself(save):
    rows = [[till, n, f"{till}{n}{line}"] for n in (1, 2) for till in "AB" for line in "xy"]
    assert len(read_baskets(save(as_csv([["Till", "Receipt", "sku"], *rows])))) == 4


def test_an_order_whose_lines_have_their_own_times_is_not_cut_by_the_advice(save):
    days, clocks = ("2026-03-13", "2026-03-14"), ("12:00:05", "12:01:30")
    rows = [[1, day, clock, clock] for day in days for clock in clocks]
    assert len(follow_all(save(as_csv([["order", "date", "time", "item"], *rows])))) == 2


def test_an_order_in_two_exports_has_its_money_once(save):
    baskets, notes = told([INPUTS / "overlap_a.csv", INPUTS / "overlap_b.csv"])
    assert figures(baskets, "jar", "lid") == (3, 2, 17.5)
    assert "counted once 1 order that several files hold" in notes
    cut_short = save("".join((INPUTS / "overlap_a.csv").read_text().splitlines(True)[:-1]))
    assert figures(read_baskets([INPUTS / "overlap_b.csv", cut_short]), "jar", "lid") == (
        3,
        2,
        17.5,
    )


def test_all_sheets_of_a_workbook_are_read():
    baskets = follow_all(INPUTS / "sheet_a_year.xlsx")
    assert figures(baskets, "moss", "vase") == (3, 2, 38)


def test_views_are_no_purchases_whatever_their_column_is_called(save):
    assert "drum" not in read_baskets(INPUTS / "events.csv").to_arrow().flatten().to_pylist()
    path = save((INPUTS / "events.csv").read_text().replace("event", "kind"))
    assert figures(follow_all(path), "kite", "reel") == (3, 2, None)


def test_a_sparse_table_with_unknown_names_is_no_basket_a_line(save):
    rows = (INPUTS / "unknown_header.csv").read_text().partition("\n")[2]
    path = save("Kvitto,Dag,Vara,Antal,Pris\n" + rows)
    assert "basket_per_line" not in stop(path)
    assert figures(follow_all(path), "Canvas", "Easel") == (3, 2, None)
    _, notes = told(path, basket_column="Kvitto", item_column="Vara", fill_down=True)
    assert notes.endswith(
        "Not used, though it may be time in 'Dag' (see `time_column=`); quantity in 'Antal' (see "
        "`quantity_column=`); money in 'Pris' (see `price_column=` and `value_column=`)."
    )


def test_usual_names_give_times_and_segments():
    baskets = read_baskets(INPUTS / "german_till.csv")
    assert [format_time(time)[:10] for time in baskets.times] == [
        f"2026-01-{d}" for d in (13, 14, 15)
    ]
    assert baskets.segments["Filiale"].sums() == {"Nord": 2, "Süd": 1}
    baskets = read_baskets(INPUTS / "ticket_and_sales.csv")
    assert (baskets.segments["Country/Region"].sums()["France"], len(baskets.times)) == (2, 3)


@pytest.mark.parametrize(
    "header",
    [
        "Bestellnummer,Bestelldatum,Artikelnummer,Menge,Einzelpreis,Kundennummer,Land",
        "N° de commande,Date de commande,Référence produit,Quantité,Prix unitaire,Code client,Pays",
        "Número de pedido,Fecha,Código de producto,Cantidad,Precio unitario,ID cliente,País",
        "Nº do pedido,Data da venda,Produto,Quantidade,Preço unitário,Cliente,Loja",
        "Numero ordine,Data,Codice articolo,Quantità,Prezzo,Codice cliente,Negozio",
        "Bonnummer,Datum,Artikel,Aantal,Prijs (EUR),Klantnummer,Winkel",
        "order.id,Order Date,Lines/Product,Lines/Quantity,line_items.price,Customer,Country",
    ],
)
def test_each_language_is_read_with_no_options(save, header):
    rows = [[7, "2026-03-13", "a", 2, 1.5, "c1", "X"], [7, "2026-03-13", "b", 1, 4, "c1", "X"]]
    baskets, notes = told(save(as_csv([header.split(","), *rows])))
    assert (baskets.to_lists(), baskets.value_lists()) == ([["a", "b"]], [[3, 4]])
    assert (baskets.customers.to_pylist(), len(baskets.segments), len(baskets.times)) == (
        ["c1"],
        1,
        1,
    )
    assert "Not used" not in notes


def test_each_unused_column_that_looks_useful_is_named(save):
    header = "order,sku,date,Ship Date,qty,price,Tax,Buyer Name,Refunded Qty,Notes"
    _, notes = told(save(f"{header}\n1,a,2026-03-13,2026-03-15,1,2,0.40,Ann,0,hello\n"))
    assert all(f"{name!r}" in notes for name in ("Ship Date", "Tax", "Buyer Name", "Refunded Qty"))
    assert "Notes" not in notes


def test_packed_lines_are_refused_whatever_is_said_of_them():
    for options in ({}, {"item_column": "Product Details", "item_separator": "pipe"}):
        assert "cannot be read" in stop(INPUTS / "packed_lines.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        'order,items\n1,"2 x Taco, 1 x Soda"\n2,"1 x Taco, 3 x Soda"\n',
        "order,item\n1,2 x Taco\n1,Soda\n2,Taco\n2,3x Soda\n",
        "2 x Taco,Soda\nTaco,3 × Soda\n",
    ],
)
def test_a_quantity_in_the_cell_splits_no_product(save, text):
    baskets = read_baskets(save(text))
    assert baskets.to_lists() == [["Soda", "Taco"]] * 2
    assert not text.startswith("order") or baskets.sorted_by_name().quantities.tolist() == [
        1,
        2,
        3,
        1,
    ]


def test_a_size_in_a_name_is_no_quantity(save):
    assert read_baskets(save("order,item\n1,2 x 4 Beam\n1,Nail\n")).to_lists() == [
        ["2 x 4 Beam", "Nail"]
    ]


def test_a_row_that_was_cut_short_is_no_footer(save):
    assert "line 3: it has 2 cells" in stop(save("order,name,sku,qty\n1,Green tea,a,1\n2,Green t"))


def test_no_product_is_called_a_fee_for_its_letters(fim):
    printed = fim("preview", INPUTS / "not_fees.csv").out
    assert ("Charge 7" in printed, "look like fees" in printed) == (True, False)


@pytest.mark.parametrize(
    ("name", "right"), [("failed_orders.csv", 43), ("cancelled_and_discounted.csv", 29)]
)
def test_cancelled_orders_can_be_kept(name, right):
    assert figures(read_baskets(INPUTS / name, keep_returns=True))[2] == right


def test_a_condition_can_ask_for_the_cancelled_orders():
    assert len(read_baskets(INPUTS / "failed_orders.csv", where="Order Status=Failed")) == 1


def test_the_advice_on_money_that_was_left_out_works(save):
    assert "pass `currency='EUR'`" in told(INPUTS / "two_currencies.csv")[1]
    assert read_baskets(INPUTS / "two_currencies.csv", currency="eur").value_lists() == [
        [3, 4],
        [None] * 2,
    ]
    signs = save("order,sku,price\n1,a,$2\n2,a,2 €\n3,a,EUR 3\n")
    assert read_baskets(signs).values is None
    assert read_baskets(signs, currency="EUR").value_lists() == [[None], [2], [3]]
    assert "pass `decimal_mark='comma'`" in told(INPUTS / "thousands_point.csv")[1]
    assert figures(read_baskets(INPUTS / "thousands_point.csv", decimal_mark="comma"))[2] == 2643


@pytest.mark.parametrize(
    ("header", "cells", "options", "value"),
    [
        ("price,Discount Amount", "10,-3", {}, 17),
        ("price,Discount (%)", "10,10", {}, 18),
        ("price,Rabatt", "10,25%", {}, 15),
        ("price,Discount", "10,4.00", {}, 16),
        ("price,Discount", "10,0.15", {}, None),
        ("price,Discount", "10,0.15", {"discount_unit": "share"}, 17),
        ("price,Discount Amount", "10,3", {"discount_column": "none"}, 20),
        ("price,Line Total,Discount Amount", "10,17,3", {}, 17),
        ("price,Line Total,Discount Amount", "10,20,3", {}, 17),
        ("Gross Sales,Discounts", "$20.00,-$3.00", {}, 17),
        ("Gross Sales,Discounts,Net Sales", "$20.00,-$3.00,$17.00", {}, 17),
        ("Menu Item,Gross Price,Discnt,Net Price", "Tea,20,3,17", {}, 17),
        ("amazon-order-id,item-price,item-promotion-discount", "1,20,3", {}, 17),
    ],
)
def test_a_value_is_what_was_paid(save, header, cells, options, value):
    baskets, notes = told(save(f"order,sku,qty,{header}\n1,a,2,{cells}\n"), **options)
    assert baskets.value_lists() == [[value]]
    assert ("`discount_unit='share'`" in notes) == (value is None)


def test_magentos_discount_is_the_lines_and_woocommerces_is_the_orders(save):
    magento = (
        "order_id,sku,qty_ordered,price,row_total,discount_amount\n1,a,2,10,20,3\n1,b,1,9,9,3\n"
    )
    assert read_baskets(save(magento)).value_lists() == [[17, 6]]
    woo = "Order Number,Discount Amount,SKU,Quantity (- Refund),Item Cost\n1,3,a,2,10\n"
    assert read_baskets(save(woo)).value_lists() == [[20]]


def test_an_orders_total_is_not_its_lines(save):
    rows = "1,a,1,9\n1,b,1,9\n2,a,1,7\n2,c,1,7\n"
    baskets, notes = told(save("order,sku,qty,Total\n" + rows))
    assert (baskets.values, "money in 'Total'" in notes) == (None, True)


def test_squares_time_zone_is_used(save):
    zones = ["Eastern Time (US & Canada)", "Paris", "Australia/Perth", "Nowhere"]
    rows = [["2026-07-01", "12:00:00", zone, n, "a"] for n, zone in enumerate(zones)]
    path = save(as_csv([["Date", "Time", "Time Zone", "Transaction ID", "Item"], *rows]))
    baskets, notes = told(path, timezone="Europe/London")
    assert [format_time(time)[11:13] for time in baskets.times] == ["04", "10", "11", "16"]
    assert "used `timezone=` for 1 row whose own time zone is unknown" in notes


@pytest.mark.parametrize("name", ["Delivery Location", "Location", "Region"])
def test_a_column_that_tells_people_apart_is_a_segment_only_on_request(save, name):
    path = save((INPUTS / "addresses.csv").read_text().replace("Delivery Location", name))
    assert read_baskets(path).segments == {}
    assert len(read_baskets(path, segment_column=name).segments[name].values) == 30


def test_a_message_counts_a_product_without_a_code_under_its_name():
    paths = {"items_path": "line_items[].sku", "label_path": "line_items[].name"}
    lists = read_baskets(INPUTS / "no_sku_webhook.jsonl", **paths).to_lists()
    assert Counter(item for items in lists for item in items) == {"Jam": 3, "T-1": 2}


@pytest.mark.parametrize(("quantity", "value"), [("nan", None), ("NA", None), ("1,5", 3), (2, 4)])
@pytest.mark.parametrize("time", [46000, "46000", "9 Dec 2025", "2025-12-09T00:00Z"])
def test_files_and_messages_read_a_cell_alike(save, quantity, value, time):
    row = {"order": 1, "sku": "a", "qty": quantity, "price": 2, "time": time}
    paths = {"items_path": "l[].sku", "quantity_path": "l[].qty", "price_path": "l[].price"}
    for baskets in (
        read_baskets(save(as_csv([row, row.values()]))),
        read_baskets(save(json.dumps(row), "rows.jsonl")),
        decoded([{"l": [row], "time": time}], **paths).baskets,
    ):
        assert (baskets.value_lists() or [[None]], format_time(baskets.times[0])) == (
            [[value]],
            "2025-12-09T00:00:00Z",
        )


def test_a_preview_shows_the_catalogues_names_or_how_to_get_them(fim, save):
    preview = "preview", save("tea,jam\ntea,oat\n"), "--basket-per-line", "--catalog"
    catalog = save("sku,Vara,aisle\ntea,Earl Grey,A\nfig,Figs,B\n", "products.csv")
    shown = fim(*preview, catalog).out
    assert "no display names; if one of 'Vara', 'aisle' has them, pass it as --name-column" in shown
    assert "it has 1 of the 3 items here" in shown
    assert "tea (Earl Grey)" in fim(*preview, catalog, "--name-column", "vara").out
    assert "Earl Grey" in fim("mine", *preview[1:], catalog, "--name-column", "vara").out
