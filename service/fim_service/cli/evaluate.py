"""`fim evaluate`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from fim_core.errors import InputError
from fim_core.parsing.options import options_of
from fim_core.parsing.units import parse_share, some
from fim_core.query.filters import Slice
from fim_core.recommend.options import CartOptions
from fim_service.cli.flags import adding, flags_of
from fim_service.cli.output import explain_compiling, note
from fim_service.cli.reading import SliceReadingFlags

_KINDS = {
    "all": "All carts",
    "one_item": "Carts of one item",
    "beyond_best_sellers": "Beyond the 20 best sellers",
}
_RIVALS = {
    "distinctive": "The default order",
    "likely": "--sort likely --fill",
    "best_sellers": "Best sellers",
    "distinctive_with_customer": "The default, with --customer",
    "likely_with_customer": "Likely, with --customer",
    "own_purchases": "The customer's own purchases",
}


@adding(*flags_of(options_of(Slice).values()))
def evaluate(
    *files: str,
    holdout: str = "5%",
    carts: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1_000_000))] = 3000,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 10,
    min_count: float = 3,
    min_lift: float = 1,
    decay: float | None = None,
    half_life: str | None = None,
    catalog: Path | None = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    format: Literal["table", "json"] = "table",
    reading: SliceReadingFlags = None,
    **slicing: Any,
) -> None:
    """Measure the recommendations on your own latest orders, with customers and without.

    It learns from the earlier orders. From each later one it hides an item, takes 1, 2, 3, 5 or 10
    of the others as a cart, and looks for the hidden item among the suggestions.

    Parameters
    ----------
    files
        Files of any shape, or folders of them; - is standard input.
    holdout
        The share of the orders to test on, such as 0.1 or 10%.
    carts
        How many carts to make of them.
    limit
        How many suggestions a cart gets.
    min_count
        As in `fim recommend`.
    min_lift
        As in `fim recommend`.
    decay
        Each basket fades the earlier ones by this share: 0.0001 as in the service, or 0 for none.
    half_life
        Or a basket's weight halves in this time, such as 30d.
    catalog
        A table of items and their levels, which stand in for new items.
    seed
        Fixes the carts.
    format
        A table to read, or JSON.
    """
    if not files:
        raise InputError("name a file of orders, or - for standard input")
    share = float(parse_share(holdout, "holdout"))
    options = CartOptions(limit=limit, min_count=min_count, min_lift=min_lift)
    with explain_compiling():
        from fim_core.query.files import open_dataset, open_slice
        from fim_core.query.recommender_index import build_recommender
        from fim_core.recommend import evaluation
        from fim_core.window.settings import DECAY

        opening = {"catalog": catalog, **(reading.given() if reading else {})}
        dataset, wanted = open_slice(files, Slice(**slicing), (), note, **opening)
        source = dataset.slice(wanted, "customers")
        if why := source.why_empty:
            raise InputError(why)
        split = evaluation.hold_out(source.whole(), share, carts, seed)
        decay = DECAY if decay is None and half_life is None else decay
        if wanted.level and wanted.across:
            raise InputError("evaluate with `level=` or with `across=`, not both")
        products = None if wanted.level else dataset.catalog
        earlier = open_dataset(split.earlier, decay=decay, half_life=half_life, catalog=products)
        recommender = build_recommender(earlier, Slice(across=wanted.across)).recommender
        result = evaluation.evaluate(split, recommender, options)
    print(json.dumps(result) if format == "json" else "\n".join(_lines(result)))


def _lines(result: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"Learnt from {some(result['learnt_from'], 'order')} of {some(result['products'], 'item')}"
        f"; hid an item of {some(result['held_out'], 'later order')}."
    )
    for kind, title in _KINDS.items():
        if not (carts := result["scores"]["likely"][kind]["carts"]):
            yield f"\n{title}: none"
            continue
        yield f"\n{f'{title} ({carts:,})':38}Hit rate  Reciprocal rank  Answered  Coverage"
        for rival, scores in result["scores"].items():
            name, rates = _RIVALS[rival], scores[kind]
            yield (
                f"  {name:36}{rates['hit_rate']:8.1%}{rates['reciprocal_rank']:17.3f}"
                f"{rates['answered']:10.1%}{rates['coverage'] or 0:10.1%}"
            )
    yield f"\nHit rate: the hidden item was among {some(result['limit'], 'suggestion')}."
    yield "Reciprocal rank: the mean of 1 over its place, or 0 for a miss."
    yield "Answered: the carts that got any suggestion. Coverage: the items ever suggested."
