"""Exports with the headers that shops' systems write, as files and as data frames."""

import pandas as pd
import polars as pl
import pytest

from fim_core import InputError, mine, read_baskets
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader
from tests.reading.brought import INPUTS, SIX, by_name, pairs, stop
from tests.reading.export import as_csv

HEADERS = {
    "WooCommerce": "Order Number=order,Order Status,Order Date=time,First Name (Billing),"
    "Item #=line,SKU=code,Item Name=name,Quantity (- Refund)=one,Item Cost=one,Order Total Amount",
    "Magento's items": "item_id=row,order_id=order,parent_item_id,store_id=one,created_at=time,"
    "product_id=product,product_type,sku=code,name=name,description,qty_ordered=one,price=one",
    "Magento's orders": "item_id=row,status,created_at=time,sku=name,price=one,qty_ordered=one,"
    "grand_total,increment_id=order,Customer ID=one",
    "Toast": "Location=one,Order Id=order,Order #=one,Sent Date=time,Order Date=time,"
    "Check Id=order,Server,Item Selection Id=row,Item Id=product,Master Id=product,SKU,PLU,"
    "Menu Item=name,Menu Group,Gross Price=one,Net Price=one,Qty=one,Void?=false",
    "Amazon's orders": "amazon-order-id=order,merchant-order-id,purchase-date=time,"
    "last-updated-date=time,order-status,sales-channel=one,product-name=name,sku=code,asin=product,"
    "item-status,quantity=one,item-price=one,purchase-order-number",
    "Amazon's unshipped": "order-id=order,order-item-id=row,purchase-date=time,payments-date=time,"
    "buyer-name,sku=code,product-name=name,quantity-purchased=one,quantity-shipped,quantity-to-ship",
}


def export(shop, **last_row):
    columns = [column.partition("=")[::2] for column in HEADERS[shop].split(",")]
    rows = []
    for order, items in enumerate(SIX):
        for line, item in enumerate(items, 1):
            cells = {"order": 100 + order, "line": line, "row": len(rows), "name": item, "one": 1}
            cells |= {"time": f"2026-03-14 1{order}:00", "product": ord(item[0]), "false": "false"}
            cells["code"] = "" if item == "Jam" else item.upper()
            rows.append({name: cells.get(kind, "") for name, kind in columns})
    rows[-1] |= last_row
    return as_csv([rows[0], *(row.values() for row in rows)], delimiter=",\t"["Amazon" in shop])


@pytest.fixture(params=["file", "pandas", "polars"])
def load(request):
    def loaded(path):
        separator = "\t" if "\t" in path.read_text() else ","
        if request.param == "pandas":
            return pd.read_csv(path, sep=separator)
        return pl.read_csv(path, separator=separator) if request.param == "polars" else path

    return loaded


@pytest.mark.parametrize(
    "name",
    [
        "square_no_skus.csv",
        "square_some_skus.csv",
        "shopify_no_skus.csv",
        "shopify_with_skus.csv",
        "quantity_pivot.csv",
    ],
)
def test_an_export_gives_its_six_orders_with_no_options(load, name):
    assert by_name(read_baskets(load(INPUTS / name))) == SIX
    assert mine(load(INPUTS / name), min_count=1).weight == 6


@pytest.mark.parametrize("shop", HEADERS)
def test_each_shops_header_is_read_with_no_options(load, save, shop):
    baskets = read_baskets(load(save(export(shop))))
    assert (by_name(baskets), baskets.ids[0].as_py()) == (SIX, "100")


@pytest.mark.parametrize(
    ("shop", "cell"), [("Toast", {"Void?": "true"}), ("WooCommerce", {"Quantity (- Refund)": 0})]
)
def test_a_voided_or_refunded_line_is_no_sale(load, save, shop, cell):
    source = load(save(export(shop, **cell)))
    assert by_name(read_baskets(source)) == [*SIX[:5], ["Fig"]]
    assert by_name(read_baskets(source, keep_returns=True)) == SIX


def test_shopifys_order_is_its_name(load):
    assert read_baskets(load(INPUTS / "shopify_with_skus.csv")).ids[0].as_py() == "#1001"


def test_a_product_whose_code_came_later_is_one_item(load, save):
    text = "order,sku,item,price\n1,,Tea,2\n1,,Jam,3\n2,T1,Tea,2\n3,T1,Tea,2\n3,,Tea,1\n"
    baskets = read_baskets(load(save(text)))
    assert (baskets.to_lists(), baskets.labels) == ([["Jam", "T1"], ["T1"], ["T1"]], {"T1": "Tea"})
    assert baskets.values.sum() == 10


