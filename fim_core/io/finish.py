"""What needs whole baskets: their items' last spelling, the limits on their size, and `ignore`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import clean_names
from fim_core.errors import Answer, ask
from fim_core.io import remarks
from fim_core.io.options import ReadingOptions
from fim_core.io.parts import FILE_SHIFT, Part
from fim_core.io.report import ReadReport
from fim_core.io.segments import OUTLET
from fim_core.limits import MAX_BASKET_ITEMS


def finished(
    part: Part, report: ReadReport, codes: Mapping[str, str] | None = None
) -> Iterator[Part]:
    """Yield what is left, if any is. `codes` are for the items that stood in for one."""
    options, baskets = report.options, part.baskets
    segments = {name: it for name, it in baskets.segments.items() if not name.startswith(OUTLET)}
    baskets = replace(baskets, segments=segments, labels={})
    if codes or options.upper_case:
        baskets = _renamed(baskets, codes or {}, report)
    report.unmatched.see_items(baskets.names)
    part = replace(part, baskets=baskets)
    if most := options.max_basket_items:
        is_kept = without_attributes(baskets, options).sizes <= most
        report.tally[remarks.WHOLESALE] += len(part) - int(is_kept.sum())
        part = part.take(np.flatnonzero(is_kept))
    if len(part):
        part = replace(part, baskets=part.baskets.without(options.ignored_items))
        _count(part, report)
        yield part


def without_attributes(baskets: Baskets, options: ReadingOptions) -> Baskets:
    given = (*options.attribute_column, *options.attribute_path)
    starts = tuple(text.partition("=")[0].strip().replace("[]", "") + "=" for text in given)
    starts = tuple(map(str.upper, starts)) if options.upper_case else starts
    names = baskets.names.to_pylist() if starts else []
    return baskets.without([name for name in names if name.startswith(starts)])


def _renamed(baskets: Baskets, codes: Mapping[str, str], report: ReadReport) -> Baskets:
    names, labels = [codes.get(it, it) for it in baskets.names.to_pylist()], report.titles.labels
    if report.options.upper_case:
        for name in filter(labels.__contains__, names):
            labels.setdefault(name.upper(), labels[name])
        names = list(map(str.upper, names))
    distinct, new_codes = clean_names(string_array(names))
    return baskets.recoded(new_codes, distinct)


def _count(part: Part, report: ReadReport) -> None:
    baskets, files = part.baskets, report.files
    sizes = np.bincount(baskets.sizes)
    if len(sizes) > len(report.sizes):
        row = int(baskets.sizes.argmax())
        which = f"basket {part.id_at(row)!r}" if part.id_at(row) else "a basket"
        raise ask(
            f"{files[part.places[row] >> FILE_SHIFT].name}: {which} has {len(sizes) - 1:,} items, "
            f"and the limit is {MAX_BASKET_ITEMS:,}, so check what makes a basket",
            Answer({"max_basket_items": MAX_BASKET_ITEMS}, "to leave it out"),
        )
    report.sizes[: len(sizes)] += sizes
    counts = [len(part)] if len(files) == 1 else np.bincount(part.places >> FILE_SHIFT)
    for file, count in zip(files, counts, strict=False):
        file.baskets += int(count)
