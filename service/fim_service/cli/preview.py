"""`fim preview`."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fim_core.errors import InputError
from fim_core.io.options import MessageOptions
from fim_core.itemsets.display import printable, shown_item
from fim_core.parsing.times import format_time
from fim_core.parsing.units import some
from fim_service.cli.output import explain_compiling
from fim_service.cli.reading import Reading, ReadingFlags
from fim_service.config.kafka_access import TopicOptions
from fim_service.runtime.wording import with_flags

if TYPE_CHECKING:
    from fim_core.baskets.baskets import Baskets

_SAMPLE_BYTES = 4 << 20
_ITEMS_SHOWN = 6
_SEGMENTS_SHOWN = 2
_TOP_ITEMS = 5
# The last word says what a thing is: a carriage clock is no fee, and next day carriage is.
_FEE = re.compile(
    r"(?:.* )?(?:postage|shipping|delivery|carriage|freight|handling|discount|coupon|fee|charge"
    r"|surcharge|gratuity|tax|vat|commission|adjustment|bad debt|custom amount)s?"
    r"|(?:shipping|delivery|postage|discount) (?:cost|costs|code|protection|insurance|and packing)"
    r"|tips?|manual|rounding|deposit"
)
_FEES_SHOWN, _SPELLINGS_SHOWN = 12, 3


def preview(
    *files: str,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000))] = 10,
    kafka: str | None = None,
    topic: str | None = None,
    catalog: Path | None = None,
    reading: ReadingFlags = None,
    source: Annotated[TopicOptions | None, Parameter(name="*")] = None,
) -> None:
    """Show how the first rows of files, or a topic's first records, would be read.

    It also shows what would be rejected. It stores and sends nothing.

    Parameters
    ----------
    files
        Files of any shape, or folders of them; - is standard input.
    limit
        How many baskets to show.
    kafka
        Read a topic at these bootstrap servers, such as localhost:9092, in place of files.
    topic
        The Kafka topic, if it is not "baskets".
    catalog
        A table with the item, perhaps a name, and other columns as levels, such as a category.
    """
    if bool(files) == bool(kafka):
        raise InputError("name either a file to preview (- for standard input), or --kafka")
    if topic and not kafka:
        raise InputError("--topic needs --kafka")
    reading = reading or Reading()
    with explain_compiling():
        if kafka:
            # Imported here, so that --help and bad usage answer at once.
            from fim_service.cli.preview_topic import sample_topic

            options, source = MessageOptions.of(reading.given()), source or TopicOptions()
            sample = sample_topic(kafka, topic or "baskets", options, source, limit)
        else:
            sample = _sample_files(files, reading)
        baskets, notes, rejections = sample
        if catalog:
            baskets = _with_catalog(baskets, catalog, reading.name_column, notes)
        _show(baskets, notes, rejections, limit, is_of_files=bool(files))


def _with_catalog(
    baskets: Baskets, path: Path, name_column: str | None, notes: list[str]
) -> Baskets:
    """Return the baskets with its names, and add to the notes how many of their items it has."""
    from fim_core.io.catalog import read_catalog

    catalog = read_catalog(path, name_column=name_column, report=notes.append)
    items = _counts(baskets)
    known = len(catalog) - len(catalog.items_beyond(items))
    notes.append(f"{path}: {catalog!r}; it has {known:,} of the {len(items):,} items here.")
    return catalog.labelled(baskets)


def _sample_files(files: Sequence[str], reading: Reading) -> tuple[Baskets, list[str], list[str]]:
    """Read the first rows. Return the baskets, notes and rejections."""
    from fim_core.io.reader import Reader

    options = Reading.of(reading.given() | {"skip_bad_rows": True})
    reader = Reader(files, options, chunk_bytes=_SAMPLE_BYTES, sample=True)
    baskets, notes = reader.whole(), []
    if reader.report.is_partial:
        notes.append("Only the first rows were read.")
    notes += reader.report.notes
    if reader.report.rejections and not reading.skip_bad_rows:
        notes.append("Other commands stop at a bad row, unless they get --skip-bad-rows.")
    return baskets, notes, reader.report.rejections


def _show(
    baskets: Baskets, notes: list[str], rejections: list[str], limit: int, is_of_files: bool
) -> None:
    """Print the notes, the first baskets, the commonest items, and a line for each rejection."""
    console = Console(soft_wrap=True)
    for line in notes:
        console.print(Text(printable(with_flags(line))))
    if len(baskets):
        shown = baskets[:limit]
        console.print(
            Text(f"\nThe first {len(shown):,} of {some(len(baskets), 'basket')}:", "bold")
        )
        console.print(_baskets_table(shown), soft_wrap=False)
    else:
        console.print(Text("\nNo baskets.", "bold"))
    if counts := _counts(baskets):
        console.print(Text(f"\n{_summary(baskets, counts)}"))
    for line in _details(baskets):
        console.print(Text(printable(line)))
    for lines in filter(None, [_about_fees(baskets, counts), _about_case(counts, is_of_files)]):
        console.print(Text("\n" + "\n".join(map(printable, lines))))
    console.print(Text("\nRejected:" if rejections else "\nNothing was rejected.", "bold"))
    for line in rejections:
        console.print(Text(f"  {printable(with_flags(line))}"))


def _baskets_table(baskets: Baskets) -> Table:
    cells: list[tuple[str, list[str]]] = []
    if baskets.ids is not None:
        cells.append(("Id", [printable(each or "") for each in baskets.ids.to_pylist()]))
    if baskets.times is not None:
        cells.append(("Time", list(map(format_time, baskets.times.tolist()))))
    for name, segment in list(baskets.segments.items())[:_SEGMENTS_SHOWN]:
        cells.append((name, [printable(each or "") for each in segment.to_list()]))
    if (values := baskets.value_lists()) is not None:
        cells.append(("Value", list(map(_total, values))))
    listed = [
        " + ".join(_named(item, baskets) for item in items[:_ITEMS_SHOWN])
        + (f" and {len(items) - _ITEMS_SHOWN:,} more" if len(items) > _ITEMS_SHOWN else "")
        for items in baskets.to_lists()
    ]
    cells.append(("Items", listed))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, _ in cells:
        table.add_column(Text(heading), overflow="fold", no_wrap=heading in ("Time", "Value"))
    for row in zip(*(texts for _, texts in cells), strict=True):
        table.add_row(*map(Text, row))
    return table


def _summary(baskets: Baskets, counts: dict[str, int]) -> str:
    top = ", ".join(
        f"{_named(item, baskets)} {count / len(baskets):.1%}"
        for item, count in list(counts.items())[:_TOP_ITEMS]
    )
    return (
        f"{some(len(counts), 'distinct item')}; a basket has "
        f"{baskets.sizes.mean():.1f} on average and {baskets.sizes.max():,} at most.\n"
        f"The commonest: {top}"
    )


def _total(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "?"
    return f"{sum(known):,.2f} + ?" if len(known) < len(values) else f"{sum(known):,.2f}"


def _details(baskets: Baskets) -> Iterator[str]:
    """Yield a line for each segment, and one for the values."""
    for name, segment in baskets.segments.items():
        counts = Counter(segment.to_list())
        lacking = counts.pop(None, 0)
        top = ", ".join(f"{text} {n / len(baskets):.1%}" for text, n in counts.most_common(3))
        rest = f"; none in {some(lacking, 'basket')}" if lacking else ""
        more = ", …" if len(counts) > 3 else ""
        yield f"Segment {name}, {some(len(counts), 'value')}: {top}{more}{rest}"
    if (values := baskets.values) is not None:
        known = values[values == values]
        unknown = len(values) - len(known)
        rest = f", without {some(unknown, 'item')} of unknown value" if unknown else ""
        yield f"They are worth {known.sum():,.2f} in all{rest}."


def _named(item: str, baskets: Baskets) -> str:
    label = baskets.labels.get(item)
    return shown_item(item) + (f" ({printable(label)})" if label else "")


def _about_fees(baskets: Baskets, counts: dict[str, int]) -> list[str]:
    """Point out the items that look like fees."""
    fees = [item for item in counts if _is_fee(baskets.labels.get(item, item))][:_FEES_SHOWN]
    if not fees:
        return []
    described, flags = [], []
    for fee in fees:
        label = f" ({baskets.labels[fee]})" if fee in baskets.labels else ""
        described.append(f"{fee}{label} {counts[fee] / len(baskets):.1%}")
        separator = "=" if fee.startswith("-") else " "
        flags.append(f"--ignore{separator}{shlex.quote(fee)}")
    return [
        f"These look like fees rather than products: {', '.join(described)}",
        f"To leave them out: {' '.join(flags)}",
    ]


def _about_case(counts: dict[str, int], is_of_files: bool) -> list[str]:
    """Point out each code that comes in two spellings."""
    spellings = defaultdict(list)
    for item in counts:
        spellings[item.upper()].append(item)
    alike = [" and ".join(each) for each in spellings.values() if len(each) > 1]
    if not alike:
        return []
    shown = ", ".join(alike[:_SPELLINGS_SHOWN])
    if len(alike) > _SPELLINGS_SHOWN:
        shown += ", …"
    lines = [f"Letter case alone splits {some(len(alike), 'item')}: {shown}"]
    if is_of_files:
        lines.append("To count each as one: --upper-case")
    return lines


def _counts(baskets: Baskets) -> dict[str, int]:
    """Return the items that occur, the commonest first."""
    import numpy as np

    counts, names = np.bincount(baskets.codes), baskets.names.to_pylist()
    order = np.argsort(-counts, kind="stable").tolist()
    return {names[code]: int(counts[code]) for code in order if counts[code]}


def _is_fee(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"\(.*?\)", "", name.lower()))
    return "=" not in name and bool(_FEE.fullmatch(" ".join(words)))
