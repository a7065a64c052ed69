from datetime import timedelta
from fractions import Fraction

import numpy as np
import pytest

from fim_core import InputError
from fim_core.parsing.units import parse_duration, parse_share, parse_size


@pytest.mark.parametrize(
    ("typed", "size"),
    [("256MiB", 2**28), ("1GB", 10**9), (" 1.5 gib ", 3 * 2**29), ("512Mi", 2**29), (4096, 4096)],
)
def test_sizes_are_read_in_decimal_and_binary_units(typed, size):
    assert parse_size(typed) == size


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("6h", 21_600),
        ("1h30m", 5400),
        ("2 Days", 172_800),
        ("250ms", 0.25),
        ("90", 90),
        (1.5, 1.5),
        (timedelta(minutes=15), 900),
    ],
)
def test_durations_are_read_from_text_seconds_and_timedeltas(typed, seconds):
    assert parse_duration(typed) == timedelta(seconds=seconds)


@pytest.mark.parametrize("typed", [0.07, "0.07", "7%", "7 %", "7e-2", np.float64(0.07)])
def test_a_share_is_exactly_the_decimal_typed(typed):
    assert parse_share(typed) == Fraction(7, 100)


@pytest.mark.parametrize("parse", [parse_size, parse_duration, parse_share])
@pytest.mark.parametrize("typed", ["", "lots", "3 parsecs", -1, "1e999", float("nan"), None, True])
def test_nonsense_is_refused_by_the_name_of_the_option(parse, typed):
    with pytest.raises(InputError, match=r"^`option=` must be"):
        parse(typed, "option")


@pytest.mark.parametrize(
    ("parse", "typed"),
    [(parse_size, 0), (parse_duration, "0s"), (parse_share, 5), (parse_share, "101%")],
)
def test_values_out_of_range_are_refused(parse, typed):
    with pytest.raises(InputError):
        parse(typed)
