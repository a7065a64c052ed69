import numpy as np
import pytest

from fim_service.ingest.clock import replace_future_times

NOW, FAR = 10**12, 10**14


@pytest.mark.parametrize(
    ("times", "clock", "expected"),
    [
        ([10, 30, 20, FAR, 40], 5, [10, 30, 20, 30, 40]),
        ([FAR, 10], 99, [99, 10]),
        ([FAR, 10], None, [10, 10]),
        ([FAR], None, [NOW]),
    ],
)
def test_a_time_far_ahead_becomes_the_stream_clock(times, clock, expected):
    column = np.array(times)
    assert replace_future_times(column, clock, NOW, None) == 1
    assert column.tolist() == expected


def test_a_local_time_ahead_of_utc_becomes_the_time_of_arrival():
    column = np.array([NOW + 300_000, NOW + 300_001, NOW + 14 * 3_600_000])
    assert replace_future_times(column, 5, NOW, None) == 2
    assert column.tolist() == [NOW + 300_000, NOW, NOW]


@pytest.mark.parametrize(("clock", "expected"), [(10, 17), (NOW - 3, NOW), (NOW + 9, NOW + 9)])
def test_while_every_time_is_absurd_the_clock_keeps_pace_with_the_real_one(clock, expected):
    column = np.array([FAR])
    replace_future_times(column, clock, NOW, absurd_at=NOW - 7)
    assert column.tolist() == [expected]
