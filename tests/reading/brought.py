"""Made-up rows in the shapes that people bring, and following a message's advice on them."""

import re
import shlex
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
_SWITCHES = "basket-per-line|row-numbers|fill-down|pivot|keep-returns|separate-files|skip-bad-rows"
_OPTION = rf"--(?:{_SWITCHES})|--[a-z-]+ (?:'[^']*'|[\w#-]+)"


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
    for option in re.findall(_OPTION, found[1]):
        name, *value = shlex.split(option)
        name = name[2:].replace("-", "_")
        if name in ("basket_column", "attribute_column", "ignore"):
            options[name] = [*options.get(name, ()), *value]
        else:
            options[name] = True if not value else int(*value) if name == "skip_lines" else value[0]
    return read_baskets(source, **options)
