"""What `fim mine` found, written a batch at a time in each format."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import string_array
from fim_core.itemsets import export
from fim_core.itemsets.display import shown_item
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.report import MiningReport
from fim_core.itemsets.rules import Rules
from fim_core.parsing.units import parse_share, some
from fim_core.query.result import Result
from fim_service.cli.destination import Format

_BATCH_ROWS = 1 << 16
_LIMITS = {
    "min_confidence": "confidence {:g} or more",
    "min_lift": "lift {:g} or more",
    "max_lift": "lift {:g} or less",
    "max_consequent": "a right side of up to {}",
}


@dataclass(frozen=True)
class MineOutput:
    """Formats hold the rules, if there are any to show, in place of the sets. JSON holds both."""

    itemsets: Itemsets
    report: MiningReport
    best: Result | None
    top: int | None
    """The most rules to list, if rules are asked for, or else the most sets."""
    rule_filters: Mapping[str, Any]

    @property
    def rules(self) -> Rules | None:
        return None if self.best is None else cast(Rules, self.best.rows)

    def summary(self) -> str:
        """Say in a line what is listed, with each threshold and cap."""
        sets, report = self.itemsets, self.report
        text = some(len(sets), "itemset" if sets.kind == "all" else f"{sets.kind} itemset")
        is_cut = len(sets) == self.top if self.best is None else self.best.more
        if is_cut and not (self.rules is not None and self.rules.sort == "affinity"):
            text = f"the top {text}"
        if sets.max_size is not None:
            least = f"{sets.min_size} to" if sets.min_size > 1 else "up to"
            text += f" of {least} {some(sets.max_size, 'item')}"
        elif sets.min_size > 1:
            text += f" of {sets.min_size} items or more"
        text += f" in at least {report.min_count:,} of {some(report.baskets, 'basket')}"
        if report.baskets:
            text += f" ({100 * report.min_count / report.baskets:.3g}%)"
        if self.best is not None:
            rules, passing = cast(Rules, self.best.rows), self.best.total
            listed = some(passing, "rule")
            if len(rules) < passing:
                listed = f"the best {len(rules):,} by {rules.sort} of {listed}"
            if tests := [_LIMITS[name].format(it) for name, it in self._rule_limits().items()]:
                listed += f" with {' and '.join(tests)}"
            text = f"{listed}, from {text}"
        return text[0].upper() + text[1:] + ("" if report.exact else "; some may be missing")

    def _rule_limits(self) -> dict[str, float]:
        return {
            name: float(parse_share(value)) if name == "min_confidence" else value
            for name, value in self.rule_filters.items()
            if name in _LIMITS
        }

    def pieces(self, format: Format) -> Iterator[bytes]:
        tables = _batches(self.itemsets if self.rules is None else self.rules)
        if format == "table":
            return self._table(tables)
        if format == "json":
            return self._json()
        return export.in_pieces(tables, format, {b"fim.mined": self._about()})

    def _about(self) -> bytes:
        sets, report = self.itemsets, self.report
        about = {
            "baskets": report.baskets,
            "min_count": report.min_count,
            "min_support": report.min_count / report.baskets if report.baskets else None,
            "top": self.top,
            "min_size": sets.min_size,
            "max_size": sets.max_size,
            "kind": sets.kind,
            **self._rule_limits(),
            "algorithm": report.algorithm,
            "passes": report.passes,
            "complete": report.exact and (self.best is None or self.best.complete),
            "total": len(sets),
        }
        return msgspec.json.encode(about)

    def _json(self) -> Iterator[bytes]:
        yield self._about()[:-1]
        for name, rows in ((b"itemsets", self.itemsets), (b"rules", self.rules)):
            if rows is not None:
                yield b',"%s":' % name
                yield from export.in_pieces(_batches(rows), "json")
        yield b"}\n"

    def _table(self, tables: Iterable[pa.Table]) -> Iterator[bytes]:
        """Made in Arrow, a batch at a time: `TextTable` would hold millions of rows as dicts."""
        yield f"{self.summary()}\n".encode()
        shown = self.itemsets if self.rules is None else self.rules
        if not len(shown):
            return
        baskets = self.report.baskets
        decimals = max(2, len(str(baskets // max(self.report.min_count, 1))) - 1)
        numbers = {"support": (decimals + 5, f".{decimals}%"), "count": (len(f"{baskets:,}"), ",")}
        if (value := self.itemsets.value) is not None and self.rules is None:
            numbers = {"value": (len(f"{-abs(value).max():,.2f}"), ",.2f")} | numbers
        if self.rules is not None:
            numbers = {"confidence": (0, ".1%"), "lift": (8, ",.2f")} | numbers
            numbers.setdefault(self.rules.sort, (9, ".3g"))
        widths = {name: max(width, len(name)) for name, (width, _) in numbers.items()}
        heading = [name.capitalize().rjust(width) for name, width in widths.items()]
        yield f"\n{'  '.join(heading)}  {'Items' if self.rules is None else 'Rule'}\n".encode()
        for table in tables:
            (batch,) = table.to_batches()
            cells = [
                _formatted(batch[name], f"{widths[name]}{style}")
                for name, (_, style) in numbers.items()
            ]
            yield bytes(export.text_of(export.join(*cells, *_sides(batch), "\n")))


def _batches(rows: Itemsets | Rules) -> Iterator[pa.Table]:
    for table in rows.batches(_BATCH_ROWS):
        yield table.drop_columns("count_max")  # Batch counts are exact.


def _formatted(numbers: pa.Array, style: str) -> pa.StringArray:
    distinct = numbers.dictionary_encode(null_encoding="encode")
    values = (float("inf") if value is None else value for value in distinct.dictionary.to_pylist())
    return string_array(f"{value:{style}}  " for value in values).take(distinct.indices)


def _sides(batch: pa.RecordBatch) -> list[pa.StringArray | str]:
    names = batch.schema.names
    if "items" in names:
        return [_joined(batch["labels" if "labels" in names else "items"])]
    suffix = "_labels" if "antecedent_labels" in names else ""
    marks = string_array(["", "  (redundant)"]).take(batch["redundant"].cast(pa.int8()))
    left, right = (_joined(batch[side + suffix]) for side in ("antecedent", "consequent"))
    return [left, " → ", right, marks]


def _joined(lists: pa.ListArray) -> pa.StringArray:
    distinct = lists.values.dictionary_encode()
    shown = string_array(map(shown_item, distinct.dictionary.to_pylist())).take(distinct.indices)
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, shown), string_array([" + "])[0])
