"""Times in every unit and type, and in the shop's own zone."""

import json
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import Baskets, InputError, mine, read_baskets
from fim_core.baskets.moments import from_epoch, from_local
from fim_core.parsing.times import format_time, parse_time

INPUTS = Path(__file__).parent / "inputs"
DAY = 1_776_729_600_000
HOUR = 3_600_000
LONDON = {"timezone": "Europe/London"}


def in_every_source(save, moments, **options):
    """Yield the baskets of a table's file, a frame, JSON rows and messages, with these times."""
    rows = [{"order": n, "item": f"i{n}", "time": each} for n, each in enumerate(moments)]
    frame = pd.DataFrame(rows)
    yield read_baskets(save(frame.to_csv(index=False)), **options)
    yield read_baskets(frame, time_column="time", **options)
    yield read_baskets(save(json.dumps(rows), "rows.json"), **options)
    messages = [row | {"items": [row["item"]]} for row in rows]
    yield read_baskets(save(json.dumps(messages), "messages.json"), **options)


def test_an_analytics_export_with_microseconds_is_on_its_day():
    options = {"items_path": "items[].item_id", "time_path": "event_timestamp"}
    baskets = read_baskets(INPUTS / "microseconds.jsonl", **options)
    assert [format_time(time)[:10] for time in baskets.times] == ["2026-03-13"] * 6
    assert mine(baskets, min_count=1).to_dict()["Jam", "Tea"] == 3


@pytest.mark.parametrize("time", [DAY // 1000, DAY, DAY * 1000, DAY * 10**6, 20260421])
@pytest.mark.parametrize("kind", [int, float, str])
def test_a_number_is_read_by_its_size(save, time, kind):
    sources = list(in_every_source(save, [kind(time)])) if kind is not float else []
    frame = pd.DataFrame(
        {"order": [1, 2], "item": "a", "time": [time, None if kind is float else time]}
    )
    sources += [read_baskets(frame, time_column="time"), Baskets.from_lists([[]], [kind(time)])]
    assert {time for baskets in sources for time in baskets.times.tolist()} == {DAY}


@pytest.mark.parametrize(
    "times",
    [
        [datetime(2026, 4, 21)],
        [date(2026, 4, 21)],
        ["2026-04-21"],
        [np.datetime64("2026-04-21")],
        [pd.Timestamp("2026-04-21")],
        np.array(["2026-04-21"], "M8[ns]"),
        pd.to_datetime(["2026-04-21"]),
        pd.Series(pd.to_datetime(["2026-04-21"])).astype("datetime64[us]"),
        pd.Series(["2026-04-21 00:00"]),
        pa.array([date(2026, 4, 21)]),
        pa.chunked_array([[datetime(2026, 4, 21)]]),
        [20260421],
    ],
    ids=lambda times: type(times).__name__,
)
def test_a_time_with_no_offset_is_in_the_given_zone(times):
    assert Baskets.from_lists([["a"]], times).times.tolist() == [DAY]
    assert Baskets.from_arrow(pa.array([["a"]]), times, **LONDON).times.tolist() == [DAY - HOUR]


@pytest.mark.parametrize(
    "times",
    [
        [datetime(2026, 4, 21, tzinfo=UTC)],
        ["2026-04-21T02:00+02:00"],
        pd.to_datetime(["2026-04-21"], utc=True).tz_convert("Asia/Tokyo"),
        pd.Series(pd.to_datetime(["2026-04-21"], utc=True).tz_convert("Asia/Tokyo")),
        pa.array([DAY], pa.timestamp("ms", "Asia/Tokyo")),
        [DAY / 1000],
        pd.Series([DAY * 1000]),
    ],
    ids=lambda times: type(times).__name__,
)
def test_a_time_with_an_offset_is_the_same_in_any_zone(times):
    assert Baskets.from_lists([["a"]], times, **LONDON).times.tolist() == [DAY]


@pytest.mark.parametrize("times", [[0, 5], [-7, 20_000_000], [0, 2 * 10**9], [DAY, 10**14]])
def test_plain_milliseconds_stay_as_they_are(times):
    assert Baskets.from_lists([[], []], times).times.tolist() == times


@pytest.mark.parametrize("time", [None, np.nan, pd.NaT, np.datetime64("NaT", "s"), "soon", True])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(InputError, match="time"):
        Baskets.from_lists([["a"]], [time])


LOCAL = {
    "2026-01-10 12:00": "2026-01-10T12:00:00Z",
    "2026-03-29 00:59": "2026-03-29T00:59:00Z",
    "2026-03-29 01:30": "2026-03-29T01:30:00Z",
    "2026-03-29 03:00": "2026-03-29T02:00:00Z",
    "2026-10-25 01:30": "2026-10-25T00:30:00Z",
    "2026-10-25 02:00": "2026-10-25T02:00:00Z",
}


@pytest.mark.parametrize("more", [{}, {"2026-11-01T10:00+05:00": "2026-11-01T05:00:00Z"}])
def test_local_times_are_read_alike_when_clocks_change(save, more):
    for baskets in in_every_source(save, LOCAL | more, **LONDON):
        assert list(map(format_time, baskets.times)) == list((LOCAL | more).values())


@pytest.mark.parametrize("text", ["21/04/2026 1:00 AM", "21 Apr 2026 01:00", "46133.041666667"])
def test_a_spelled_time_is_local(save, text):
    assert read_baskets(save(f"order,item,date\n1,a,{text}\n"), **LONDON).times.tolist() == [DAY]


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ("2026-04-21,noonish", "'time' holds 'noonish', which is no time of day"),
        ("soon,10:00", "'date' holds 'soon', which is no date"),
    ],
)
def test_a_bad_time_is_blamed_on_the_cell_that_is_wrong(save, cells, complaint):
    with pytest.raises(InputError, match=f"line 3: the column {complaint}"):
        read_baskets(save(f"order,item,date,time\n1,a,2026-04-21,09:00\n2,b,{cells}\n"))


