"""Numbers as people save them: 1,234.50 and 1.234,50, with or without a currency."""

import math
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias
from unicodedata import normalize

from fim_core.errors import Answer, InputError, Question, ask

DecimalMark: TypeAlias = Literal["point", "comma"]

_MISSING = {"", "nan", "null", "none", "na", "n/a"}
_LONGEST = 64
_ONES = str.maketrans("23456789", "1" * 8)
_SIGNS = {"€": "EUR", "£": "GBP", "$": "USD", "US$": "USD", "¥": "JPY", "円": "JPY", "₹": "INR"}
TWO_WAYS = Question(
    "can be read in two ways",
    [
        Answer({"decimal_mark": "point"}, "for 1,234.50"),
        Answer({"decimal_mark": "comma"}, "for 1.234,50"),
    ],
)
_CURRENCY = r"(?:[a-z]{0,3}[$¢-¥฿₠-⃀円元원]|[a-z]{3}|(?:kr|zł|kč|ft|rs|rp|rm|fr|руб|грн)\.?)"
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-−+])?\s*(?P<before>{_CURRENCY})?\s*(?P<inner>[-−])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?)(?:[.,][-–]?)??(?P<power>e[-+]?[0-9]{1,3})?"
    rf"\s*(?P<after>{_CURRENCY})?\s*(?P<last>-)?(?(open)\))"
)
# The last group has three digits; in India, those before it have two.
_GROUPED = r"[1-9]\d{0,2}(?:[G'’\s]\d{2,3})*[G'’\s]\d{3}"
_FORMS = [
    re.compile(rf"({_GROUPED.replace('G', between)}|\d*)(?:[{mark}](\d+))?")
    for mark, between in (".,", ",.")
]


class Readings(NamedTuple):
    """What a text comes to with each decimal mark, or None where it is no number."""

    point: float | None
    comma: float | None
    currency: str = ""


def is_missing(text: str) -> bool:
    return text.strip().casefold() in _MISSING


def currency_code(text: str) -> str:
    """Return one spelling for a currency's sign and its code."""
    return _SIGNS.get(code := normalize("NFKC", text).strip(" .").upper(), code)


def readings_of(text: str) -> Readings:
    found = len(text) <= _LONGEST and _AMOUNT.fullmatch(normalize("NFKC", text).strip().casefold())
    if not found:
        return Readings(None, None)
    is_negative = any(found[part] not in (None, "+") for part in ("open", "sign", "inner", "last"))
    point, comma = (
        float("-" * is_negative + re.sub(r"\D", "", number[1]) + f".{number[2] or 0}{power}")
        if (number := form.fullmatch(found["digits"]))
        else None
        for form in _FORMS
        for power in [found["power"] or ""]
    )
    return Readings(point, comma, currency_code(found["before"] or found["after"] or ""))


def find_decimal_mark(texts: Iterable[str]) -> DecimalMark | None:
    """Return the mark that some of these numbers prove, as 2,50 does, if none proves the other."""
    shapes = {text.translate(_ONES) for text in texts}
    proofs = {(each.point is None, each.comma is None) for each in map(readings_of, shapes)}
    is_point, is_comma = (False, True) in proofs, (True, False) in proofs
    return None if is_point == is_comma else "point" if is_point else "comma"


def parse_amount(text: str, mark: DecimalMark | None = None) -> float:
    """Return the number, or NaN for a missing one. `mark` settles one that can be read both ways.

    >>> [parse_amount(text) for text in ("$1,234.50", "1.234,50 €", "(2.5)", "1.234")]
    [1234.5, 1234.5, -2.5, 1.234]

    The message of an InputError goes on from "…, which".
    """
    point, comma, currency = readings_of(text)
    if point is None or comma is None or point == comma:
        if (number := comma if point is None else point) is not None:
            return number
        if is_missing(text):
            return math.nan
        raise InputError("is no number")
    # A bare 1.234 is how programs write a number.
    if mark is None and (currency or "," in text):
        raise ask(TWO_WAYS.cause, *TWO_WAYS.answers)
    return comma if mark == "comma" else point
