"""Finding items by what someone types, whatever its accents, case and spaces."""

import re
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, as_numpy, string_array
from fim_core.itemsets.itemsets import Itemsets
from fim_core.native.arrays import Bools, Int64s
from fim_core.query.result import Result

# So many are made Python's strings at a time, which holds the GIL.
_PART_ITEMS = 4096
_DROPPED = r"[\x{300}-\x{36f}'’‘ʼ`]"
# Capitals that Unicode does not take apart.
_SPELT_OUT = {"[ßẞ]": "SS", "Æ": "AE", "Œ": "OE", "Ø": "O", "Ł": "L", "Đ": "D"}
_GAP = r"[\s-]*"


class ItemIndex(NamedTuple):
    """Single items, with their names and any labels ready to be searched."""

    singles: Itemsets
    names: pa.StringArray
    texts: list[pa.StringArray]
    about: Result
    """What every search says of the baskets."""

    @classmethod
    def of(cls, singles: Itemsets, about: Result) -> Self:
        names = singles.names.take(as_arrow(singles.codes.take(singles.starts)))
        texts = [names]
        if labels := singles.labels:
            parts = (names[at : at + _PART_ITEMS] for at in range(0, len(names), _PART_ITEMS))
            listed = (name for part in parts for name in part.to_pylist())
            texts.append(string_array(labels.get(name, name) for name in listed))
        return cls(singles, names, list(map(_plain_capitals, texts)), about)

    @property
    def own_bytes(self) -> int:
        return sum(texts.nbytes for texts in self.texts)

    def search(self, typed: str, limit: int) -> Result:
        singles, labels = self.singles, self.singles.labels
        scores = np.maximum.reduce([_closeness(texts, typed) for texts in self.texts])
        matches = np.flatnonzero(scores)
        ranks = ragged.name_ranks(self.names.take(as_arrow(matches)))[0]
        best = matches[np.lexsort((ranks, -singles.count[matches], -scores[matches]))[:limit]]
        rows = []
        for name, at in zip(self.names.take(as_arrow(best)).to_pylist(), best, strict=True):
            row: dict[str, Any] = {"item": name}
            if name in labels:
                row["label"] = labels[name]
            row["count"], row["count_max"] = singles.count[at].item(), singles.count_max[at].item()
            rows.append(row | {"support": row["count"] / singles.weight})
        reason = self.about.reason or (None if rows else "no item matches")
        return replace(self.about, rows=rows, total=len(matches), reason=reason)


def _plain_capitals(texts: pa.StringArray) -> pa.StringArray:
    """Return the texts in capitals, without accents and apostrophes."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return pc.replace_substring(pc.ascii_upper(texts), "'", "")
    texts = pc.replace_substring_regex(
        pc.utf8_upper(pc.utf8_normalize(texts, "NFKD")), _DROPPED, ""
    )
    for letter, plain in _SPELT_OUT.items():
        texts = pc.replace_substring_regex(texts, letter, plain)
    return texts


def _closeness(names: pa.StringArray, typed: str) -> Int64s:
    """Score each name: 3 for what was typed, 2 if a word starts so, 1 if it has the words.

    For 2, spaces do not count, so "cake stand" and "cakestand" find each other.
    """
    words = _plain_capitals(string_array([typed]))[0].as_py().split()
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
