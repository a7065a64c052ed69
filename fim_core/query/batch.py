"""`mine`: the one way in to all batch miners."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Literal

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.choices import ALGORITHMS, Kind
from fim_core.errors import InputError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining.levels import result_bytes
from fim_core.mining.runner import run_miner
from fim_core.mining.settings import MiningSettings, Progress
from fim_core.mining.sources import SourceLike, as_source, is_source
from fim_core.parsing.periods import Moment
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
    sort: Literal["count", "value"] = "count",
    from_: Moment | None = None,
    to: Moment | None = None,
    level: str | None = None,
    across: str | None = None,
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
    `source` is baskets in any form, a path or several (with the options of `read_baskets`), or a
    `BasketSource`. `from_`, `to`, `level` and `across` choose a slice of them, the last two by a
    `catalog`, and `sort="value"` ranks the sets by the money paid for them. `dask` is the address
    of a scheduler for SON. The result's `report` says what was
    done. Raises `TooLargeError` if it would outgrow `memory`, unless `sets_per_size` is given:
    then a size with more sets than that, or than fit, gets a higher threshold, as do those above.

    >>> mine([["tea", "jam"], ["tea", "jam"], ["tea"]], min_count=2, algorithm="pcy").to_dict()
    {('tea',): 3, ('jam',): 2, ('jam', 'tea'): 2}
    """
    if algorithm not in ALGORITHMS:
        cause = f"`algorithm=` must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}"
        raise InputError(cause, choices=ALGORITHMS)
    if dask and algorithm not in ("auto", "son"):
        raise InputError(f"only son runs on Dask, not {algorithm}")
    if sort not in ("count", "value"):
        raise InputError(
            f"`sort=` must be count or value, not {sort!r}", choices=["count", "value"]
        )
    sets = SetFilter(
        min_support=min_support,
        min_count=min_count,
        min_size=min_size,
        max_size=max_size,
        kind=kind,
    )
    _check_whole(1, top=top, threads=threads, sets_per_size=sets_per_size)
    _check_whole(0, seed=seed)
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
    wanted = Slice(from_=from_, to=to, level=level, across=across)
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
    timezone = reading.get("timezone", "UTC")
    if isinstance(source, Baskets) or is_source(source):  # These have only segments to choose by.
        wanted = replace(wanted, where=reading.pop("where", ()))
        reading.pop("timezone", None)
    if not (wanted.is_sliced or by_value or catalog is not None):
        return as_source(source, memory, **reading)
    from fim_core.query.files import open_for_mining  # Most runs need none of its modules.

    columns = ("values",) if by_value else ()
    return open_for_mining(source, wanted, columns, memory, catalog, timezone, reading)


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


def _check_whole(least: int, **options: object) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"`{name}=` must be a whole number from {least} up, not {value!r}")
