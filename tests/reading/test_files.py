import csv
import io
import random
import sys

import pyarrow as pa
import pytest

from fim_core import Baskets, InputError, read_baskets
from fim_core.io.formats import basket_lines
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader

SHOP = [["bread", "whole milk"], ["007"], ["bread", "café", "tea"]]
NUMBERS = [["1", "2", "30"], ["2"], ["30", "4"]]


@pytest.fixture
def save(tmp_path):
    def write(content, name="baskets.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "whole milk,bread\n007\ntea,café,bread\n",
        "whole milk,bread\r\n007\r\ntea,café,bread",
        "whole milk,bread\r007\rtea,café,bread\r",
        "\ufeffwhole milk;bread;\n007;;\n;;\ntea;café;bread\n",
        "whole milk\tbread\n\n007\ntea\tcafé\tbread\tbread\n\n",
        "whole milk | bread\n007\ntea | café | bread\n",
        ' "whole milk", "bread" ,""\n"007"\n"",""\n"tea","café",bread\n',
        '"whole milk" bread\n007\ntea  café bread \n',
        '"whole milk,bread"\n007\n"tea,café,bread"\n',
        "sep=;\nwhole milk;bread\n007\ntea;café;bread\n",
        "# Saturday's tills\n\nwhole milk,bread\n007\ntea,café,bread\n",
        "Sales report,,\nMarch 2026,,\n,,\nwhole milk,bread\n007\ntea,café,bread\n",
        "Sales\nItem 1,Item 2,Item 3\nwhole milk,bread,\n007,,\ntea,café,bread\n",
        "Baskets\nwhole milk,bread\n007\ntea,café,bread\n",
        "col1,col2,col3\nwhole milk,bread\n007\ntea,café,bread\n",
        "0,1,2\nwhole milk,bread,\n007,,\ntea,café,bread\n",
        ",0,1,2\n0,whole milk,bread,\n1,007,,\n2,tea,café,bread\n",
        "Item(s),Item 1,Item 2,Item 3\n2,whole milk,bread,\n1,007,,\n3,tea,café,bread\n",
        'Products\n"whole milk,bread"\n007\n"tea,café,bread"\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(save, text):
    assert read_baskets(save(text)).to_lists() == SHOP


@pytest.mark.parametrize(
    "text",
    [
        "1 2 30 \n2\n\n30\t4",
        "1,2,30\n2\n30,4\n",
        "1 -1 2 30 -1 -2\n2 -1 -2\n30 -1 4 -1 -2\n",
        "@CONVERTED_FROM_TEXT\n# a, b\n1 2 30\n% more\n2\n30 4\n",
    ],
)
def test_numbered_items_read_the_same_in_each_form(save, text):
    assert read_baskets(save(text)).to_lists() == NUMBERS


@pytest.mark.parametrize(
    ("text", "baskets"),
    [
        ("#cats #dogs\n@ann #cats\n", [["#cats", "#dogs"], ["#cats", "@ann"]]),
        ("milk 1,5%;bread\ntea;jam\n", [["bread", "milk 1,5%"], ["jam", "tea"]]),
        ('7" pizza,"a ""b"", c"\n', [['7" pizza', 'a "b", c']]),
        ("-1,a\n-2,b\n", [["-1", "a"], ["-2", "b"]]),
        ("item1,item2\nitem2\n", [["item1", "item2"], ["item2"]]),
        ("dates,figs\nfigs,tea\n", [["dates", "figs"], ["figs", "tea"]]),
        ("whole milk\n\na,b\nwhole milk\nc\n", [["whole milk"], ["a", "b"], ["whole milk"], ["c"]]),
        ("", []),
        ("\n \n", []),
    ],
)
def test_items_that_look_like_syntax_are_items(save, text, baskets):
    assert read_baskets(save(text)).to_lists() == baskets


def test_a_title_above_numbers_is_skipped_and_reported(save):
    said = []
    path = save("Sales, March\n" + "1 2\n" * 9 + "\n")
    assert read_baskets(path, report=said.append).to_lists() == [["1", "2"]] * 9
    assert said == [
        f"{path}: 9 baskets, one a line, with spaces between items; "
        "skipped 1 line of heading; skipped 1 line without items"
    ]


def test_spmf_item_names_become_labels(save):
    baskets = read_baskets(save("@ITEM=1=green tea\r\n@ITEM=2=jam\r\n1 2\r\n"))
    assert (baskets.to_lists(), baskets.labels) == ([["1", "2"]], {"1": "green tea", "2": "jam"})


@pytest.mark.parametrize("seed", range(25))
def test_any_chunking_gives_what_the_csv_module_reads(save, monkeypatch, seed):
    monkeypatch.setattr(basket_lines, "_BYTES_WORTH_A_THREAD", 16)
    rng = random.Random(seed)
    separator, line_end = rng.choice(",;\t "), rng.choice(["\n", "\r\n", "\r"])
    items = ["".join(rng.choices('aaaaaaaaaab ,;"é', k=rng.randint(0, 26))) for _ in range(60)]
    rows = [["x"]] + [rng.choices(items, k=rng.randint(0, 6)) for _ in range(80)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)
    options = ReadingOptions(separator=separator, basket_per_line=True)
    reader = Reader([save(text.getvalue())], options, chunk_bytes=rng.choice([7, 100, 9_999]))
    expected = [basket for basket in Baskets.from_lists(rows).to_lists() if basket]
    assert Baskets.concat(list(reader.chunks())).to_lists() == expected


def test_more_distinct_items_than_the_first_table_holds(save):
    rows = [[f"a{number}", f"b-{number}-long-name"] for number in range(70_000)]
    assert read_baskets(save("\n".join(map(" ".join, rows)))).to_lists() == rows


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst", "lz4"])
def test_compressed_files_and_several_files_are_read(save, tmp_path, suffix):
    path = tmp_path / f"baskets.csv.{suffix}"
    with pa.output_stream(path) as stream:
        stream.write(b"a,b\n" * 1000)
    assert read_baskets([path, save("c")]).to_lists() == [["a", "b"]] * 1000 + [["c"]]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cannot read"):
        read_baskets(path)


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"b a\n")))
    assert read_baskets("-").to_lists() == [["a", "b"]]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("Kvitto;Vara\n1;Tee\n2;Tee\n2;Brot\n3;Tee\n4;Ei\n", "'Vara'.*`item_column='Vara'`"),
        ("tea,01/02/2024\njam,01/02/2024\ntea,02/02/2024\n", "`item_column="),
        ("3 5 1:30:1 3 26\n", "utility form"),
        ("```csv\ntea,jam\n```\n", "Markdown"),
        ("Here they are:\r\n\r\n```\r\n1 2\r\n```", "Markdown"),
        ("| order | item |\n|---|---|\n| 1 | tea |\n", "Markdown table"),
        ("Warenkorb\n" + "Tee,Brot\nEi,Tee\n" * 15, "line 1, 'Warenkorb', may be a header"),
        ("V1,V2\n" + "tea,jam\ntea\n" * 15, "may be a header.*`basket_per_line=True`"),
        ("T1: tea, jam\nT2: tea\n", "a number before its items"),
        ("{tea,jam}\n{tea}\n", "brackets"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"PK\x03\x04", "workbook"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        ("a b c\n" * 20 + "d 1,5 e\n", "`separator='space'`, or `separator='comma'`"),
    ],
)
def test_other_shapes_are_refused_with_the_cause(save, content, complaint):
    with pytest.raises(InputError, match=f"baskets.txt: .*{complaint}"):
        read_baskets(save(content))


