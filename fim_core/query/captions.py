"""The sentences above and below a result's table, from its JSON document."""

from fim_core.itemsets.display import Row
from fim_core.parsing.units import some

_METHODS = {
    "customers": "These are bought by the same customers.",
    "baskets": "These are bought with the same things: a weaker sign than customers would give.",
}
_WITHOUT = {
    "customers": "No customers are known, so every basket counts as a different customer's.",
    "prices": "No prices are known, so an offer looks like any other change.",
}


def heading_of(document: Row) -> list[str]:
    """Say which baskets the rows are about."""
    if base := document.get("base"):
        name = "all others" if base["others"] else " and ".join(base["where"]) or "all segments"
        return [_describe(document["slice"], "slice"), _describe(base, f"base ({name})")]
    if summary := document.get("slice"):
        return [_describe(summary, "slice")]
    if not (window := document.get("window")):
        return []
    counted = f"{window['baskets']:,} baskets counted (weight {window['weight']:,.1f})"
    if document.get("source") == "recount":
        return [f"{counted}; recounted exactly"]
    return [f"{counted}; {window['tracked']:,} sets of up to {window['max_size']} items"]


def notes_of(document: Row, rows: int, if_empty: str) -> list[str]:
    """Say what the rows leave out, or why there are none."""
    notes, reason = [], document.get("reason")
    if not rows:
        notes.append(f"{if_empty}: {reason or 'none passes the filters'}")
    elif document.get("more"):
        notes.append(f"Showing {rows:,}; there may be more.")
    elif rows < document.get("total", 0):
        notes.append(f"Showing {rows:,} of {document['total']:,}.")
    if rows and reason:
        notes.append(f"{reason[0].upper()}{reason[1:]}.")
    if rows and (unknown := document.get("unknown")):
        notes.append(f"No basket has {', '.join(map(repr, unknown))}.")
    if rows and (method := document.get("method")):
        notes.append(_METHODS[method])
    elif rows:
        notes += [_WITHOUT[what] for what in document.get("lacks", ())]
    if uncertain := document.get("uncertain"):
        notes.append(f"{some(uncertain, 'row')} may pass or fail, since counts have bounds.")
    if left_out := document.get("slice", {}).get("items_left_out"):
        notes.append(f"Left out {some(left_out, 'item')} that the catalogue does not place.")
    if document.get("window", {}).get("catching_up"):
        notes.append("The service is still catching up.")
    return notes


def _describe(summary: Row, name: str) -> str:
    text = f"{some(summary['baskets'], 'basket')} in the {name}"
    for end in ("from", "to"):
        if summary[end]:
            text += f" {end} {summary[end]}"
    if summary["weight"] != summary["baskets"]:
        text += f" (weight {summary['weight']:,.1f})"
    return text
