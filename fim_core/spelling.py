"""One spelling for each name: Unicode's NFC, where é is one character, not e and an accent."""

import unicodedata
from collections.abc import Mapping

from fim_core.limits import MAX_ITEM_BYTES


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
