import gzip
import re

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fim_core.errors import InputError
from fim_core.io.products import read_labels
from tests.monitoring.scraping import scrape
from tests.service.inside import running


def read(tmp_path, content):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(path)


@pytest.mark.parametrize(
    "text",
    [
        '007,"Tea, green"\n12,Crème\n',
        'item,name\n007, "Tea, green" \n 12 ,Crème\n13,\n12,Crème',
        "\ufeffSKU;Product Name\r\n007;Tea, green\r\n;\r\n12;Crème\r\n",
        "sep=;\n007;Tea, green;\n12;Crème;\n",
        "Our products\t\n\nDescription\tPrice\tStockCode\nTea, green\t1,5\t007\nCrème\t2\t12\n",
        'Exported Monday, 9:00\nid,sku,title\n1,007,"Tea, green"\n2,12,Crème\n',
        ',007,"Tea, green"\r,12,Crème\r',
        "007;Tea, green\n12;Cre\u0300me\n",
        "007\tTea, green\r\n12\tCrème\r\n".encode("utf-16"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == {"007": "Tea, green", "12": "Crème"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("1,Tea\n2,Jam, red\n", "line 2 has more than 2 cells"),
        ("item,name\n1,Tea\n2,Jam, red\n", "line 3 has more than 2 cells"),
        ("1,Tea\n2,Jam\n1,Oats\n", "line 3: '1' is both 'Tea' and 'Oats'"),
        ('1,Tea\n2,"Jam\n3,Oats\n', "line 2: a quote is not closed"),
        ("1," + "x" * 2000, "line 1: the name is over"),
        ("tea\njam\n", "no row has an item and a name"),
        ("", "no row has an item and a name"),
        ('1,"Tea\n2,Jam\n3,Pizza 12"\n', "line 1: a quote is not closed"),
        (
            "1,Tea\n2,Crème\n".encode("cp1252"),
            "line 2: it is not UTF-8 text; save it as CSV UTF-8$",
        ),
        ("1,Молоко".encode("cp1251"), "not UTF-8"),
        ("1,Tea".encode("utf-16-le") + b"\xff", "not UTF-8"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)


def test_labels_come_from_any_kind_of_table(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Products"], ["name", "sku"], ["Tea, green", 7], [None, 8]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    table = pa.table({"tags": [[1], []], "name": ["Tea, green", None], "sku": [7, 8]})
    pq.write_table(table, tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"7;Tea, green"))
    assert [read_labels(path) for path in tmp_path.iterdir()] == [{"7": "Tea, green"}] * 3


def test_a_missing_file_is_refused_before_the_start(tmp_path, start_service):
    service = start_service("--labels", str(tmp_path / "nowhere.csv"), wait=False)
    assert service.wait_for_exit() == 2
    assert re.search(r"labels in .*nowhere\.csv: No such file", service.log)


async def test_every_answer_has_the_names_and_the_setting_wins(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("1,Tea\n")
    craze = {"fim": 1, "items": ["1", "2", "3"], "labels": {"1": "Old tea", "2": "Jam"}}
    names = ["Tea", "Jam", "3"]
    async with running(tmp_path, labels=labels, decay=1e-3) as service:
        await service.post([["4"]] * 3000 + [craze, ["4"]] * 50)
        assert (await service.http.post("/v1/snapshots?wait=true")).json()["state"] == "done"
        for path, options in [
            ("/v1", {}),
            ("/v1", {"exact": True}),
            ("/v1", {"exact": True, "min_count": 5}),
            ("/v1/snapshots/latest", {}),
        ]:
            [row] = (await service.get(f"{path}/itemsets", min_size=3, **options))["itemsets"]
            assert row["labels"] == names
            rules = await service.get(f"{path}/rules", min_size=3, consequent="3", **options)
            assert rules["rules"][0]["antecedent_labels"] == names[:2]
        assert (await service.get("/v1/itemset", item=["1", "2", "3"]))["labels"] == names
        [trend] = (await service.get("/v1/trending"))["trending"]
        assert sorted(trend["labels"] + trend["related_labels"]) == sorted(names)
        shown = (await scrape(service)).samples
        assert {"itemset": "1 + 2", "names": "Tea + Jam", "stream": "default"} in [
            sample.labels for sample in shown
        ]
    async with running(tmp_path, decay=1e-3) as service:
        assert (await service.get("/v1/itemset", item="1"))["labels"] == ["Old tea"]
