"""Reads a generated order export into baskets, beside pyarrow's parser alone and pandas.

Ours gives ids, times and labels too, in the best of two runs. pandas keeps only the items.

python -m benchmarks.reading [--rows 10000000] [--forms sorted shuffled quoted] [--pandas FORM ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.common import print_table, timed
from fim_core import read_baskets

FORMS = ["sorted", "shuffled", "quoted"]
PRODUCTS, ROWS_AN_ORDER, RETURNS = 20_000, 5, 0.02


def write_export(path, rows, form):
    """The columns of the Online Retail export, with products as unevenly sold as Zipf's law."""
    rng = np.random.default_rng(0)
    orders = np.cumsum(rng.random(rows) < 1 / ROWS_AN_ORDER)
    if form == "shuffled":
        rng.shuffle(orders)
    shares = 1 / np.arange(1, PRODUCTS + 1)
    products = rng.choice(PRODUCTS, rows, p=shares / shares.sum())
    words = np.array(["RED", "HEART", "LANTERN", "VINTAGE", "MUG", "SET OF 3", "GLASS", "PAPER"])
    titles = pa.array([f"{' '.join(rng.choice(words, 3))} {n}" for n in range(PRODUCTS)])
    table = pa.table(
        {
            "InvoiceNo": orders + 10_000_000,
            "StockCode": pa.array([f"{n:05}{'AB'[n % 2]}" for n in range(PRODUCTS)]).take(products),
            "Description": titles.take(products),
            "Quantity": np.where(rng.random(rows) < RETURNS, -1, rng.integers(1, 13, rows)),
            "InvoiceDate": pa.array(1_700_000_000 + 15 * orders, pa.timestamp("s")),
            "UnitPrice": pc.round(pa.array(products % 997 / 50 + 0.5), 2),
            "CustomerID": orders * 7_919 % 500_000,
            "Country": pa.array(["United Kingdom", "France", "Germany"]).take(orders % 3),
        }
    )
    quoting = "all_valid" if form == "quoted" else "none"
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style=quoting))


def with_pandas(path):
    """Only the items: no times, ids or labels."""
    types = {"InvoiceNo": str, "StockCode": str, "Quantity": int}
    frame = pd.read_csv(path, usecols=list(types), dtype=types, engine="pyarrow")
    sold = frame[frame["Quantity"] > 0].astype({"StockCode": object})
    return sold.groupby("InvoiceNo", sort=False)["StockCode"].agg(set)


def measure(path, has_pandas):
    def run(read):
        return timed(lambda: len(read(path)))

    turns = [(run(pyarrow.csv.read_csv), run(read_baskets)) for _ in range(2)]
    (parsing, _), (ours, baskets) = map(min, zip(*turns, strict=True))
    cells = f"{path.stat().st_size / 1e6:,.0f}", f"{baskets:,}", f"{ours:.2f} s"
    yield *cells, f"pyarrow only parses, {parsing:.2f} s", f"{parsing / ours:.2f}×", "≥ 0.5×"
    if has_pandas:
        theirs, their_baskets = run(with_pandas)
        assert their_baskets == baskets
        yield *cells, f"pandas, {theirs:.1f} s", f"{theirs / ours:.1f}×", "≥ 5×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--pandas", nargs="*", choices=FORMS, default=FORMS[:1], help="it is slow")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the files for a later run")
    arguments = parser.parse_args()

    def rows(folder):
        for form in arguments.forms:
            path = folder / f"orders-{arguments.rows}-{form}.csv"
            if not path.exists():
                write_export(path, arguments.rows, form)
            yield from ([form, *row] for row in measure(path, form in arguments.pandas))

    header = ["Rows are", "MB", "Baskets", "`read_baskets`", "Peer", "Ratio", "Target"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, rows(arguments.keep or Path(scratch)))


if __name__ == "__main__":
    main()
