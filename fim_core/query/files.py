"""Opens files, lists or a data frame as a dataset."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource, GeneratedSource, MemorySource, SpooledSource
from fim_core.errors import InputError
from fim_core.mining import auto
from fim_core.mining.settings import MiningSettings
from fim_core.mining.sources import FileSource, SourceLike, as_source, is_pipe, paths_in
from fim_core.parsing.conditions import Condition
from fim_core.parsing.times import parse_zone
from fim_core.query.base import Query
from fim_core.query.dataset import FileDataset
from fim_core.query.engine import QueryEngine
from fim_core.query.filters import Slice
from fim_core.query.sliced_source import SlicedSource
from fim_core.reading.api import read_baskets
from fim_core.reading.catalog import read_catalog
from fim_core.reading.files import list_files
from fim_core.reading.options import ReadingOptions
from fim_core.window.counter import DecayingCounter
from fim_core.window.position import WindowPosition

Report = Callable[[str], object]


def open_baskets(source: SourceLike, **options: Any) -> QueryEngine:
    """Read files, lists or a data frame once, to ask them the queries of `LiveWindow`.

    The options are those of `read_baskets`, and `catalog`. Every basket weighs 1, unless `decay`
    or `half_life` makes older ones fade as in the service.

    >>> open_baskets([["tea", "jam"], ["tea", "jam"], ["tea"]]).itemsets(min_size=2)
    3 baskets in the slice
    Support  Count  Items
     66.67%      2  jam + tea
    """
    return QueryEngine(open_dataset(source, **options))


def open_dataset(
    source: Any,
    columns: Collection[str] = (),
    *,
    catalog: Any = None,
    decay: float | None = None,
    half_life: str | float | timedelta | None = None,
    timezone: str = "UTC",
    report: Report | None = None,
    **reading: Any,
) -> FileDataset:
    """All columns are read, but dates that are ambiguous are an error only if "times" is named."""
    zone, products = parse_zone(timezone), read_catalog(catalog)
    is_decayed = bool(decay) or half_life is not None
    if paths := paths_in(source):
        options = ReadingOptions.of(reading | {"timezone": timezone})
        held = _read_once(
            FileSource(list_files(paths), options, report=report, columns=["ids", *columns])
        )
    elif hasattr(source, "columns"):
        held = MemorySource(read_baskets(source, report=report, timezone=timezone, **reading))
    else:
        held = as_source(source, report=report, **reading)
        if not isinstance(held, BasketSource):  # It has only `chunks`.
            held = GeneratedSource(held.chunks)
    if is_decayed:
        held = MemorySource(_decayed(held.whole(), decay, half_life))
    ignored = ReadingOptions.of(reading).ignored_items
    return FileDataset(
        source=held, is_decayed=is_decayed, catalog=products, zone=zone, ignored=ignored
    )


def open_for_query(
    files: Sequence[str], query: Query, report: Report, **options: Any
) -> tuple[FileDataset, Query]:
    """Read files for one query, and return it without the conditions that the reader applied."""
    columns = (*query.columns, "times") if query.has_period else query.columns

    def open_with(where: Sequence[str], report: Report) -> FileDataset:
        return open_dataset(files, columns, where=where, report=report, **options)

    dataset, where = _split_where(files, query.where, query.needs_others, open_with, report)
    return dataset, replace(query, where=where)


def open_for_mining(
    source: SourceLike,
    wanted: Slice,
    columns: tuple[str, ...],
    memory: int,
    catalog: Any,
    timezone: str,
    reading: dict[str, Any],
) -> SlicedSource:
    """Like the reader, it refuses a `where` that no basket passes, whatever the period."""
    report = reading.pop("report", None)
    products, zone = read_catalog(catalog), parse_zone(timezone)
    to_read = (*columns, "times") if wanted.has_period else columns

    def open_with(where: Sequence[str], report: Report | None) -> FileDataset:
        options = reading | {"where": where} if where else reading
        baskets = as_source(source, memory, to_read, report=report, **options)
        return FileDataset(source=baskets, catalog=products, zone=zone)

    where = Slice(where=reading.pop("where", ())).where
    if where and wanted.needs_clock:
        dataset, where = _split_where(source, where, True, open_with, report)
        wanted = replace(wanted, where=where)
    else:
        dataset = open_with(where, report)
    if wanted.where and (why := dataset.slice(Slice(where=wanted.where)).why_empty):
        raise InputError(f"no basket is left, since {why}")
    return dataset.slice(wanted, *columns)


def _split_where(
    source: SourceLike,
    where: Sequence[str],
    needs_others: bool,
    open_with: Callable[[Sequence[str], Report], FileDataset],
    report: Report | None,
) -> tuple[FileDataset, tuple[str, ...]]:
    """Return a dataset of files, and those conditions of `where` that are left for its slice.

    A segment chooses a slice, as in the service, where the other baskets still set the clock and
    can be compared with. Any other column chooses rows, which only the reader can do.
    `open_with` takes the reader's conditions and its report.
    """

    def opened(for_reader: Sequence[str]) -> tuple[FileDataset, list[str]]:
        notes: list[str] = []
        dataset = open_with(for_reader, notes.append)
        _ = dataset.stats  # Reads it.
        return dataset, notes

    # A pipe cannot be read again, so it gets one try.
    has_one_try = not where or any(map(is_pipe, paths_in(source)))
    for_reader = where if has_one_try and not needs_others else ()
    try:
        dataset, notes = opened(for_reader)
    except InputError:
        if has_one_try:
            raise
        for_reader = where  # The rows that it leaves out may be the bad ones.
        dataset, notes = opened(for_reader)
    if not (has_one_try or for_reader):
        segments = {name.casefold() for name in dataset.stats.segments}
        for_reader = [it for it in where if Condition.parse(it).column.casefold() not in segments]
        if for_reader:
            dataset, notes = opened(for_reader)
    if report:
        for note in notes:
            report(note)
    return dataset, tuple(it for it in where if it not in for_reader)


def _read_once(files: FileSource) -> BasketSource:
    """Return the baskets in memory if they fit, and otherwise in a temporary file."""
    loaded = auto.load(files, MiningSettings(), lambda *_: None, at_any_size=False)
    if isinstance(loaded, MemorySource):
        return loaded
    return SpooledSource(GeneratedSource(lambda _: loaded))


def _decayed(baskets: Baskets, decay: float | None, half_life: Any) -> Baskets:
    position = WindowPosition.of(DecayingCounter(decay, half_life=half_life).window)
    if baskets.times is not None and len(baskets):
        position = position._replace(clock=int(baskets.times.max()))
    elif half_life is not None and len(baskets):
        raise InputError("`half_life=` needs a time for each basket, and these have none")
    weights = position._replace(end=len(baskets)).weights(baskets, len(baskets))
    return replace(baskets, weights=weights)