def test_a_first_line_of_rare_items_is_a_basket_if_anything_shows_it(save):
    usual = "tea,jam\noat,tea\n" * 150
    assert len(read_baskets(save("fig\n" + usual), basket_per_line=True)) == 301
    assert len(read_baskets(save("".join(f"fig{'s' * n}\n" for n in range(40)) + usual))) == 340
    assert len(read_baskets(save("fig\n" + usual + "tea,fig\n"))) == 302


def test_a_separator_settles_what_is_ambiguous(save):
    path = save("whole milk\ngreen tea\n", "one-column.csv")
    with pytest.raises(InputError, match="`separator='space'`"):
        read_baskets(path)
    assert read_baskets(path, separator="comma").sizes.tolist() == [1, 1]
    assert read_baskets(path, separator=" ").sizes.tolist() == [2, 2]
    assert len(read_baskets(save("date,time\nfig,date\n"), basket_per_line=True)) == 2
    with pytest.raises(InputError, match="`separator=` must be one of"):
        read_baskets(path, separator="::")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'a,"b', "a quote is not closed"),
        (b"x" * 1025, "the limit is 1,024"),
        (",".join(map(str, range(10_001))).encode(), "the limit is 10,000"),
    ],
    ids=["quote", "item", "basket"],
)
@pytest.mark.parametrize("chunk_bytes", [101, 1 << 20])
def test_a_bad_line_is_named(save, line, complaint, chunk_bytes):
    path = save(b"# title\r\n" + b"a,b\r\n\r\n" * 300 + line + b"\r\na,b\r\n" * 9)
    with pytest.raises(InputError, match=f"baskets.txt, line 602: .*{complaint}"):
        list(Reader([path], ReadingOptions(encoding="utf-8"), chunk_bytes=chunk_bytes).chunks())


def test_a_line_without_end_is_refused_before_it_is_all_read(save):
    with pytest.raises(InputError, match="line 1: it is longer"):
        read_baskets(save(b"ab" * 13_000_000))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.csv: No such file"):
        read_baskets(tmp_path / "nowhere.csv")
