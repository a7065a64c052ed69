"""A small order export, and the baskets that it must give."""

import csv
import io
from datetime import UTC, datetime

ROWS = [
    ["Order ID", "SKU", "Description", "Qty", "Order Date", "Store"],
    ["17850", "007", "Café, ground", "2", "2026-03-14 13:05:09", "Leeds"],
    ["0042", "7", 'Pizza 7"', "1", "2026-03-02 00:30:00", "York"],
    ["17850", "1e5", "Jam", "1", "2026-03-14 13:05:09", "Leeds"],
    ["C9", "7", 'Pizza 7"', "-1", "2026-03-15 09:00:00", "York"],
    ["0042", "1e5", "Jam", "0", "2026-03-02 00:30:00", "York"],
]
LABELS = {"007": "Café, ground", "7": 'Pizza 7"', "1e5": "Jam"}
MOMENTS = [datetime(2026, 3, 2, 0, 30, tzinfo=UTC), datetime(2026, 3, 14, 13, 5, 9, tzinfo=UTC)]
TIMES = [int(moment.timestamp() * 1000) for moment in MOMENTS]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


EXPORT = as_csv(ROWS)


def assert_is_the_export(baskets):
    assert baskets.to_lists() == [["7"], ["007", "1e5"]]
    assert (baskets.ids.to_pylist(), baskets.times.tolist()) == (["0042", "17850"], TIMES)
    assert baskets.labels == LABELS
