"""One spelling for each name: Unicode's NFC, where é is one character, not e and an accent."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import TypeAlias

from fim_core.errors import InputError
from fim_core.limits import MAX_ITEM_BYTES

Item: TypeAlias = str | int


def normal(name: str) -> str:
    """Return the name in NFC. A few characters grow in it, but no name may grow past the limit.

    >>> normal("cafe\\u0301") == "caf\\u00e9"
    True
    """
    if name.isascii() or (composed := unicodedata.normalize("NFC", name)) is name:
        return name
    return composed if len(composed.encode(errors="replace")) <= MAX_ITEM_BYTES else name


def caseless(text: str) -> str:
    """Return text as `where` compares it."""
    return normal(text.strip()).casefold()


def normal_keys(labels: Mapping[str, str]) -> Mapping[str, str]:
    """Return labels by their items' normal names. Of two, that of the normal spelling wins."""
    if unicodedata.is_normalized("NFC", "\n".join(map(str, labels))):
        return labels
    respelled = {normal(str(item)): label for item, label in labels.items()}
    return respelled | {item: label for item, label in labels.items() if item in respelled}


def item_name(item: object) -> str:
    """Return the name of the item: trimmed text in NFC, which is empty for a missing value."""
    if isinstance(item, str):
        return normal(item.strip())
    if item is None:
        return ""
    if isinstance(item, bool) or not isinstance(item, Real):
        raise InputError(f"an item must be text or a number, not {type(item).__name__}")
    if isinstance(item, Integral) or float(item).is_integer():
        return str(int(item))  # type: ignore[call-overload]
    return "" if math.isnan(float(item)) else str(item)


def item_names(items: Iterable[Item] | Item) -> tuple[str, ...]:
    """Return the distinct names, sorted."""
    return tuple(sorted(set(map(item_name, [items] if isinstance(items, str | int) else items))))
