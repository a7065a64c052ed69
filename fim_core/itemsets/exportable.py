"""The exports that sets, rules and results share. Commands import it, so it loads no Arrow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fim_core.itemsets.display import TextTable

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa


class Exportable(ABC):
    @abstractmethod
    def batches(self, size: int) -> Iterator[pa.Table]:
        """Yield the rows in tables of about this size, at least one."""

    @abstractmethod
    def _text(self) -> TextTable:
        """Return the first rows, to show in a terminal or a notebook."""

    def __repr__(self) -> str:
        return str(self._text())

    def _repr_html_(self) -> str:
        return self._text().html()

    def to_arrow(self) -> pa.Table:
        """Return the rows of `batches` as one table."""
        import pyarrow as pa

        return pa.concat_tables(self.batches(1 << 20))

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a JSON-ready dict for each row, with the columns of `batches`."""
        return list(self.to_arrow().to_pylist())

    def to_polars(self) -> pl.DataFrame:
        """Return a data frame with the columns of `batches`."""
        import polars as pl

        return pl.DataFrame(self.to_arrow())
