"""Sizes, durations and shares, as people type them."""

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from fractions import Fraction
from numbers import Real
from typing import TypeAlias

from fim_core.errors import InputError

Share: TypeAlias = float | str | Fraction

# The exponent is short so that no text can ask Fraction for an enormous power of ten.
_NUMBER = r"(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:e[+-]?\d{1,3})?"

_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms", Fraction(1, 1000)),
        ("s sec secs second seconds", Fraction(1)),
        ("m min mins minute minutes", Fraction(60)),
        ("h hr hrs hour hours", Fraction(3600)),
        ("d day days", Fraction(86_400)),
        ("w week weeks", Fraction(604_800)),
    )
    for name in names.split()
}
_LONGEST = timedelta(days=36_500)


def parse_size(value: str | int, option: str = "") -> int:
    """Return the bytes in a size such as "256MiB", "1GB" or 4096. Errors name `option`."""
    match = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", _text(value))
    if match and match[2] in _BYTES:
        size = math.floor(Fraction(match[1]) * _BYTES[match[2]])
        if 0 < size < 2**63:
            return size
    raise _must_be(option, "a size such as 256MiB or 1GB", value)


def parse_duration(value: str | float | timedelta, option: str = "") -> timedelta:
    """Return a positive duration, from text such as "6h" or "1h30m", or from seconds."""
    text = _text(value.total_seconds() if isinstance(value, timedelta) else value)
    if re.fullmatch(_NUMBER, text):
        text += "s"
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, text) if re.fullmatch(rf"(?:{part}){{1,6}}", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise _must_be(option, "a duration such as 30s, 15m, 6h or 7d", value)
    seconds = sum(Fraction(number) * _SECONDS[unit] for number, unit in parts)
    if not Fraction(1, 1000) <= seconds <= _LONGEST.total_seconds():
        raise _must_be(option, "between a millisecond and 100 years", value)
    return timedelta(seconds=float(seconds))


def parse_share(value: str | float | Fraction, option: str = "") -> Fraction:
    """Return a share from 0 to 1, given as 0.01 or "1%", as exactly the decimal that was typed."""
    if isinstance(value, Fraction):
        if 0 <= value <= 1:
            return value
    elif match := re.fullmatch(rf"({_NUMBER})\s*(%?)", _text(value)):
        share = Fraction(match[1]) / (100 if match[2] else 1)
        if share <= 1:
            return share
    raise _must_be(option, "a share from 0 to 1, such as 0.01 or 1%", value)


def some(count: int, noun: str) -> str:
    """Return "1 basket" or "1,200 baskets"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _must_be(option: str, wanted: str, value: object) -> InputError:
    subject = f"`{option}=`" if option else "it"
    return InputError(f"{subject} must be {wanted}, not {value!r}")


def _text(value: object) -> str:
    # A float prints as the shortest decimal that reads back the same, which is what was typed.
    return str(value).strip().lower() if isinstance(value, str | Real) else ""


def first_few(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
