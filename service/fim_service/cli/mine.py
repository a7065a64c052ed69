"""`fim mine`."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from fim_core.choices import Algorithm, Kind, Sort
from fim_core.errors import InputError
from fim_core.parsing.units import parse_share, parse_size
from fim_service.cli.compiling import explain_compiling
from fim_service.cli.destination import Destination, Format
from fim_service.cli.output import note
from fim_service.cli.reading import ReadingFlags
from fim_service.cli.slicing import SliceFlags, given

if TYPE_CHECKING:
    from fim_core.itemsets.itemsets import Itemsets
    from fim_core.itemsets.report import MiningReport

_SETS, _RULES, _OUTPUT, _WORK = (
    Parameter(group=Group(title, sort_key=place))
    for place, title in enumerate(["Itemsets", "Rules", "Output", "Mining"], start=1)
)
_POSITIVE = Parameter(validator=validators.Number(gte=1, lt=2**63))
_FINITE = Parameter(validator=validators.Number(gte=0, lt=1e300))


def mine(
    *files: str,
    min_support: Annotated[str | None, _SETS] = None,
    min_count: Annotated[int | None, _SETS, _POSITIVE] = None,
    top: Annotated[int | None, _SETS, _POSITIVE] = None,
    min_size: Annotated[int, _SETS, _POSITIVE] = 1,
    max_size: Annotated[int | None, _SETS, _POSITIVE] = None,
    kind: Annotated[Kind, _SETS] = "all",
    rules: Annotated[bool, _RULES] = False,
    min_confidence: Annotated[str | None, _RULES] = None,
    min_lift: Annotated[float | None, _RULES, _FINITE] = None,
    max_lift: Annotated[float | None, _RULES, _FINITE] = None,
    max_consequent: Annotated[int | None, _RULES, _POSITIVE] = None,
    antecedent: Annotated[list[str] | None, _RULES] = None,
    consequent: Annotated[list[str] | None, _RULES] = None,
    hide_redundant: Annotated[bool, _RULES] = False,
    sort: Annotated[Sort | Literal["value"] | None, _RULES] = None,
    format: Annotated[Format | None, _OUTPUT] = None,
    output: Annotated[
        Path | None, _OUTPUT, Parameter(alias="-o", allow_leading_hyphen=True)
    ] = None,
    algorithm: Annotated[Algorithm, _WORK] = "auto",
    threads: Annotated[int | None, _WORK, _POSITIVE] = None,
    memory: Annotated[str, _WORK] = "1GiB",
    seed: Annotated[int, _WORK] = 0,
    dask: Annotated[str | None, _WORK] = None,
    slicing: SliceFlags = None,
    catalog: Annotated[Path | None, Parameter(group="Slice")] = None,
    reading: ReadingFlags = None,
) -> None:
    """Find the frequent itemsets or the rules in files, without a service.

    With no threshold, it lists the top 100 sets or rules.

    Parameters
    ----------
    files
        Files of any shape, or folders of them; - is standard input.
    min_support
        Sets in at least this share of the baskets, such as 0.01 or 1%.
    min_count
        Sets in at least this many baskets.
    top
        At most this many sets: by count, then fewest items, then name. With --rules, the best
        rules by --sort.
    min_size
        Only sets with at least this many items.
    max_size
        Only sets with at most this many items.
    kind
        Closed hides a set that a superset matches in count; maximal, any that has a superset.
    rules
        List the rules that the sets give. The other options here imply it.
    min_confidence
        Only rules that hold in at least this share of their baskets, such as 0.5 or 50%.
    min_lift
        Only rules with at least this lift.
    max_lift
        Only rules with at most this lift. Under 1, it finds items that are substitutes.
    max_consequent
        Allow up to this many items on the right, in place of one.
    antecedent
        Only rules with this item, by code or name, on the left. Repeat it for several together.
    consequent
        Only rules with this item on the right. Repeat it to allow several.
    hide_redundant
        Leave out a rule if one with a part of its antecedent is at least as confident.
    sort
        The measure to order rules by, if it is not confidence. Value orders itemsets instead, by
        the money paid for their items.
    format
        A table, unless the name of the output says otherwise.
    output
        Write to this file, whole or not at all, in place of standard output.
    algorithm
        All give the same sets but sample, which can miss some.
    threads
        How many threads to use, if not one a core.
    memory
        The budget for the work and the result, such as 256MiB.
    seed
        Fixes the samples and the hash functions.
    dask
        Run SON on the Dask scheduler at this address.
    catalog
        A table with the item, perhaps its name, and columns such as a category.
    """
    if not files:
        raise InputError("name a file to mine, or - for standard input")
    support = None if min_support is None else parse_share(min_support, "--min-support")
    if min_confidence is not None:
        parse_share(min_confidence, "--min-confidence")
    rule_filters = _given(
        min_confidence=min_confidence,
        min_lift=min_lift,
        max_lift=max_lift,
        max_consequent=max_consequent,
        antecedent_contains=antecedent,
        consequent=consequent,
        include_redundant=False if hide_redundant else None,
    )
    by_value = sort == "value"
    if by_value and (rules or rule_filters):
        raise InputError("--sort value orders itemsets, so it cannot go with rules")
    sort = None if by_value else sort
    destination = Destination(output, format, files)
    with explain_compiling():
        # Imported here, so that --help and bad usage answer at once.
        from fim_core.itemsets.rules import check_lifts
        from fim_core.mining import api
        from fim_core.mining.sources import as_source
        from fim_core.reading.catalog import Catalog, read_catalog
        from fim_service.cli.results import Findings

        check_lifts(min_lift, max_lift)
        started = time.monotonic()
        options = reading.given() if reading else {}
        with_details = by_value or bool(given(slicing).keys() & {"from_", "to"})
        source = as_source(
            files, parse_size(memory, "memory"), with_details, report=note, **options
        )
        products = None if catalog is None else read_catalog(catalog)
        wants_rules = bool(rules or rule_filters or sort)
        has_threshold = support is not None or min_count is not None
        top = top if has_threshold else top or api.DEFAULT_TOP
        with _progress() as progress:

            def find(top_sets: int | None) -> Itemsets:
                # A single item gives no rule, so it must not take a place among the top sets.
                needs_pairs = wants_rules and top_sets and max_size != 1
                return api.mine(
                    source,
                    support,
                    min_count=min_count,
                    top=top_sets,
                    algorithm=algorithm,
                    min_size=max(min_size, 2) if needs_pairs else min_size,
                    max_size=max_size,
                    kind=kind,
                    threads=threads,
                    memory=memory,
                    seed=seed,
                    dask=dask,
                    progress=progress,
                    sort="value" if by_value else "count",
                    catalog=products,
                    timezone=options.get("timezone", "UTC"),
                    **given(slicing),
                )

            chosen = None
            if wants_rules:
                from fim_service.cli.rule_search import RuleSearch

                search = RuleSearch(
                    find, rule_filters, sort or "confidence", memory, products or Catalog()
                )
                chosen = search.best(top, has_threshold, kind)
            found = chosen.sets if chosen else find(top)
            assert found.report is not None
            _explain(found.report, time.monotonic() - started)
        for item in chosen.absent if chosen else ():
            note(f"None of the sets holds {item!r}: it is too rare, or no item's code or name.")
        if chosen and chosen.doubt:
            note(chosen.doubt)
        result = Findings(found, found.report, chosen, top, rule_filters)
        with destination.open() as file:
            result.write(file, destination.format)
    if destination.path is not None:
        note(f"Wrote {destination.path}: {result.summary()}")
    elif destination.format != "table":
        note(result.summary())


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _progress() -> AbstractContextManager[Callable[[str, int, int | None], None] | None]:
    if not sys.stderr.isatty():
        return nullcontext()
    from fim_service.cli.progress import stage_bar

    return stage_bar()


def _explain(report: MiningReport, seconds: float) -> None:
    passes = report.passes
    note(f"{report.algorithm}: {len(passes)} pass{'es' * (len(passes) != 1)}, {seconds:,.2f} s")
    for number, step in enumerate(passes if report.algorithm != "eclat" else (), start=1):
        tally = f"{step.candidates:,} candidates, {step.frequent:,} frequent"
        note(f"  pass {number}, {step.purpose}: {tally}")
    for line in report.notes:
        note(line)
