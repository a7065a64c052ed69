"""`fim mine`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from fim_core.choices import Algorithm, Sort
from fim_core.errors import InputError
from fim_core.parsing.options import options_of
from fim_core.parsing.units import parse_size
from fim_core.query.filters import DEFAULT_LIMIT, RuleFilter, SetFilter, Slice
from fim_core.query.queries.rules import RulesQuery
from fim_service.cli.destination import Destination, Format
from fim_service.cli.flags import SLICE, adding, flags_of
from fim_service.cli.output import explain_compiling, note, terminal_progress
from fim_service.cli.reading import ReadingFlags

if TYPE_CHECKING:
    from fim_core.itemsets.itemsets import Itemsets
    from fim_core.itemsets.report import MiningReport

_SETS, _RULES = Group("Itemsets", sort_key=1), Group("Rules", sort_key=2)
_OUTPUT = Parameter(group=Group("Output", sort_key=3))
_WORK = Parameter(group=Group("Mining", sort_key=4))
_POSITIVE = Parameter(validator=validators.Number(gte=1, lt=2**63))


@adding(
    *flags_of(options_of(SetFilter).values(), _SETS, ["contains", "exclude", "include_uncertain"]),
    *flags_of(options_of(RuleFilter).values(), _RULES, ["include_redundant"]),
    *flags_of(options_of(Slice).values(), without=["where"]),
)
def mine(
    *files: str,
    top: Annotated[int | None, Parameter(group=_SETS), _POSITIVE] = None,
    rules: Annotated[bool, Parameter(group=_RULES)] = False,
    hide_redundant: Annotated[bool, Parameter(group=_RULES)] = False,
    sort: Annotated[Sort | Literal["value"] | None, Parameter(group=_RULES)] = None,
    format: Annotated[Format | None, _OUTPUT] = None,
    output: Annotated[
        Path | None, _OUTPUT, Parameter(alias="-o", allow_leading_hyphen=True)
    ] = None,
    algorithm: Annotated[Algorithm, _WORK] = "auto",
    threads: Annotated[int | None, _WORK, _POSITIVE] = None,
    memory: Annotated[str, _WORK] = "1GiB",
    seed: Annotated[int, _WORK] = 0,
    dask: Annotated[str | None, _WORK] = None,
    catalog: Annotated[Path | None, Parameter(group=SLICE)] = None,
    reading: ReadingFlags = None,
    **given: Any,
) -> None:
    """Find the frequent itemsets or the rules in files, without a service.

    With no threshold, it lists the top 100 sets or rules.

    Parameters
    ----------
    files
        Files of any shape, or folders of them; - is standard input.
    top
        At most this many sets: by count, then fewest items, then name. With --rules, the best
        rules by --sort.
    rules
        List the rules that the sets give. The other options here imply it.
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
    if hide_redundant:
        given["include_redundant"] = False
    query = RulesQuery(**given, sort="confidence" if sort is None or sort == "value" else sort)
    rule_filters = {name: given[name] for name in given if name in options_of(RuleFilter)}
    by_value = sort == "value"
    wants_rules = bool(rules or rule_filters or (sort and not by_value))
    if by_value and wants_rules:
        raise InputError("--sort value orders itemsets, so it cannot go with rules")
    if not query.has_threshold:
        top = top or DEFAULT_LIMIT
    destination = Destination(output, format, files)
    with explain_compiling():
        # Imported here, so that --help and bad usage answer at once.
        from fim_core.io.catalog import read_catalog
        from fim_core.query import batch
        from fim_core.query.best_rules import best_rules
        from fim_core.query.slicer import Slicer
        from fim_service.cli.results import MineOutput

        started = time.monotonic()
        options = {"report": note, **(reading.given() if reading else {})}
        products = catalog and read_catalog(
            catalog, name_column=options.get("name_column"), report=note
        )
        source = batch.open_source(
            files, query, by_value, parse_size(memory, "memory"), products, options
        )
        with terminal_progress() as progress:

            def find(top_sets: int | None, max_size: int | None) -> Itemsets:
                # A single item gives no rule, so it must not take a place among the top sets.
                needs_pairs = wants_rules and top_sets and max_size != 1
                return batch.mine(
                    source,
                    query.min_support,
                    min_count=query.min_count,
                    top=top_sets,
                    algorithm=algorithm,
                    min_size=max(query.min_size, 2) if needs_pairs else query.min_size,
                    max_size=max_size,
                    kind=query.kind,
                    threads=threads,
                    memory=memory,
                    seed=seed,
                    dask=dask,
                    progress=progress,
                    sort="value" if by_value else "count",
                )

            best = None
            if wants_rules:
                slicer = Slicer(
                    level=query.level, across=query.across, catalog=read_catalog(products)
                )
                best = best_rules(find, query, top, memory, slicer)
            found = find(top, query.max_size) if best is None else best.details["itemsets"]
            assert found.report is not None
            _explain(found.report, time.monotonic() - started)
        if best is not None:
            for item in best.details["absent"]:
                note(f"None of the sets holds {item!r}: it is too rare, or no item's code or name.")
            if best.reason:
                note(f"{best.reason[0].upper()}{best.reason[1:]}.")
        result = MineOutput(found, found.report, best, top, rule_filters)
        destination.write(result.pieces(destination.format))
    if destination.path is not None:
        note(f"Wrote {destination.path}: {result.summary()}")
    elif destination.format != "table":
        note(result.summary())


def _explain(report: MiningReport, seconds: float) -> None:
    passes = report.passes
    noun = "pass" if len(passes) == 1 else "passes"
    note(f"{report.algorithm}: {len(passes)} {noun}, {seconds:,.2f} s")
    if report.algorithm != "eclat":
        for number, step in enumerate(passes, start=1):
            tally = f"{step.candidates:,} candidates, {step.frequent:,} frequent"
            note(f"  pass {number}, {step.purpose}: {tally}")
    for line in report.notes:
        note(line)
