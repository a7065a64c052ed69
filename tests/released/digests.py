"""Small files of every shape, for the digests by which a stream knows a published file.

`digests.json` holds what release 0.2.0 gives them. To add a case, run this file with that release's
Python and the two imports from its `fim_core.reading`, and store what it prints.
A digest that is there must never change.
"""

import gzip
import io
import json
import tarfile
import tempfile
from pathlib import Path

import openpyxl

from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader

HERE = Path(__file__).parent


def messages(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def workbook(**sheets):
    """Its bytes vary, but only a sheet's cells are hashed."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for line in text.splitlines():
            sheet.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.save(content)
    return content.getvalue()


def rotated(version):
    with tarfile.open(HERE.parent / "stored" / f"format-{version}.tar.xz") as archive:
        [name] = [n for n in archive.getnames() if "sqlite" in n and n.endswith(".parquet")]
        return archive.extractfile(name).read()


LINES = "tea,jam\njam,oat\ntea,jam,oat\n"
LONG = "order,item\n1,tea\n1,jam\n2,tea\n"
EXPORT = (
    "order,sku,description,quantity,price,date,time,store,status\n"
    "1,A1,Tea,1,2.5,2026-03-13,10:00,Leeds,Paid\n"
    "1,B2,Jam,2,1.5,2026-03-13,10:00,Leeds,Paid\n"
    "2,A1,Tea,1,2.5,2026-03-14,11:00,York,Open\n"
)
REFUNDS = "order,item,Quantity (- Refund)\n1,tea,1\n1,jam,2\n"
ORDER = {
    "number": 7,
    "at": "2026-03-13T10:00:00",
    "shop": "Leeds",
    "lines": [{"sku": "A1", "title": "Tea", "n": 1, "price": 2.5}],
}
FILES = {
    "commas.txt": LINES,
    "tabs.txt": LINES.replace(",", "\t"),
    "semicolons.txt": LINES.replace(",", ";"),
    "pipes.txt": LINES.replace(",", "|"),
    "spaces.txt": LINES.replace(",", " "),
    "numbers.dat": "1 2 3\n2 3\n",
    "spmf.txt": "@ITEM=1=tea\n1 -1 2 -1 -2\n2 -1 -2\n",
    "wrapped.csv": '"tea,jam"\n"jam,oat"\n',
    "numbered.txt": "1,tea,jam\n2,jam\n3,tea,oat\n",
    "headed.csv": "TID,Items\n1,tea,jam\n2,jam\n3,tea,oat\n",
    "long.csv": LONG,
    "long.tsv": LONG.replace(",", "\t"),
    "long.csv.gz": gzip.compress(LONG.encode()),
    "utf16.csv": LONG.encode("utf-16"),
    "windows.csv": "order,item\n1,thé\n".encode("cp1252"),
    "headless.csv": "1,tea\n1,jam\n2,tea\n",
    "quotes.csv": 'N° d\'ordre,"the ""thé"" \\"\n1,tea\n',
    "gaps.csv": "order,item\n1,tea\n,jam\n2,tea\n",
    "export.csv": EXPORT,
    "voids.csv": "order,item,void\n1,tea,no\n1,jam,yes\n",
    "uncoded.csv": "order,sku,description\n1,,Tea\n1,,Jam\n",
    "refunds.csv": REFUNDS,
    "lists.csv": 'order,items\n1,"tea,jam"\n2,"jam,oat"\n',
    "lists_with_ids.csv": "id,date,items\n1,2026-03-13,tea|jam\n2,2026-03-14,jam|oat\n",
    "padded.csv": "Item 1,Item 2,Item 3\ntea,jam,\njam,oat,tea\n",
    "padded_dates.csv": "date,Item 1,Item 2,Item 3\n2026-03-13,tea,jam,\n2026-03-14,jam,oat,tea\n",
    "padded_orders.csv": "order,Item 1,Item 2\n1,tea,jam\n2,jam,\n",
    "one_hot.csv": "tea,jam,oat\n1,0,1\n0,1,1\n",
    "one_hot_orders.csv": "order,tea,jam\n1,yes,no\n2,yes,yes\n",
    "crosses.csv": "tea,jam,oat\nx,,x\n,x,x\nx,x,\n",
    "pivot.csv": "tea,jam\n0.5,2\n3,0\n",
    "categories.csv": "Class,Sex\n1st,F\n2nd,M\n",
    "arrays.json": '[["tea", "jam"], ["tea"]]',
    "objects.json": '[{"id": 1, "items": ["tea", "jam"]}]',
    "objects.jsonl": messages({"items": ["tea", "jam"]}, {"items": ["tea"]}),
    "rows.jsonl": messages({"order": 1, "item": "tea"}, {"order": 1, "item": "jam"}),
    "nested.jsonl": messages(ORDER),
    "pages.json": json.dumps({"orders": [{"items": ["tea"]}, {"items": ["jam"]}]}),
    "long.parquet": (HERE / "long.parquet").read_bytes(),
    "lists.parquet": (HERE / "lists.parquet").read_bytes(),
    "one_hot.parquet": (HERE / "one_hot.parquet").read_bytes(),
    "empty.parquet": (HERE / "empty.parquet").read_bytes(),
    "format-1.parquet": rotated(1),
    "format-2.parquet": rotated(2),
    "long.xlsx": workbook(March=LONG),
    "lines.xlsx": workbook(March=LINES),
    "sheets.xlsx": workbook(March=LONG, April=LONG),
}

# These files cannot be read without options.
_TOLD = [
    ("numbered.txt", {"row_numbers": True}),
    ("numbered.txt", {"basket_per_line": True}),
    ("windows.csv", {"encoding": "cp1252"}),
    ("headless.csv", {"basket_column": "1", "item_column": "2"}),
    ("quotes.csv", {"basket_column": "N° d'ordre", "item_column": 'the "thé" \\'}),
    ("gaps.csv", {"fill_down": True}),
    ("gaps.csv", {"skip_bad_rows": True}),
    ("pivot.csv", {"pivot": True}),
    ("categories.csv", {"attribute_column": ["Class", "sex=Sex"]}),
    ("categories.csv", {"attribute_column": "Sex", "item_column": "none"}),
    ("sheets.xlsx", {"sheet": "March"}),
    ("sheets.xlsx", {"sheet": "April"}),
    ("pages.json", {"baskets_path": "orders[]"}),
]
_FOR_ALL = [
    {"max_basket_items": 5},
    {"ignore": ["post", "bag"]},
    {"separate_files": True},
    {"upper_case": True},
    {"timezone": "Europe/Paris"},
    {"decimal_mark": "point"},
]
_FOR_TABLES = [
    {"basket_column": ["store", "order"]},
    {"item_column": "description"},
    {"label_column": "none"},
    {"time_column": "date"},
    {"time_column": "none"},
    {"day_first": True},
    {"quantity_column": "price"},
    {"keep_returns": True},
    {"price_column": "price"},
    {"value_column": "price"},
    {"segment_column": "status"},
    {"attribute_column": ["store", "state=status"]},
    {"where": ["store=Leeds", "STORE=York", "store=leeds", "status!=Void"]},
    {"where": ["price>=2", "price!=9", "price<10"]},
    {"where": ["date>=2026-03-14", "date<=2026-03-31"]},
    {"where": "date>=2026-03-14", "timezone": "Europe/Paris"},
]
_FOR_MESSAGES = [
    {},
    {"id_path": "number"},
    {"time_path": "at"},
    {"label_path": "lines[].title"},
    {"quantity_path": "lines[].n"},
    {"keep_returns": True},
    {"price_path": "lines[].price"},
    {"value_path": "lines[].price"},
    {"segment_path": "shop"},
    {"attribute_path": ["store=shop", "number"]},
    {"where": ["shop=Leeds", "number>1"]},
    {"where": "at>=2026-03-01", "timezone": "Europe/Paris"},
]
# Later releases find more in these.
_BROUGHT = {
    "cancelled_and_discounted.csv": {},
    "customer_and_day.csv": {"basket_column": ["CUSTOMER_ID", "TRANSACTION_DT"]},
    "events.csv": {"where": "transactionid!=null"},
    "failed_orders.csv": {},
    "footer.csv": {"skip_bad_rows": True},
    "german_till.csv": {"basket_column": "Bon", "item_column": "Artikelnr"},
    "null_text.csv": {"keep_returns": True},
    "renamed_listing.csv": {"basket_column": "Order ID"},
    "square_some_skus.csv": {},
    "ticket_and_sales.csv": {"basket_column": "ticket_number"},
    "two_currencies.csv": {},
}
FILES |= {name: (HERE.parent / "reading" / "inputs" / name).read_bytes() for name in _BROUGHT}
FILES["later_code.csv"] = (
    "order,Order Date,Time,ASIN,description,units\n1,2026-03-13,10:00,B1,Tea,2\n"
)
_EVERY_CHOICE = {
    "items_path": "lines[].sku",
    "group_by": ["shop", "number"],
    "id_path": "number",
    "time_path": "at",
    "quantity_path": "lines[].n",
    "attribute_path": "shop",
    "where": "shop=Leeds",
    "keep_returns": True,
    "max_basket_items": 5,
}
FILES["page_of_lines.json"] = json.dumps({"orders": [ORDER]})
_CASES = [
    *_TOLD,
    *_BROUGHT.items(),
    ("page_of_lines.json", {"baskets_path": "orders[]", **_EVERY_CHOICE}),
    *(("nested.jsonl", {"items_path": "lines[].sku", **its}) for its in _FOR_ALL + _FOR_MESSAGES),
]
_CASES += [(name, {}) for name in FILES if name not in dict(_CASES)]
_CASES += [
    *(("commas.txt", its) for its in _FOR_ALL),
    *(("export.csv", its) for its in _FOR_ALL + _FOR_TABLES),
    ("commas.txt", {"separator": "pipe"}),
    ("commas.txt", {"skip_lines": 1}),
    ("numbers.dat", {"row_numbers": True}),
    ("refunds.csv", {"quantity_column": "Quantity (- Refund)"}),
    ("lists.csv", {"item_separator": "semicolon"}),
    ("lists.csv", {"item_separator": "none"}),
    ("padded.csv", {"ignore": "Item 3"}),
    ("one_hot.csv", {"ignore": "oat"}),
    ("rows.jsonl", {"group_by": "order", "items_path": "item"}),
    ("format-2.parquet", {"where": "store=Leeds"}),
]
CASES = {
    " ".join([name, *(f"{option}={value!r}" for option, value in options.items())]): (name, options)
    for name, options in _CASES
}


def digest(folder, name, options):
    content = FILES[name]
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    reader = Reader([folder / name], ReadingOptions.of(options))
    reader.in_order(to_publish=True)
    [found] = reader.digests
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        digests = {case: digest(Path(place), *its) for case, its in CASES.items()}
    print(json.dumps(digests, indent=2, sort_keys=True))