def test_a_bad_cell_of_0_is_not_shown_as_a_blank():
    frame = pd.DataFrame({"order": [1, 2], "item": "a", "date": [20260421, 0]})
    with pytest.raises(InputError, match="'date' holds '0'"):
        read_baskets(frame)


@pytest.mark.parametrize(
    "text",
    ["Tue Apr 21 2026 02:00:00 GMT+0200", "2026-04-21 01:00 UTC+1", "20/04/2026 19:00 GMT-05:00"],
)
def test_an_offset_from_gmt_has_its_usual_sign(save, text):
    assert read_baskets(save(f"order,item,date\n1,a,{text}\n")).times.tolist() == [DAY]


def test_a_condition_has_the_shops_days(save):
    moments = ["2026-10-24T22:59Z", "2026-10-25 00:00", "2026-10-25 23:59", "2026-10-26T00:00Z"]
    where = ["time>=2026-10-25", "time<=2026-10-25"]
    for baskets in in_every_source(save, moments, where=where, **LONDON):
        assert baskets.to_lists() == [["i1"], ["i2"]]
    period = {"from_": "2026-10-25", "to": "2026-10-26"}
    assert mine(save("").with_name("rows.json"), min_count=1, **period, **LONDON).weight == 2


@given(
    st.sampled_from(["America/Sao_Paulo", "Australia/Lord_Howe", "America/New_York"]),
    st.sampled_from([1_518_900_000_000, 1_541_290_000_000, 1_538_860_000_000]),
    st.lists(st.integers(-30 * HOUR, 30 * HOUR), min_size=1),
)
def test_a_column_of_local_times_is_read_as_each_would_be(name, near_a_change, apart):
    shown, zone = near_a_change + np.array(apart), ZoneInfo(name)
    each = [parse_time(format_time(time).removesuffix("Z"), zone) for time in shown]
    assert from_local(shown, zone).tolist() == each


@given(st.integers(10**8, 2**63 - 1) | st.integers(10**8, 10**16))
def test_a_column_of_numbers_is_read_as_each_would_be(number):
    assert from_epoch(np.array([number])).item() == parse_time(number)
