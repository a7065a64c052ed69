import csv
import gzip
import io
import lzma
import sys
import zipfile
from collections import Counter
from datetime import datetime, timedelta

import openpyxl
import pytest

from fim_core import InputError, mine, read_baskets
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader
from tests.public_data import public_file
from tests.reading.export import EXPORT, ROWS, as_csv, assert_is_the_export

SAVED = {
    "clean": EXPORT,
    "mark and CRLF": as_csv(ROWS, lineterminator="\r\n").encode("utf-8-sig"),
    "CR": as_csv(ROWS, lineterminator="\r"),
    "UTF-16 tabs": as_csv(ROWS, delimiter="\t").encode("utf-16"),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL).rstrip(),
    "title": "Sales, March\nPrinted today\n\n" + EXPORT,
    "sep": "sep=|\n" + as_csv(ROWS, delimiter="|"),
    "empty rows": as_csv([*ROWS[:2], [], [""] * 6, [" "], *ROWS[2:], ["", ""]]),
    "letter case": as_csv([[name.upper().replace(" ", "_") for name in ROWS[0]], *ROWS[1:]]),
    "trailing separator": as_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "joined with its header": as_csv([*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "padded": as_csv([f" {cell} " for cell in row] for row in ROWS),
}


@pytest.mark.parametrize("form", SAVED)
def test_an_export_reads_the_same_however_it_was_saved(save, form):
    assert_is_the_export(read_baskets(save(SAVED[form])))


def test_packed_files_and_standard_input_are_read(save, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("exports/orders.csv", EXPORT)
        archive.writestr("__MACOSX/._orders.csv", "x")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EXPORT.encode("utf-16"))))
    packed = [
        save(gzip.compress(EXPORT.encode()), "a.gz"),
        save(lzma.compress(EXPORT.encode()), "a.xz"),
    ]
    for path in [*packed, tmp_path / "a.zip", "-"]:
        assert_is_the_export(read_baskets(path))
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("more.csv", EXPORT)
    with pytest.raises(InputError, match=r"a\.zip: it holds 2 files"):
        read_baskets(tmp_path / "a.zip")


def test_a_folder_is_its_data_files(save, tmp_path):
    save("Notes on the export", "README.txt")
    with pytest.raises(InputError, match="a folder without"):
        read_baskets(tmp_path)
    save(as_csv(ROWS[:3]), "a.csv")
    save(gzip.compress(as_csv([ROWS[0], *ROWS[3:]]).encode()), "b.csv.gz")
    said = []
    assert_is_the_export(read_baskets(tmp_path, report=said.append))
    assert said[0].endswith("joined 1 order across files")


@pytest.mark.parametrize(
    ("export", "options", "baskets"),
    [
        ("order,item,Cancelled at\n{0}1,a,2026-01-02\n{0}1,b,\n{0}2,c,\n{0}2,d,\n", {}, ["c", "d"]),
        ("\ufefforder,item\n{0},a\n{0},b\n", {}, ["a", "b"]),
        ("order, item\n{0}, a\n{0}, b\n", {}, ["a", "b"]),
        ('items,date\n"a,b",2026-01-0{0}\n', {}, ["a", "b"]),
        ("a,b,c\n1,1,0\n", {"pivot": True}, ["a", "b"]),
    ],
)
def test_exports_that_were_put_end_to_end_read_as_each_does(save, export, options, baskets):
    said, path = [], save("".join(export.format(number) for number in (1, 2, 3)))
    assert read_baskets(path, report=said.append, **options).to_lists() == [baskets] * 3
    assert "skipped 2 repeated headers" in said[0]


def test_a_row_is_no_header_for_holding_the_numbers_of_its_columns(save):
    baskets = read_baskets(save("1,1\n1,2\n2,1\n"), basket_column=1, item_column=2)
    assert baskets.to_lists() == [["1", "2"], ["1"]]


def test_a_percent_sign_speaks_only_for_its_own_discount(save):
    path = save("order,item,price,discount\n1,a,200,10%\n1,b,200,5\n")
    assert read_baskets(path).value_lists() == [[180, None]]
    assert read_baskets(path, discount_unit="amount").value_lists() == [[180, 195]]
    message = save('{"lines": [{"sku": "a", "price": 200, "off": "10%"}]}', "order.json")
    paths = {"items_path": "lines[].sku", "price_path": "lines[].price"}
    assert read_baskets(message, discount_path="lines[].off", **paths).value_lists() == [[180]]


