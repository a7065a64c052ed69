"""Made-up rows in the shapes that people bring, and following a message's advice on them."""

import re
from ast import literal_eval
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest

from fim_core import InputError, read_baskets

INPUTS = Path(__file__).with_name("inputs")
SIX = [
    ["Jam", "Oat cake", "Tea"],
    ["Jam", "Tea"],
    ["Tea"],
    ["Jam", "Oat cake"],
    ["Fig", "Jam", "Tea"],
    ["Fig", "Oat cake"],
]
_OPTION = r"`([a-z_]+)=([^`]+)`"


def by_name(baskets):
    return [sorted(baskets.labels.get(item, item) for item in its) for its in baskets.to_lists()]


def pairs(baskets):
    return Counter(pair for items in by_name(baskets) for pair in combinations(items, 2))


def stop(source, **options):
    with pytest.raises(InputError) as stopped:
        read_baskets(source, **options)
    return str(stopped.value)


def follow(source, advice, **options):
    """Reads `source`, which must stop, again with the options that stand at the gap in `advice`."""
    message = stop(source, **options)
    before, after = map(re.escape, advice.split("…"))
    found = re.search(rf"{before}((?:(?:{_OPTION}) ?)+){after}", message)
    assert found, message
    for name, value in re.findall(_OPTION, found[1]):
        if name in ("basket_column", "attribute_column", "ignore"):
            options[name] = [*options.get(name, ()), literal_eval(value)]
        else:
            options[name] = literal_eval(value)
    return read_baskets(source, **options)
