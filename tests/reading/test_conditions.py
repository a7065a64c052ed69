import json

import pandas as pd
import pyarrow as pa
import pytest

from fim_core import InputError, read_baskets
from fim_core.parsing.conditions import Condition, by_column
from tests.reading.export import as_csv

HEADER = ["order_id", "sku", "size", "day"]
ROWS = [
    [1, "a", 6, "2026-03-01T00:00:00"],
    [2, "b", 12, "2026-03-01T23:30:00"],
    [3, "c", 5.5, "2026-03-02T00:00:00"],
    [4, "d", None, None],
]


@pytest.fixture(params=["file", "frame", "messages"])
def kept(request, save):
    def read(*where):
        if request.param == "frame":
            frame = pd.DataFrame(ROWS, columns=HEADER)
            frame["day"] = pd.to_datetime(frame.day)
            baskets = read_baskets(frame, where=where, time_column="none")
        elif request.param == "file":
            baskets = read_baskets(save(as_csv([HEADER, *ROWS])), where=where, time_column="none")
        else:
            lines = (json.dumps({"items": [sku], "size": n, "day": d}) for _, sku, n, d in ROWS)
            baskets = read_baskets(save("\n".join(lines), "orders.jsonl"), where=where)
        return "".join(item for (item,) in baskets.to_lists())

    return read


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["size>=6"], "ab"),
        (["size > 6"], "b"),
        (["size<=6"], "ac"),
        (["size>5", "size<12", "size!=6"], "c"),
        (["size=6", "size=12", "size<10"], "a"),
        (["size=null"], "d"),
        (["size!=6"], "bcd"),
        (["day<=2026-03-01"], "ab"),
        (["day>2026-03-01"], "c"),
        (["day>=2026-03-01", "day<2026-03-02"], "ab"),
        (["day>2026-03-02T00:15+01:00"], "bc"),
    ],
)
def test_where_means_the_same_for_every_input(kept, where, expected):
    assert kept(*where) == expected


def test_a_value_that_cannot_be_compared_is_a_bad_row(save):
    with pytest.raises(InputError, match=r"line 3: the column 'n' holds 'ten', which is no number"):
        read_baskets(save("order_id,sku,n\n1,a,3\n2,b,ten\n"), where="n>1")
    with pytest.raises(InputError, match="line 1: `where=`: n is 'ten', which is no time"):
        read_baskets(save('{"items": ["a"], "n": "ten"}', "a.jsonl"), where="n>2026-01-01")


def test_dates_are_compared_once_their_order_is_known(save):
    text, options = "order_id,sku,day\n1,a,01/02/2026\n", {"where": "day>=2026-02-01"}
    with pytest.raises(InputError, match=r"`day_first=True`.*`day_first=False`"):
        read_baskets(save(text), **options)
    assert len(read_baskets(save(text), day_first=True, **options)) == 1
    with pytest.raises(InputError, match="no basket is left: `where=` left out 1 row"):
        read_baskets(save(text), day_first=False, **options)
    assert read_baskets(save(text + "2,b,14/01/2026\n"), **options).to_lists() == [["a"]]


def test_a_segments_values_are_judged_at_once():
    values = pa.array(["France", "7", "UK"])
    [either] = by_column(map(Condition.parse, ["c=france", "c=uk"]))
    tests = [either, Condition.parse("c!=France"), Condition.parse("c>=7")]
    assert [(each.test(values).tolist(), each.holds_for_missing) for each in tests] == [
        ([True, False, True], False),
        ([False, True, True], True),
        ([False, True, False], False),
    ]


def test_a_column_or_a_value_may_hold_an_operator():
    assert Condition.parse("Type > Group=a<=b") == Condition("Type > Group", "=", "a<=b")


@pytest.mark.parametrize("text", ["size", "=6", ">6", "size>big", "size<>6", "size>nan"])
def test_what_is_no_condition_is_refused(text):
    with pytest.raises(InputError, match=r"^`where="):
        Condition.parse(text)
