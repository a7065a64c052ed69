"""Compares two slices of files, in which every basket weighs 1."""

from dataclasses import replace
from typing import Any

from fim_core.itemsets.itemsets import listed
from fim_core.mining.sources import SourceLike, as_source
from fim_core.parsing.times import parse_zone
from fim_core.query.chosen import Plain, ResourceLimits
from fim_core.query.compare import CompareQuery, compare_chosen
from fim_core.query.movers import Movers
from fim_core.query.names import ItemFinder
from fim_core.query.sliced_source import SlicedSource
from fim_core.query.slicer import Slice, Slicer
from fim_core.reading.catalog import Catalog, read_catalog

_MAX_SIZE = 4


def compare_files(files: SourceLike, query: CompareQuery, catalog: Any, **reading: Any) -> Movers:
    means, zone = ResourceLimits(), parse_zone(reading.get("timezone", "UTC"))
    products = Catalog() if catalog is None else read_catalog(catalog)
    source = as_source(files, means.memory, True, **reading)
    stats = SlicedSource(source, Slicer()).stats
    query = ItemFinder(products, replace(listed([]), labels=stats.labels)).in_query(query)

    def choose(wanted: Slice) -> Plain:
        slicer = wanted.slicer(stats.latest, products, zone)
        return Plain(SlicedSource(source, slicer), means, slicer, "recount")

    base = query.base(stats.latest, zone)
    sides = choose(query), choose(base.slice)
    return compare_chosen(*sides, base.is_others, query, query.max_size or _MAX_SIZE)
