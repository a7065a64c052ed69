"""Compares two slices of files, in which every basket weighs 1."""

from dataclasses import replace
from typing import Any

from fim_core.mining.sliced import SlicedSource
from fim_core.mining.sources import SourceLike, as_source
from fim_core.queries.chosen import Means, Plain
from fim_core.queries.compare import CompareQuery, compare_chosen
from fim_core.queries.movers import Movers
from fim_core.queries.names import ItemFinder
from fim_core.results.itemsets import listed
from fim_core.slices.catalog import Catalog, read_catalog
from fim_core.slices.slice import Slice, Slicer
from fim_core.times import parse_zone

_MAX_SIZE = 4


def compare_files(files: SourceLike, query: CompareQuery, catalog: Any, **reading: Any) -> Movers:
    means, zone = Means(), parse_zone(reading.get("timezone", "UTC"))
    products = Catalog() if catalog is None else read_catalog(catalog)
    source = as_source(files, means.memory, True, **reading)
    survey = SlicedSource(source, Slicer()).survey
    query = ItemFinder(products, replace(listed([]), labels=survey.labels)).in_query(query)

    def choose(wanted: Slice) -> Plain:
        slicer = wanted.slicer(survey.latest, products, zone)
        return Plain(SlicedSource(source, slicer), means, slicer, "recount")

    base = query.base(survey.latest, zone)
    sides = choose(query), choose(base.slice)
    return compare_chosen(*sides, base.is_others, query, query.max_size or _MAX_SIZE)
