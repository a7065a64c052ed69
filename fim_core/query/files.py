"""Opens files, lists or a data frame as a dataset."""

import os
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource, GeneratedSource, MemorySource, SpooledSource
from fim_core.errors import InputError
from fim_core.io.api import read_baskets
from fim_core.io.catalog import read_catalog
from fim_core.io.formats.files import is_pipe, list_files
from fim_core.io.formats.text import FilePath
from fim_core.io.options import ReadingOptions
from fim_core.mining import auto
from fim_core.mining.settings import MiningSettings
from fim_core.mining.sources import FileSource, SourceLike, as_source, paths_in
from fim_core.parsing.conditions import Condition
from fim_core.parsing.times import parse_zone
from fim_core.query.dataset import FileDataset
from fim_core.query.engine import QueryEngine
from fim_core.query.filters import Slice
from fim_core.window.counter import DecayingCounter
from fim_core.window.position import WindowPosition

Report = Callable[[str], object]
AnySlice = TypeVar("AnySlice", bound=Slice)


def open_baskets(source: SourceLike, **options: Any) -> QueryEngine:
    """Read files, lists or a data frame once, to ask them the queries of `LiveWindow`.

    The options are those of `read_baskets`, `catalog` and `never_offer`. Every basket weighs 1,
    unless `decay` or `half_life` makes older ones fade as in the service.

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
    never_offer: str | Iterable[str] = (),
    decay: float | None = None,
    half_life: str | float | timedelta | None = None,
    timezone: str = "UTC",
    memory: int = 1 << 30,
    report: Report | None = None,
    **reading: Any,
) -> FileDataset:
    """All columns are read, but dates that are ambiguous are an error only if "times" is named."""
    zone = parse_zone(timezone)
    products = read_catalog(catalog, name_column=reading.get("name_column"), report=report)
    never_offer = products.checked_never_offer(never_offer)
    is_decayed = bool(decay) or half_life is not None
    if half_life is not None:
        columns = [*columns, "times"]
    if paths := paths_in(source):
        options = ReadingOptions.of(reading | {"timezone": timezone})
        held = _read_once(FileSource(list_files(paths), options, memory, report, ["ids", *columns]))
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
        source=held,
        is_decayed=is_decayed,
        catalog=products,
        zone=zone,
        ignored=ignored,
        never_offer=never_offer,
    )


def open_slice(
    source: Any, wanted: AnySlice, columns: Collection[str], report: Report | None, **options: Any
) -> tuple[FileDataset, AnySlice]:
    """Open files for one slice, and return it without the conditions that the reader applied.

    A segment chooses baskets, as in the service, where the others still set the clock and can be
    compared with. Any other column chooses rows, which only the reader can do. To tell which is
    which takes a reading, so there may be a second.
    """
    columns = (*columns, "times") if wanted.has_period else columns
    with ExitStack() as cleanup:
        if wanted.where and (paths := paths_in(source)):
            source = [_readable_twice(path, cleanup) for path in paths]
        notes: list[str] = []
        try:
            dataset = open_dataset(source, columns, report=notes.append, **options)
            segments = {name.casefold() for name in dataset.stats.segments}
        except InputError:
            if not wanted.where:
                raise
            segments = set()  # The rows that `where` leaves out may be the bad ones.
        of_rows = [
            it for it in wanted.where if Condition.parse(it).column.casefold() not in segments
        ]
        if of_rows:
            notes = []
            dataset = open_dataset(source, columns, report=notes.append, where=of_rows, **options)
            _ = dataset.stats  # Reads it to the end.
    if report:
        for note in notes:
            report(note)
    return dataset, replace(wanted, where=tuple(it for it in wanted.where if it not in of_rows))


def _readable_twice(path: FilePath, cleanup: ExitStack) -> FilePath:
    if not is_pipe(path):
        return path
    is_stdin = os.fspath(path) == "-"
    copy = Path(
        cleanup.enter_context(TemporaryDirectory()), "stdin" if is_stdin else Path(path).name
    )
    with (
        nullcontext(sys.stdin.buffer) if is_stdin else Path(path).open("rb") as pipe,
        copy.open("wb") as file,
    ):
        copyfileobj(pipe, file)
    return copy


def _read_once(files: FileSource) -> BasketSource:
    """Return the baskets in memory if they fit, and otherwise in a temporary file."""
    settings = MiningSettings(memory=files.memory)
    loaded = auto.load(files, settings, lambda *_: None, at_any_size=False)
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
