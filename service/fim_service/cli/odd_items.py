"""What `fim preview` points out among the items: fees, and one code in two spellings."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from typing import TYPE_CHECKING

from fim_core.parsing.units import some

if TYPE_CHECKING:
    from fim_core.baskets.baskets import Baskets

# The last word says what a thing is: a carriage clock is no fee, and next day carriage is.
_FEE = re.compile(
    r"(?:.* )?(?:postage|shipping|delivery|carriage|freight|handling|discount|coupon|fee|charge"
    r"|surcharge|gratuity|tax|vat|commission|adjustment|bad debt|custom amount)s?"
    r"|(?:shipping|delivery|postage|discount) (?:cost|costs|code|protection|insurance|and packing)"
    r"|tips?|manual|rounding|deposit"
)
_FEES_SHOWN, _SPELLINGS_SHOWN = 12, 3


def about_fees(baskets: Baskets) -> list[str]:
    counts = _counts(baskets)
    fees = [item for item in counts if _is_fee(baskets.labels.get(item, item))][:_FEES_SHOWN]
    if not fees:
        return []
    described, flags = [], []
    for fee in fees:
        label = f" ({baskets.labels[fee]})" if fee in baskets.labels else ""
        described.append(f"{fee}{label} {counts[fee] / len(baskets):.1%}")
        separator = "=" if fee.startswith("-") else " "
        flags.append(f"--ignore{separator}{shlex.quote(fee)}")
    return [
        f"These look like fees rather than products: {', '.join(described)}",
        f"To leave them out: {' '.join(flags)}",
    ]


def about_letter_case(baskets: Baskets, is_of_files: bool) -> list[str]:
    spellings = defaultdict(list)
    for item in _counts(baskets):
        spellings[item.upper()].append(item)
    alike = [" and ".join(each) for each in spellings.values() if len(each) > 1]
    if not alike:
        return []
    shown = ", ".join(alike[:_SPELLINGS_SHOWN])
    if len(alike) > _SPELLINGS_SHOWN:
        shown += ", …"
    lines = [f"Letter case alone splits {some(len(alike), 'item')}: {shown}"]
    if is_of_files:
        lines.append("To count each as one: --upper-case")
    return lines


def _counts(baskets: Baskets) -> dict[str, int]:
    """Return the items that occur, the commonest first."""
    import numpy as np

    counts, names = np.bincount(baskets.codes), baskets.names.to_pylist()
    order = np.argsort(-counts, kind="stable").tolist()
    return {names[code]: int(counts[code]) for code in order if counts[code]}


def _is_fee(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", re.sub(r"\(.*?\)", "", name.lower()))
    return "=" not in name and bool(_FEE.fullmatch(" ".join(words)))
