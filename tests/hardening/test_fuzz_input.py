"""Whatever is in a message or a file, it is read or refused with a clear error."""

import gzip
import io
import json
import zipfile
from functools import cache

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import Baskets, InputError, read_baskets
from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions
from fim_core.parsing.times import format_time
from tests.hardening.fuzzing import EDGE_BYTES, assert_clear, damaged, fuzzed

WORDS = [*EDGE_BYTES, *(bytes([byte]) for byte in b'\n\r\t ,;|"[]{}:-#@=/.\\')]
WORDS += [b"null", b"true", b"1e999", b"nan", b"9" * 30, b"\\ud800", b"\xef\xbb\xbf", b"\xff\xfe"]
WORDS += [b"\n\n", b"[" * 2000, b"x" * 3000, b"9" * 5000, "é²\u2028".encode(), b"0000", b"-1"]
MESSAGES = [
    b'["tea", 7, null]',
    b'{"id": "o-1", "time": "2026-03-01T10:00:00+01:00", "items": ["tea", "jam"]}',
    b'{"fim":1,"file":"f","n":3,"time":1772359200000,"items":["tea"],"labels":{"tea":"Tea"}}',
    b'{"id": 7, "time": 1772359200.5, "shop": "leeds", "paid": true,'
    b' "lines": [{"sku": "tea", "name": "Tea", "qty": 2}, {"sku": 8, "name": null, "qty": "-1"}]}',
]
MAPPINGS = [
    {},
    {"max_basket_items": 1},
    {
        "items_path": "lines[].sku",
        "label_path": "lines[].name",
        "quantity_path": "lines[].qty",
        "attribute_path": ("shop",),
        "where": ("paid!=false", "lines[].name!=fee"),
    },
    {"items_path": "lines[].sku", "price_path": "lines[].qty", "discount_path": "lines[].name"},
    {"items_path": "lines[].sku", "segment_path": ("shop",), "where": ("time>2026-01-01",)},
    {"items_path": "lines[].sku", "quantity_path": "lines[].qty", "group_by": ("id", "shop")},
]
TEXTS = [
    b'tea,jam\nmilk\n"a,b",c\n',
    b"@ITEM=1=tea\n1 2 -1 3 -2\n2 3\n",
    b"order_id,sku,name,quantity,date\n1,tea,Tea,2,14/03/2026 1:05 PM\n1,jam,Jam,-1,14/03/2026\n"
    b"2,tea,Tea,1.5,15/03/2026 13:05\n",
    b"Sales\n\nInvoiceNo;item;created_at\r\n1;tea;2026-03-01T10:00:00Z\r\n2;jam;2026-03-02\r\n",
    b"order_id\titem\ttime\n1\ttea\t1772359200\n2\tjam\t1772359300\n",
    b"id,tea,jam\n1,TRUE,FALSE\n2,1,0\n",
    b"id,items\n17,\"tea,jam\"\n18,\"['a', 'b']\"\n",
    b"id,Item 1,Item 2\n17,tea,jam\n18,tea,\n",
    "order_id,item\n1,thé\n".encode("utf-16"),
    b"\n".join(MESSAGES[:3]),
    b"[\n" + b",\n".join(MESSAGES[:2]) + b"]",
]
OPTIONS = [{}, {}, {"skip_bad_rows": True}, {"day_first": True, "max_basket_items": 2}]

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@st.composite
def with_a_field_changed(draw):
    message = holder = json.loads(draw(st.sampled_from(MESSAGES[1:])))
    if "lines" in message and draw(st.booleans()):
        holder = message["lines"][0]
    holder[draw(st.sampled_from(list(holder)))] = draw(values)
    return json.dumps(message).encode()


@pytest.mark.parametrize("mapping", MAPPINGS)
@fuzzed
@given(damaged(MESSAGES, WORDS) | with_a_field_changed())
def test_a_message_is_rejected_clearly_or_can_be_journalled(mapping, raw):
    batch = Decoder(MessageOptions(**mapping)).decode([raw], 0)  # An error would end the term.
    for miss in batch.misses:
        assert_clear(InputError(str(miss)))
    assert (
        len(Baskets.from_bytes(batch.baskets.to_bytes())) + len(batch.misses) + len(batch.lines[:1])
        == 1
    )
    assert all(map(format_time, batch.baskets.times))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read(path, content, options):
    path.write_bytes(content)
    try:
        baskets = read_baskets(path, report=len, **options)
    except InputError as error:
        assert_clear(error)
    else:
        assert Baskets.from_bytes(baskets.to_bytes()).to_lists() == baskets.to_lists()


@pytest.mark.parametrize("name", ["orders.csv", "orders.json"])
@fuzzed
@given(damaged(TEXTS, WORDS), st.sampled_from(OPTIONS))
def test_damaged_text_is_read_or_refused_clearly(folder, name, content, options):
    read(folder / name, content, options)


@cache
def packed(ending):
    file = io.BytesIO()
    if ending == "parquet":
        times = pa.array([1, 2], pa.timestamp("s"))
        table = pa.table({"id": ["a", "b"], "time": times, "items": [["tea", "jam"], ["tea"]]})
        pq.write_table(table, file, compression="none", store_schema=False)
    elif ending == "xlsx":
        book = openpyxl.Workbook()
        for row in (["order_id", "item"], [1, "tea"], [1, "jam"]):
            book.active.append(row)
        book.save(file)
    elif ending == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("orders.csv"), TEXTS[2], zipfile.ZIP_DEFLATED)
    elif ending == "csv.gz":
        file.write(gzip.compress(TEXTS[2], mtime=0))
    else:
        file.write(pa.compress(TEXTS[2], "zstd", asbytes=True))
    return file.getvalue()


@fuzzed
@given(st.data(), st.sampled_from(["parquet", "xlsx", "zip", "csv.gz", "csv.zst"]))
def test_a_damaged_binary_file_is_read_or_refused_clearly(folder, data, ending):
    read(folder / f"orders.{ending}", data.draw(damaged([packed(ending)])), {})
