"""`mine`: the one way in to all batch miners."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.choices import Algorithm, Kind, SetOrder
from fim_core.errors import InputError
from fim_core.io.catalog import read_catalog
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining import eclat
from fim_core.mining.levels import result_bytes
from fim_core.mining.runner import run_miner
from fim_core.mining.settings import MiningSettings, Progress
from fim_core.mining.sources import SourceLike, as_source, is_source
from fim_core.parsing.options import SIZE, check, one_of, whole_number
from fim_core.parsing.periods import Moment
from fim_core.parsing.times import parse_zone
from fim_core.parsing.units import Share, parse_share, parse_size
from fim_core.query.across import mine_across
from fim_core.query.filters import DEFAULT_LIMIT, SETS_BY_VALUE, SetFilter, Slice
from fim_core.query.sliced_source import SlicedSource


def mine(
    source: SourceLike,
    min_support: Share | None = None,
    *,
    min_count: float | None = None,
    top: int | None = None,
    sort: SetOrder = "count",
    from_: Moment | None = None,
    to: Moment | None = None,
    level: str | None = None,
    across: str | None = None,
    only: str | Sequence[str] = (),
    catalog: Any = None,
    algorithm: str = "auto",
    min_size: int = 1,
    max_size: int | None = None,
    kind: Kind = "all",
    sets_per_size: int | None = None,
    threads: int | None = None,
    memory: str | int = "1GiB",
    seed: int = 0,
    dask: str | None = None,
    progress: Progress | None = None,
    **reading_options: Any,
) -> Itemsets:
    """Return the sets that are in at least `min_support` of the baskets, and `min_count` of them.

    `top` keeps only so many, by count, then fewest items, then name; with no threshold it is 100.
    `source` is baskets in any form, a path or several (with the options of `read_baskets`), or any
    object with `chunks`. `from_`, `to`, `level`, `across` and `only` choose a slice of them, the
    last three by a `catalog`, and `sort="value"` ranks the sets by the money paid for them. `dask`
    is the address of a scheduler for SON. The result's `report` says what was done.

    Raises `TooLargeError` if it would outgrow `memory`, unless `sets_per_size` is given: then a
    size with more sets than that, or than fit, gets a higher threshold, as do those above.

    >>> mine([["tea", "jam"], ["tea", "jam"], ["tea"]], min_count=2, algorithm="pcy").to_dict()
    {('tea',): 3, ('jam',): 2, ('jam', 'tea'): 2}
    """
    check(one_of(Algorithm), algorithm=algorithm)
    check(one_of(SetOrder), sort=sort)
    check(SIZE, top=top, threads=threads, sets_per_size=sets_per_size)
    check(whole_number(0, 2**63), seed=seed)
    if dask and algorithm not in ("auto", "son"):
        raise InputError(f"only son runs on Dask, not {algorithm}")
    sets = SetFilter(
        min_support=min_support,
        min_count=min_count,
        min_size=min_size,
        max_size=max_size,
        kind=kind,
    )
    if not sets.has_threshold:
        top = top or DEFAULT_LIMIT
    memory = parse_size(memory, "memory")
    if sets_per_size:
        if top or min_size > 1 or kind != "all" or not max_size:
            raise InputError(
                "`sets_per_size=` needs a threshold and `max_size=`, and no top, min_size or kind"
            )
        one_of_each = sum(result_bytes(1, size) for size in range(1, max_size + 1))
        sets_per_size = max(1, min(sets_per_size, memory // 4 // one_of_each))
    settings = MiningSettings(
        min_support=parse_share(sets.min_support or 0),
        min_count=math.ceil(sets.min_count or 1),
        top=top,
        min_size=sets.min_size,
        max_size=sets.max_size,
        kind=kind,
        threads=threads,
        memory=memory,
        seed=seed,
        dask=dask,
        sets_per_size=sets_per_size,
    )
    run = partial(run_miner, algorithm=algorithm, progress=progress or (lambda *_: None))
    wanted = Slice.of(from_=from_, to=to, level=level, across=across, only=only)
    source = open_source(source, wanted, sort == "value", memory, catalog, reading_options)
    if isinstance(source, SlicedSource):
        return _mine_slice(run, source, settings, sets.has_threshold, sort == "value")
    return run(source, settings)


def open_source(
    source: SourceLike,
    wanted: Slice,
    by_value: bool,
    memory: int,
    catalog: Any,
    reading: dict[str, Any],
) -> BasketSource:
    """Return what `mine` reads, for a search that mines the same baskets several times."""
    if isinstance(source, SlicedSource):
        return source
    is_read = isinstance(source, Baskets) or is_source(source)
    zone = parse_zone(reading.get("timezone", "UTC"))
    if is_read:
        reading.pop("timezone", None)
    # The reader applies `where` to files, unless the baskets that it drops may set the clock.
    if is_read or wanted.needs_clock:
        wanted = replace(wanted, where=reading.pop("where", ()))
    if not (wanted.is_sliced or by_value or catalog is not None):
        return as_source(source, memory, **reading)
    # Most runs need none of these modules.
    from fim_core.query.dataset import FileDataset
    from fim_core.query.files import open_slice

    columns = ["values"] if by_value else []
    if wanted.where and not is_read:
        report = reading.pop("report", None)
        options = {"catalog": catalog, "memory": memory, **reading}
        dataset, wanted = open_slice(source, wanted, columns, report, **options)
    else:
        to_read = [*columns, "times"] if wanted.has_period else columns
        baskets = as_source(source, memory, to_read, **reading)
        products = read_catalog(
            catalog, name_column=reading.get("name_column"), report=reading.get("report")
        )
        dataset = FileDataset(source=baskets, catalog=products, zone=zone)
    # As the reader does, whatever the period.
    if wanted.where and (why := dataset.slice(Slice(where=wanted.where)).why_empty):
        raise InputError(f"no basket is left, since {why}")
    return dataset.slice(wanted, *columns)


def _mine_slice(
    run: Callable[[BasketSource, MiningSettings], Itemsets],
    source: SlicedSource,
    settings: MiningSettings,
    has_threshold: bool,
    by_value: bool,
) -> Itemsets:
    """Mine the slice with `run`, and note in the report what it left out."""

    def mine(top: int | None, kind: Kind) -> Itemsets:
        return run(source, replace(settings, top=top, kind=kind))

    tried = settings.top
    if by_value:
        tried = None if has_threshold else SETS_BY_VALUE
    found = mine_across(mine, source.slicer, tried, settings.kind, has_threshold)
    notes = source.slicer.notes(source.stats)
    if by_value:
        if len(found) == tried:
            notes.append(f"only the {tried:,} sets that count most were ranked by value")
        found = replace(found, value=source.value(found))
        found = found.top(settings.top) if settings.top else found
    assert found.report
    report = replace(found.report, notes=(*found.report.notes, *notes))
    labels = {} if source.slicer.level else source.slicer.catalog.labels_over(found.labels)
    return replace(found, labels=labels, report=report)


def warm_up() -> None:
    """Compile the kernels of all miners, or load them, so that no job has to wait for that."""
    eclat.warm_up()
    baskets = [["tea", "jam", "oat"]] * 2
    for algorithm in ("multistage", "son"):
        mine(baskets, min_count=2, threads=1, algorithm=algorithm)
    mine(baskets, top=9)