def test_a_customers_name_does_not_stand_in_for_a_code(load, save):
    text = "order,name,sku\n1,Ann,a\n1,Ann,\n2,Bo,a\n2,Bo,b\n3,Cy,b\n"
    assert read_baskets(load(save(text))).to_lists() == [["a"], ["a", "b"], ["b"]]


@pytest.mark.parametrize("where", ["Financial Status=paid", "Financial Status!=refunded"])
def test_a_field_on_an_orders_first_row_belongs_to_the_whole_order(load, where):
    baskets = read_baskets(load(INPUTS / "shopify_refund.csv"), where=where)
    assert (len(baskets), pairs(baskets)["Jam", "Oat cake"]) == (5, 2)


@pytest.mark.parametrize("chunk_bytes", [40, 333, 1 << 20])
def test_an_order_keeps_its_first_rows_fields_wherever_the_file_is_cut(save, chunk_bytes):
    rows = [
        [
            order if line == 0 else "",
            item,
            *(["late" * (order % 2), "FR"] if line == 0 else ["", ""]),
        ]
        for order in range(40)
        for line, item in enumerate("abcd")
    ]
    path = save(as_csv([["order", "item", "Cancelled", "Country"], *rows]))
    options = ReadingOptions(where=("Cancelled=null", "item!=a"), fill_down=True)
    baskets = Reader([path], options, chunk_bytes=chunk_bytes).whole()
    assert baskets.to_lists() == [["b", "c", "d"]] * 20
    assert baskets.segments["Country"].to_list() == ["FR"] * 20


def test_sorting_the_rows_does_not_part_an_order_from_its_status():
    frame = pd.read_csv(INPUTS / "shopify_refund.csv").sort_values("Lineitem name")
    baskets = read_baskets(frame, where="Financial Status=paid")
    assert (len(baskets), pairs(baskets)["Jam", "Oat cake"]) == (5, 2)


def test_a_blank_in_a_column_about_single_rows_stays_blank(load, save):
    text = "order,item,kind\n1,tea,hot\n1,jam,\n2,jam,\n2,tea,hot\n3,jam,\n"
    assert read_baskets(load(save(text)), where="kind=hot").to_lists() == [["tea"], ["tea"]]


def test_where_compares_quantities(load):
    baskets = read_baskets(load(INPUTS / "where_at_least.csv"), where="quantity>=6")
    assert baskets.to_lists() == [["a", "b"]] * 2


def test_a_table_of_categories_is_read_by_its_attributes(load):
    columns = ["Class", "Sex", "Survived"]
    baskets = read_baskets(load(INPUTS / "categories.csv"), attribute_column=columns)
    assert (len(baskets), pairs(baskets)["Sex=M", "Survived=No"]) == (25, 15)
    some = read_baskets(load(INPUTS / "categories.csv"), attribute_column="Sex", item_column="none")
    assert some.to_lists()[:2] == [["Sex=F"], ["Sex=M"]]


def test_a_pivot_may_have_gaps_an_index_and_totals(save):
    lines = pd.read_csv(INPUTS / "square_no_skus.csv").assign(Qty=range(1, 14))
    pivot = lines.pivot_table("Qty", "Transaction ID", "Item", "sum", margins=True)
    for source in (pivot, save(pivot.to_csv())):
        assert "`ignore='All'`" in stop(source)
        assert read_baskets(source, ignore="All").to_lists() == SIX
    assert "totals" in stop(save(pivot.drop(columns="All").to_csv(index=False)))


def test_rounded_order_numbers_stop_the_reading(load):
    for options in ({}, {"skip_bad_rows": True}, {"basket_column": "order_id"}):
        assert "as a spreadsheet does (5.12346E+12)" in stop(load(INPUTS / "sci.csv"), **options)


@pytest.mark.parametrize("rows", [[[1, 0, 1], [0, 1, 1]], [(True, False)], [[1.0, 1.0], [0, 1]]])
def test_lists_of_0_and_1_are_not_taken_for_baskets(rows):
    for read in (mine, read_baskets):
        with pytest.raises(InputError, match="one-hot"):
            read(rows)


def test_0_and_1_can_still_be_items():
    assert mine([[0, 1], [1, 0]]).to_dict()["0", "1"] == 2
    assert read_baskets([[0, 1, 1], [1]]).to_lists() == [["0", "1"], ["1"]]


def test_a_file_is_known_as_it_was_before_its_refunds_were_found(save):
    reader = Reader([save(export("WooCommerce"))], ReadingOptions())
    reader.in_order(to_publish=True)
    assert reader.digests == ["39b02977066548cce0c9e57cdd497a6d"]
