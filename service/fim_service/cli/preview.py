"""`fim preview`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fim_core.errors import InputError
from fim_core.itemsets.display import printable, shown_item
from fim_core.messages.options import MessageOptions
from fim_core.parsing.times import format_time
from fim_core.parsing.units import some
from fim_service.cli.compiling import explain_compiling
from fim_service.cli.odd_items import about_fees, about_letter_case
from fim_service.cli.reading import Reading, ReadingFlags
from fim_service.config.kafka_access import TopicOptions
from fim_service.runtime.wording import with_flags

if TYPE_CHECKING:
    from fim_core.baskets.baskets import Baskets

_SAMPLE_BYTES = 4 << 20
_ITEMS_SHOWN = 6
_SEGMENTS_SHOWN = 2
_TOP_ITEMS = 5


def preview(
    *files: str,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000))] = 10,
    kafka: str | None = None,
    topic: str | None = None,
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
    """
    if bool(files) == bool(kafka):
        raise InputError("name either a file to preview (- for standard input), or --kafka")
    if kafka:
        preview_topic(kafka, topic or "baskets", reading or Reading(), source, limit)
    elif topic:
        raise InputError("--topic needs --kafka")
    else:
        preview_files(files, reading or Reading(), limit)


def preview_topic(
    servers: str, topic: str, reading: Reading, source: TopicOptions | None, limit: int
) -> None:
    options = MessageOptions.of(reading.given())
    with explain_compiling():
        from fim_service.cli.preview_topic import sample_topic

        show_preview(*sample_topic(servers, topic, options, source or TopicOptions(), limit), limit)


def preview_files(files: Sequence[str], reading: Reading, limit: int) -> None:
    with explain_compiling():
        # Imported here, so that --help and bad usage answer at once.
        from fim_core.reading.reader import Reader

        options = Reading.of(reading.given() | {"skip_bad_rows": True})
        reader = Reader(files, options, chunk_bytes=_SAMPLE_BYTES, sample=True)
        baskets = reader.whole()
        notes = ["Only the first rows were read."] * reader.is_partial + reader.notes
        if reader.rejections and not reading.skip_bad_rows:
            notes.append("Other commands stop at a bad row, unless they get --skip-bad-rows.")
        show_preview(baskets, notes, reader.rejections, limit, is_of_files=True)


def show_preview(
    baskets: Baskets,
    notes: Sequence[str],
    rejections: Sequence[str],
    limit: int = 10,
    is_of_files: bool = False,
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
    if len(baskets.codes):
        console.print(Text(f"\n{_summary(baskets)}"))
    for line in _details(baskets):
        console.print(Text(printable(line)))
    for lines in filter(None, [about_fees(baskets), about_letter_case(baskets, is_of_files)]):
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


def _summary(baskets: Baskets) -> str:
    import numpy as np

    counts = np.bincount(baskets.codes)
    top = ", ".join(
        f"{_named(baskets.names[code].as_py(), baskets)} {counts[code] / len(baskets):.1%}"
        for code in np.argsort(-counts, kind="stable")[:_TOP_ITEMS].tolist()
        if counts[code]
    )
    return (
        f"{some(int(np.count_nonzero(counts)), 'distinct item')}; a basket has "
        f"{baskets.sizes.mean():.1f} on average and {baskets.sizes.max():,} at most.\n"
        f"The commonest: {top}"
    )


def _total(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{sum(known):,.2f}" + " + ?" * (len(known) < len(values)) if known else "?"


def _details(baskets: Baskets) -> Iterator[str]:
    """Yield a line for each segment, and one for the values."""
    for name, segment in baskets.segments.items():
        counts = Counter(segment.to_list())
        lacking = counts.pop(None, 0)
        top = ", ".join(f"{text} {n / len(baskets):.1%}" for text, n in counts.most_common(3))
        rest = f"; none in {some(lacking, 'basket')}" * bool(lacking)
        more = ", …" * (len(counts) > 3)
        yield f"Segment {name}, {some(len(counts), 'value')}: {top}{more}{rest}"
    if (values := baskets.values) is not None:
        known = values[values == values]
        unknown = len(values) - len(known)
        rest = f", without {some(unknown, 'item')} of unknown value" * bool(unknown)
        yield f"They are worth {known.sum():,.2f} in all{rest}."


def _named(item: str, baskets: Baskets) -> str:
    label = baskets.labels.get(item)
    return shown_item(item) + (f" ({printable(label)})" if label else "")