def test_a_one_hot_row_that_says_neither_yes_nor_no_is_no_basket(save):
    spelled = save(",tea,jam\n-,,\n0,TRUE,FALSE\n1,FALSE,FALSE\n2,TRUE,TRUE\n")
    assert read_baskets(spelled).to_lists() == [["tea"], [], ["jam", "tea"]]
    ticked = save("id,tea,jam\n0,1,\n1,,\n2,1,1\n")
    assert read_baskets(ticked).to_lists() == [["tea"], [], ["jam", "tea"]]


def test_a_workbook_is_read_with_its_numbers_and_dates(tmp_path, save):
    book, path = openpyxl.Workbook(), tmp_path / "orders.xlsx"
    for row in [[], ["Sales"], [], ROWS[0]]:
        book.active.append(row)
    for order, sku, name, quantity, time, store in ROWS[1:]:
        typed = [int(text) if text in ("17850", "7") else text for text in (order, sku)]
        book.active.append([*typed, name, int(quantity), datetime.fromisoformat(time), store])
    book.save(path)
    assert_is_the_export(read_baskets(path))
    book.create_sheet("Notes").append(["tea", "jam"])
    book.active.append([None, "7"])
    book.save(path)
    with pytest.raises(InputError, match="`sheet='Sheet'`, or `sheet='Notes'`"):
        read_baskets(path)
    with pytest.raises(InputError, match="line 10: the column 'Order ID' is blank"):
        read_baskets(path, sheet="Sheet")
    assert read_baskets(path, sheet="Notes").to_lists() == [["jam", "tea"]]
    with pytest.raises(InputError, match="not a workbook"):
        read_baskets(save(EXPORT, "named.xlsx"))


@pytest.mark.parametrize(
    "spell",
    [
        *(
            lambda moment, form=form: moment.strftime(form)
            for form in [
                "%d/%m/%Y %H:%M:%S",
                "%m/%d/%y %I:%M:%S %p",
                "%d.%m.%Y %H:%M:%S",
                "%Y/%m/%d %H:%M:%S",
                "%a %b %d %H:%M:%S %Y",
                "%d-%b-%Y %H:%M:%S.000 UTC",
                "%Y-%m-%dT%H:%M:%SZ",
            ]
        ),
        lambda moment: f"{moment + timedelta(hours=1):%Y-%m-%d %H:%M:%S} +0100",
        lambda moment: str(int(moment.timestamp())),
        lambda moment: str(moment.timestamp() / 86_400 + 25_569),
    ],
)
def test_a_file_that_proves_its_dates_order_needs_no_option(save, spell):
    rows = [[*row[:4], spell(datetime.fromisoformat(row[4] + "Z")), row[5]] for row in ROWS[1:]]
    assert_is_the_export(read_baskets(save(as_csv([ROWS[0], *rows]))))


def test_unclear_dates_stop_only_what_depends_on_them(save):
    path = save("order,item,date\n1,tea,01/02/2026\n2,jam,02/01/2026\n")
    assert len(mine(path, min_count=1)) == 2
    with pytest.raises(InputError, match="2026-02-01 or 2026-01-02; pass `day_first=True`"):
        read_baskets(path)
    assert read_baskets(path, day_first=True).to_lists() == [["jam"], ["tea"]]
    assert read_baskets(path, day_first=False).to_lists() == [["tea"], ["jam"]]
    proof = save("order,item,date\n3,oat,13/01/2026\n", "proof.csv")
    assert read_baskets([path, proof]).to_lists() == [["jam"], ["oat"], ["tea"]]
    with pytest.raises(InputError, match=r"line 2: .*with the month first"):
        read_baskets(proof, day_first=False)
    with pytest.raises(InputError, match=r"day first \(2026-01-13 in .*month first \(2026-01-14"):
        read_baskets([proof, save("order,item,date\n4,oat,01/14/2026\n", "other.csv")])

    same_order, said = save("order,item,date\n1,tea,01/02/2026\n2,jam,01/03/2026\n"), []
    assert read_baskets(same_order, report=said.append).times is None
    assert "times are left out" in said[1]
    with pytest.raises(InputError, match="`day_first=True`"):
        Reader([same_order], ReadingOptions()).in_order(to_publish=True)


def test_a_basket_without_a_time_takes_that_of_the_one_before(save):
    path = save("order,item,date\n1,a,\n2,b,2026-01-05\n3,c,\n4,d,2026-01-04\n")
    assert read_baskets(path).to_lists() == [["d"], ["a"], ["b"], ["c"]]
    assert read_baskets([path, save("x y\n", "more.txt")]).times is None


