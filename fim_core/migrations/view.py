"""Views that 0.1.0 stored: format version 1, and items under several spellings."""

from typing import Any

from fim_core.migrations.itemsets import SetFields, merge_spellings
from fim_core.parsing.spelling import normal, normal_keys


def bounds_from_version_1(
    untracked_max: list[float], threshold: float, weight: float
) -> tuple[list[float], list[float]]:
    """Return `unlisted_max` and the threshold for each size.

    Version 1 has one threshold for all sizes from 2, and bounds only the untracked sets.
    """
    thresholds = [0.0] + [threshold] * (len(untracked_max) - 1)
    pairs = zip(untracked_max, thresholds, strict=True)
    return [min(sum(pair), weight) for pair in pairs], thresholds


def migrate_view(table: SetFields, unlisted_max: list[float]) -> tuple[SetFields, list[float]]:
    """Return the merged table, and the bound for each size on the sets that it lacks."""
    largest = table.count_max[table.sizes == len(unlisted_max)]
    oversized_max = float(largest.max(initial=unlisted_max[-1]))
    merged = merge_spellings(table, [*unlisted_max, oversized_max])
    return merged.table, [
        min(bound * merged.most_spellings(size), table.weight)
        for size, bound in enumerate(unlisted_max, 1)
    ]


def migrate_trends(trends: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `Trends` with names in NFC, and each set only once."""
    lists = {direction: _merge_trends(trends[direction]) for direction in ("up", "down")}
    return trends | lists | {"labels": normal_keys(trends["labels"])}


def _merge_trends(trends: list[dict[str, Any]]) -> list[dict[str, Any]]:
    merged: dict[tuple[str, ...], dict[str, Any]] = {}
    for trend in trends:
        items = tuple(sorted(set(map(normal, trend["items"]))))
        related = [it for it in dict.fromkeys(map(normal, trend["related"])) if it not in items]
        merged.setdefault(items, trend | {"items": items, "related": related})
    return list(merged.values())
