"""Matching what someone types with names, whatever their accents, case and spaces."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_numpy, string_array
from fim_core.native.arrays import Bools, Int64s

_DROPPED = r"[\x{300}-\x{36f}'’‘ʼ`]"
# Capitals that Unicode does not take apart.
_SPELT_OUT = {"[ßẞ]": "SS", "Æ": "AE", "Œ": "OE", "Ø": "O", "Ł": "L", "Đ": "D"}
_GAP = r"[\s-]*"


def folded(texts: pa.StringArray) -> pa.StringArray:
    """Return the texts in capitals, without accents and apostrophes."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return pc.replace_substring(pc.ascii_upper(texts), "'", "")
    texts = pc.replace_substring_regex(
        pc.utf8_upper(pc.utf8_normalize(texts, "NFKD")), _DROPPED, ""
    )
    for letter, plain in _SPELT_OUT.items():
        texts = pc.replace_substring_regex(texts, letter, plain)
    return texts


def closeness(names: pa.StringArray, typed: str) -> Int64s:
    """Judge `folded` names: 3 for what was typed, 2 if a word starts so, 1 if it has the words.

    For 2, spaces do not count, so "cake stand" and "cakestand" find each other.
    """
    words = folded(string_array([typed]))[0].as_py().split()
    has_words = np.full(len(names), bool(words or not typed.strip()))
    for word in set(words):
        has_words &= _true(pc.match_substring(names, word))
    if not words:
        return has_words.astype(np.int64)
    letters = _GAP.join(map(_literal, "".join(words)))
    starts = _true(pc.match_substring_regex(names, rf"(^|[^\pL\pN]){letters}"))
    is_whole = _true(pc.equal(names, string_array([" ".join(words)])[0]))
    return np.asarray(np.maximum(has_words, 2 * starts + is_whole), np.int64)


def _literal(letter: str) -> str:
    return letter if re.fullmatch("[A-Z0-9]", letter) else f"\\x{{{ord(letter):x}}}"


def _true(flags: pa.BooleanArray) -> Bools:
    return as_numpy(flags.cast(pa.int8())).astype(bool)
