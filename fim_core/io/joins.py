"""`join`: adding another table's columns, by a column that the two share."""

from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from fim_core.baskets.arrow import as_arrow, with_nulls
from fim_core.baskets.dictionary import Dictionary
from fim_core.errors import Answer, InputError, ask
from fim_core.io.aliases import ALIASES, column_of, listed, named, plain
from fim_core.io.cells import Columns, encoded, read_customers, text_sizes
from fim_core.io.formats.whole import WholeTable, read_whole
from fim_core.io.options import ReadingOptions
from fim_core.io.table import naming
from fim_core.native.arrays import Int64s

_LITTLE = 0.1
_NO_KEY = -2


class Join:
    """A table that is held whole, and how many rows have found theirs in it."""

    def __init__(self, path: str, on: str, table: WholeTable) -> None:
        self.path, self._stem, self._on = path, Path(path).name.split(".")[0], on
        self._columns = dict(zip(table.header or (), table.columns, strict=False))
        self._is_used = np.zeros(len(table.columns[0]), np.bool_)
        self._rows = self._matched = 0
        self.key = self._own_key = ""
        """The column to join by, as the file that is being read has it and as this table does."""
        self._index, self._places = Dictionary(), np.empty(0, np.int64)
        """The keys, and each one's row; a last -1 is for a key that is not found."""
        self._added: Columns = {}

    def begin(self, sample: Columns) -> Columns:
        """Choose the key for a file with these first rows, and return the columns added to them."""
        self.key, own_key = self._keys(list(sample))
        if own_key != self._own_key:
            self._index_by(own_key)
        taken, self._added = set(map(plain, sample)), {}
        for name, cells in self._columns.items():
            if name != own_key:
                self._added[f"{self._stem}.{name}" if plain(name) in taken else name] = cells
        return self._take(self._find(sample), self._added)

    def look_up(self, columns: Columns, wanted: Container[str]) -> Columns:
        """Return the `wanted` columns for a chunk of that file, with null where no row matches."""
        found = self._find(columns)
        self._rows += int(np.count_nonzero(found != _NO_KEY))
        self._matched += int(np.count_nonzero(found >= 0))
        self._is_used[found[found >= 0]] = True
        return self._take(found, wanted)

    def _find(self, columns: Columns) -> Int64s:
        values, codes = encoded(columns[self.key])
        texts = read_customers(values, self.key)
        rows = np.where(text_sizes(texts) > 0, self._places.take(self._index.find(texts)), _NO_KEY)
        return np.append(rows, _NO_KEY).take(codes)

    def _take(self, found: Int64s, wanted: Container[str]) -> Columns:
        rows = with_nulls(found, found < 0)
        return {name: cells.take(rows) for name, cells in self._added.items() if name in wanted}

    def _keys(self, names: Sequence[str]) -> tuple[str, str]:
        own = list(self._columns)
        if self._on:
            ours, _, theirs = self._on.partition("=")
            return column_of(ours, names), column_of(theirs or ours, own)
        # Each table has an `id` of its own, and `orders.id` is the others' `order_id`.
        spelled = {plain(name): name for name in own}
        if bare := spelled.pop("id", None):
            spelled.setdefault(plain(self._stem).removesuffix("s") + "id", bare)
        shared = {name: spelled[plain(name)] for name in names if plain(name) in spelled}
        roles = (named(list(shared), role) for role in ("order", "customer", "item_code"))
        found = next(filter(None, roles), list(shared))
        if len(found) == 1:
            return found[0], shared[found[0]]
        guesses = found or [f"{name}={own[0]}" for name in named(names, "order", "customer")]
        answers = (Answer({"join": f"{self.path}:{guess}"}) for guess in guesses)
        raise ask(f"cannot tell by which column to join {self.path}, among {listed(own)}", *answers)

    def refuse_little(self, is_partial: bool) -> None:
        """Facts may be known of only some customers, but then most of those must have bought."""
        is_little = self._matched < _LITTLE * self._rows
        if not is_partial and 2 * self._matched < self._rows:
            is_little |= bool(self._is_used.mean() < 0.5)
        if is_little:
            raise InputError(
                f"only {self._matched / self._rows:.0%} of the rows find their "
                f"{self.key!r} in {self._own_key!r} of {self.path}",
                "check that the files belong together, or name the column as `join='FILE:COLUMN'`",
            )

    def _index_by(self, key: str) -> None:
        cells, index = read_customers(self._columns[key], key), Dictionary()
        rows = np.flatnonzero(text_sizes(cells) > 0)
        codes = index.encode(cells.take(as_arrow(rows)))
        if index.size < len(rows):
            again = cells[rows[(codes != np.arange(len(codes))).argmax()]].as_py()
            raise InputError(
                f"{again!r} comes twice in {key!r} of {self.path}, which is joined by it",
                "join the table that has one row for each, or name another column as "
                "`join='FILE:COLUMN'`",
            )
        self._own_key, self._index, self._places = key, index, np.append(rows, -1)


def join_paths(options: ReadingOptions) -> dict[str, str]:
    """Return each file to join, and the column that the user named for it, if any."""
    found = {}
    for text in options.join:
        path, _, column = text.rpartition(":")
        is_whole = Path(text).exists() or not Path(path or text).is_file()
        found[text if is_whole else path] = "" if is_whole else column
    return found


def read_joins(options: ReadingOptions) -> list[Join]:
    joins = []
    for path, column in join_paths(options).items():
        with naming(path):
            table = read_whole(path, _as_header, options.encoding, least_cells=1)
        if not table.header:
            raise InputError(f"cannot read {path}: it has no rows with two columns")
        joins.append(Join(path, column, table))
    return joins


def _as_header(cells: list[str]) -> int:
    return 1 + len(named(cells, *ALIASES))
