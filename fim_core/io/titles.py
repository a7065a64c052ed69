"""The display names that an export gives its item codes."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.dictionary import Dictionary
from fim_core.io.cells import encoded, texts_of
from fim_core.limits import MAX_ITEM_BYTES
from fim_core.native.arrays import Bools

_VOTES = 5
_MAX_CHARACTERS = MAX_ITEM_BYTES // 4


class Titles:
    """Gives an item the name that most of its first rows do: a later one may say "damaged"."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self.uncoded: set[str] = set()
        """The names and ids that stand in for a blank code."""
        self._votes: defaultdict[tuple[str, str], int] = defaultdict(int)
        """By item and title."""
        self._settled = Dictionary()

    def codes_of_uncoded(self) -> dict[str, str]:
        """Return the code of each stand-in, if other rows give its title one and no other."""
        if not self.uncoded:
            return {}
        codes: defaultdict[str, list[str]] = defaultdict(list)
        for code, title in self.labels.items():
            if code not in self.uncoded:
                codes[title].append(code)
        found = {item: codes[self.labels.get(item, item)] for item in self.uncoded}
        return {item: its[0] for item, its in found.items() if len(its) == 1}

    def add(self, items: Baskets, is_voting: Bools, titles: pa.Array) -> None:
        """Count the titles of these rows, each of which has one item."""
        is_open = self._settled.find(items.names) < 0
        if not is_open.any():
            return
        lines = np.flatnonzero(is_open.take(items.codes))
        rows = lines if len(items.codes) == len(items) else np.flatnonzero(items.sizes).take(lines)
        lines, rows = lines[is_voting[rows]], rows[is_voting[rows]]
        texts, text_codes = encoded(titles.take(as_arrow(rows)))
        pairs = items.codes.take(lines).astype(np.int64) << 32 | text_codes
        pairs, counts = np.unique(pairs, return_counts=True)
        names = items.names.take(as_arrow(pairs >> 32)).to_pylist()
        words = map([*texts_of(texts, ""), ""].__getitem__, (pairs & 0xFFFF_FFFF).tolist())
        settled, labels, votes = set(), self.labels, self._votes
        for item, word, count in zip(names, words, counts.tolist(), strict=True):
            if title := word[:_MAX_CHARACTERS]:
                votes[item, title] += count
                if votes[item, title] > votes[item, labels.setdefault(item, title)]:
                    labels[item] = title
                if votes[item, labels[item]] >= _VOTES:
                    settled.add(item)
        self._settled.encode(string_array(settled))