@pytest.mark.parametrize(
    ("options", "baskets"),
    [
        ({"keep_returns": True}, [["1e5", "7"], ["007", "1e5"], ["7"]]),
        ({"where": "store=leeds"}, [["007", "1e5"]]),
        ({"where": ["Store=Leeds", "Store=York", "SKU!=007"]}, [["7"], ["1e5"]]),
        ({"ignore": ["7", "1e5"]}, [[], ["007"]]),
        ({"max_basket_items": 1, "attribute_column": "store"}, [["7", "store=York"]]),
        (
            {"item_column": "description", "basket_column": "Store"},
            [['Pizza 7"'], ["Café, ground", "Jam"]],
        ),
        ({"time_column": "none"}, [["007", "1e5"], ["7"]]),
    ],
)
def test_options_choose_the_rows_and_items(save, options, baskets):
    assert read_baskets(save(EXPORT), **options).to_lists() == baskets


def test_what_was_chosen_and_dropped_is_said_and_given_labels_win(save):
    said, path, labels = [], save(EXPORT), save("item,name\n7,Seven\n", "labels.csv")
    assert read_baskets(path, report=said.append, labels=labels).labels["7"] == "Seven"
    assert said == [
        f"{path}: 2 baskets; items in 'SKU', a basket for each 'Order ID', labels in "
        "'Description', times in 'Order Date', segments in 'Store'; "
        "dropped 2 rows with a quantity of 0 or less (see `keep_returns=True`)"
    ]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("jam;tea;oat\n1;1;0\n;;\n0;0;1\n", {}),
        ("jam,tea,,oat,\nYes,yes,0,no,\nNo,no,1,Yes,\n", {}),
        ("jam,tea,oat,Remarks\nTRUE,TRUE,FALSE,late\n,,TRUE,paid\n", {"ignore": "Remarks"}),
        ('order_id,items\n1,"tea, jam"\n2,oat\n', {}),
        ("order_id;products\n1;['tea', 'jam']\n2;['oat']\n", {}),
        ("order_id,item\n1,tea jam\n2,oat\n", {"item_separator": "space"}),
        ("TID,Item 1,Item 2\n1,tea,jam\n2,oat\n", {}),
        ("Beleg;Artikel\n1;tea\n2;oat\n1;jam\n", {"basket_column": "Beleg"}),
        ("1,tea\n2,oat\n1,jam\n", {"basket_column": 1, "item_column": 2}),
        ("Name,Id,Lineitem name\n#1,5,tea\n#1,,jam\n#2,6,oat\n", {}),
        ('["tea","jam"]\n\n{"items":["oat"]}', {}),
        ('[["tea","jam"],\n ["oat"]]', {}),
        ('{\n "items": ["tea","jam"]\n}\n{\n "items": ["oat"]\n}\n', {}),
        ('[{"l":[{"s":"tea"},{"s":"jam"}]},{"l":[{"s":"oat"}]}]', {"items_path": "l[].s"}),
        ('{"id":1,"items":["tea","jam"]}\n{"id":"1","items":["x"]}\n["oat"]\n', {}),
        ('{"time":1800000000,"items":["oat"]}\n{"time":"2020-01-01","items":["jam","tea"]}', {}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_shapes_give_the_same_baskets(save, text, options, encoding):
    baskets = read_baskets(save(text.encode(encoding), "data.txt"), **options)
    assert baskets.to_lists() == [["jam", "tea"], ["oat"]]


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ('order,item\n1,"a,b"\n2,"a,c"\n3,"b,c"\n', {}, "`item_separator='comma'`"),
        ("tea,jam,oat\n1,0,1\n0,1,1\n1,1,2\n", {}, "'oat' does not"),
        ("order,item,order date,invoice date\n1,a,2026-01-01,2026-01-02\n", {}, "`time_column="),
        ('items,count,support\n"[""a""]",3,0.5\n"[""a"",""b""]",2,0.3\n', {}, "were mined"),
        ("tea,jam,oat\n" + "1,0,1\n" * 20 + "1\n", {}, "line 22: it has 1 cell"),
        (EXPORT, {"where": "shop=a"}, "no column 'shop'"),
        (EXPORT, {"items_path": "a"}, "`items_path=` does not apply"),
        ("a b\n", {"where": "shop=a"}, "`where=` does not apply"),
        ('["a"]\n', {"item_column": "a"}, "`item_column=` does not apply"),
        ('[\n["a"],\n["b"],]', {}, "line 3: not JSON"),
        ('[\n{"items":[]},\n\n{"items":3}]', {}, "line 4: "),
        ('["a"]\r\n\r\n["b"\r\n', {}, "line 3: not JSON"),
        ('order,item\n1,a\n1,"b\n2,c\n2,"d"\n', {}, "line 3: a quote is not closed"),
        ('order,item\n1,a\n1,"b\n2,c\n', {}, "line 3: a quote is not closed"),
        ("order,item\n" + "".join(f"1,{n}\n" for n in range(10_001)), {}, "'1' has 10,001 items"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_refused_with_the_cause(save, text, options, complaint):
    with pytest.raises(InputError, match=complaint):
        read_baskets(save(text, "data.txt"), **options)


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("5,tea,1,2026-01-01,x,y", "it has 6 cells"),
        ("Total: 400", "it has 1 cell"),
        (" ,tea,1,2026-01-01,x", "'order' is blank beside an item"),
        ("5,tea,two,2026-01-01,x", "'two', which is no quantity"),
        ("5,tea,1,yesterday,x", "'yesterday', which is no date"),
        ("5,tea,1,2026-01-01 10:00 CET,x", "which is no date"),
        (f"5,{'x' * 1025},1,2026-01-01,x", "limit of 1,024"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("chunk_bytes", [997, 1 << 20])
def test_a_bad_row_is_named_by_its_line_and_skipped_only_on_request(
    save, row, complaint, chunk_bytes
):
    good = '1,jam,1,2026-01-01,"two\r\nlines"\r\n\r\n' * 100
    path = save(f"Title\r\norder,item,qty,date,note\r\n{good}{row}\r\n{good}")
    with pytest.raises(InputError, match=f"orders.csv, line 303: .*{complaint}"):
        Reader([path], ReadingOptions(), chunk_bytes=chunk_bytes).whole()
    reader = Reader([path], ReadingOptions(skip_bad_rows=True), chunk_bytes=chunk_bytes)
    assert reader.whole().to_lists() == [["jam"]]
    assert ["line 303" in line for line in reader.report.rejections] == [True]
    assert "skipped 1 bad row" in reader.report.notes[0]


def test_another_encoding_far_down_is_named_by_its_line(save):
    path = save(b"order,item\n" + b"1,tea\n" * 200_000 + "1,café\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 200,002: .*`encoding="):
        read_baskets(path)
    assert read_baskets(path, encoding="cp1252").to_lists() == [["café", "tea"]]


def test_another_encoding_in_a_row_of_the_wrong_width_gets_the_same_one_line(save):
    path = save(b"order,item\n" + b"1,tea\n" * 200_000 + "1,café,x\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 200,002: .*`encoding="):
        read_baskets(path)


@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_is_utf_8_wherever_its_start_ends(save, shift):
    path = save("order,item\n" + "\n" * shift + f"1,{'€' * 100}\n" * 4_000)
    assert read_baskets(path).to_lists() == [["€" * 100]]


@pytest.mark.parametrize(
    ("name", "options", "baskets", "items", "top", "pair"),
    [
        (
            "groceries.csv",
            {},
            9_835,
            169,
            ("whole milk", 2_513),
            ("other vegetables", "whole milk", 736),
        ),
        ("BreadBasket_DMS.csv", {}, 9_531, 95, ("Coffee", 4_528), ("Bread", "Coffee", 852)),
        ("online_retail", {}, 1_629, 2_805, ("85123A", 224), ("22086", "22910", 87)),
        (
            "online_retail",
            {"keep_returns": True},
            2_025,
            2_822,
            ("85123A", 230),
            ("22086", "22910", 87),
        ),
        (
            "online_retail",
            {"max_basket_items": 100},
            1_585,
            2_505,
            ("85123A", 198),
            ("22086", "22910", 58),
        ),
        ("basket_analysis_onehot.csv", {}, 999, 16, ("Chocolate", 421), ("Chocolate", "Milk", 211)),
        (
            "Groceries_dataset.csv",
            {"basket_column": ["Member_number", "Date"]},
            14_963,
            167,
            ("whole milk", 2_363),
            ("other vegetables", "whole milk", 222),
        ),
        (
            "ecommerce_orders.jsonl.gz",
            {"items_path": "products[].sku"},
            4_675,
            7_128,
            ("ZO0403504035", 85),
            (1,),
        ),
        ("BMS1_spmf.txt", {}, 59_601, 497, ("33449", 3_658), ("33449", "33469", 1_204)),
    ],
)
def test_public_files_give_their_known_counts(name, options, baskets, items, top, pair):
    lists = read_baskets(public_file(name), **options).to_lists()
    counts = Counter(item for basket in lists for item in basket)
    assert (len(lists), len(counts), counts.most_common(1)[0]) == (baskets, items, top)
    ((both, count),) = mine(public_file(name), top=1, min_size=2, **options).to_dict().items()
    assert (*both, count)[-len(pair) :] == pair


def test_a_few_huge_baskets_are_pointed_out_until_they_are_left_out():
    said = []
    read_baskets(public_file("online_retail"), report=said.append)
    assert "44 baskets of over 100 items" in said[1]
    said.clear()
    read_baskets(public_file("online_retail"), report=said.append, max_basket_items=100)
    assert [line.endswith("left out 44 baskets") for line in said] == [True]
