"""`mine`: the one way in to all batch miners."""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, get_args

from fim_core.baskets.baskets import Baskets
from fim_core.choices import ALGORITHMS, Kind
from fim_core.errors import InputError
from fim_core.itemsets.counted import CountedSets, Share
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining import auto
from fim_core.mining.levels import result_bytes
from fim_core.mining.settings import MiningSettings, Progress, Tuning
from fim_core.mining.sources import MemorySource, Source, SourceLike, as_source
from fim_core.native.arrays import Int64s
from fim_core.parsing.periods import Moment
from fim_core.parsing.times import parse_zone
from fim_core.parsing.units import parse_share, parse_size
from fim_core.query.slicer import Slice

DEFAULT_TOP = 100


def mine(
    source: SourceLike,
    min_support: Share | None = None,
    *,
    min_count: int | None = None,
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
    tuning: Tuning | None = None,
    **reading_options: Any,
) -> Itemsets:
    """Return the sets that are in at least `min_support` of the baskets, and `min_count` of them.

    `top` keeps only so many, by count, then fewest items, then name; with no threshold it is 100.
    `source` is baskets in any form, a path or several (with the options of `read_baskets`), or a
    `Source`. `from_`, `to`, `level` and `across` choose a slice of them, the last two by a
    `catalog`, and `sort="value"` ranks the sets by the money paid for them. `dask` is the address
    of a scheduler for SON. The result's `report` says what was
    done. Raises `TooLargeError` if it would outgrow `memory`, unless `sets_per_size` is given:
    then a size with more sets than that, or than fit, gets a higher threshold, as do those above.

    >>> mine([["tea", "jam"], ["tea", "jam"], ["tea"]], min_count=2, algorithm="pcy").to_dict()
    {('tea',): 3, ('jam',): 2, ('jam', 'tea'): 2}
    """
    if algorithm not in ALGORITHMS:
        raise InputError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
    if kind not in get_args(Kind):
        raise InputError(f"kind must be all, closed or maximal, not {kind!r}")
    if dask and algorithm not in ("auto", "son"):
        raise InputError(f"only son runs on Dask, not {algorithm}")
    if min_count is not None and not (isinstance(min_count, Real) and 0 <= min_count < math.inf):
        raise InputError(f"min_count must be a number from 0 up, not {min_count!r}")
    _check_whole(1, top=top, min_size=min_size, max_size=max_size, threads=threads)
    _check_whole(1, sets_per_size=sets_per_size)
    _check_whole(0, seed=seed)
    if max_size is not None and min_size > max_size:
        raise InputError(f"min_size ({min_size}) must not be above max_size ({max_size})")
    if min_support is None and min_count is None:
        top = top or DEFAULT_TOP
    memory = parse_size(memory, "memory")
    if sets_per_size:
        if top or min_size > 1 or kind != "all" or not max_size:
            raise InputError(
                "sets_per_size needs a threshold and max_size, and no top, min_size or kind"
            )
        one_of_each = sum(result_bytes(1, size) for size in range(1, max_size + 1))
        sets_per_size = max(1, min(sets_per_size, memory // 4 // one_of_each))
    settings = MiningSettings(
        min_support=Fraction(0) if min_support is None else parse_share(min_support, "min_support"),
        min_count=math.ceil(min_count or 1),
        top=top,
        min_size=min_size,
        max_size=max_size,
        kind=kind,
        threads=threads,
        memory=memory,
        seed=seed,
        dask=dask,
        tuning=tuning or Tuning(),
        sets_per_size=sets_per_size,
    )
    if sort not in ("count", "value"):
        raise InputError(f"sort must be count or value, not {sort!r}")
    zone, where = parse_zone(reading_options.get("timezone", "UTC")), ()
    if isinstance(source, Baskets | Source):  # These are read already, and have only segments.
        where, _ = reading_options.pop("where", ()), reading_options.pop("timezone", None)
    wanted = Slice(where=where, from_=from_, to=to, level=level, across=across)
    source = as_source(
        source, settings.memory, wanted.has_period or sort == "value", **reading_options
    )
    run = partial(_run, algorithm=algorithm, progress=progress or (lambda *_: None))
    if not wanted.is_sliced and sort == "count" and catalog is None:
        return run(source, settings)
    from fim_core.query.sliced_source import mine_slice, sliced

    return mine_slice(run, sliced(source, wanted, catalog, zone), settings, sort == "value")


def _run(source: Source, settings: MiningSettings, algorithm: str, progress: Progress) -> Itemsets:
    dask = settings.dask
    loaded = None
    if algorithm in ("auto", "eclat") and not (dask or settings.sets_per_size):
        loaded = auto.load(source, settings, progress, at_any_size=algorithm == "eclat")
    if isinstance(loaded, MemorySource):
        source, found = loaded, auto.in_memory(loaded.baskets, settings, progress)
    else:
        from fim_core.mining.out_of_core import run  # Small inputs need none of its modules.

        found = run(source, settings, "son" if dask else algorithm, progress, loaded)
    return replace(
        found,
        kind=settings.kind,
        min_size=settings.min_size,
        recount=partial(_recount, source, int(found.weight), settings),
    )


def _recount(
    source: Source, baskets: int, settings: MiningSettings, itemsets: CountedSets
) -> Int64s:
    from fim_core.mining.recount import count_in_source

    counts, now = count_in_source(source, itemsets, settings)
    if now != baskets:
        raise InputError(f"the input had {baskets:,} baskets and now has {now:,}; mine it again")
    return counts


def _check_whole(least: int, **options: object) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
