"""The display names that an export gives its item codes."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, as_numpy, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.native.arrays import Int64s

_VOTES = 5
_MAX_CHARACTERS = MAX_ITEM_BYTES // 4


class Titles:
    """Gives an item the name that most of its first rows do: a later one may say "damaged"."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self.uncoded: set[str] = set()
        """The names that stand in for a blank code."""
        self._votes: dict[str, int] = {}
        """For each item's label."""
        self._rivals: Counter[tuple[str, str]] = Counter()
        """The votes for its other titles, which few items have."""
        self._settled = string_array([])

    def codes_of_uncoded(self) -> dict[str, str]:
        """Return the code of each name that lacked one, if other rows give it one and no other."""
        codes: dict[str, list[str]] = {}
        for code, title in self.labels.items() if self.uncoded else ():
            if title in self.uncoded and title not in self.labels:
                codes.setdefault(title, []).append(code)
        return {title: its[0] for title, its in codes.items() if len(its) == 1}

    def add(self, items: Baskets, rows: Int64s, titles: pa.ChunkedArray) -> None:
        """Count these rows, each of which has one item."""
        is_open = pc.invert(pc.is_in(items.names, self._settled))
        if not is_open.true_count:
            return
        codes = items.codes.take(items.offsets.take(rows))
        voting = np.flatnonzero(as_numpy(is_open.cast(pa.int8())).take(codes))
        texts = pc.utf8_trim_whitespace(titles.take(as_arrow(rows[voting])).cast(pa.string()))
        texts = texts.combine_chunks().dictionary_encode(null_encoding="encode")
        pairs = codes[voting].astype(np.int64) << 32 | as_numpy(texts.indices)
        pairs, counts = np.unique(pairs, return_counts=True)
        names = items.names.take(as_arrow(pairs >> 32)).to_pylist()
        words = texts.dictionary.take(as_arrow(pairs & 0xFFFF_FFFF)).to_pylist()
        settled, labels, votes = set(), self.labels, self._votes
        for item, word, count in zip(names, words, counts.tolist(), strict=True):
            if title := word and word[:_MAX_CHARACTERS]:
                if labels.setdefault(item, title) == title:
                    votes[item] = votes.get(item, 0) + count
                else:
                    self._vote_against(item, title, count)
                if votes[item] >= _VOTES:
                    settled.add(item)
        self._settled = pa.concat_arrays([self._settled, string_array(settled)])

    def _vote_against(self, item: str, title: str, count: int) -> None:
        self._rivals[item, title] += count
        if self._rivals[item, title] > self._votes.setdefault(item, 0):
            self._rivals[item, self.labels[item]] = self._votes[item]
            self.labels[item], self._votes[item] = title, self._rivals.pop((item, title))
