"""Finding a table's columns by their names, whatever their letter case and punctuation."""

import re
from collections.abc import Sequence

from fim_core.errors import InputError

_NAMES_SHOWN = 8


def plain(name: str) -> str:
    """Return a column's name without its letter case and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def renamed(text: str, names: list[str]) -> tuple[str, str]:
    """Read COLUMN or NAME=COLUMN, and return the name, if any, and the column."""
    name, _, column = ("", "", text) if text in names else text.rpartition("=")
    return name.strip(), column_of(column, names)


def given_or(option: str | None, names: list[str], detected: list[str]) -> list[str]:
    if option is None:
        return detected
    return [] if option == "none" and option not in names else [column_of(option, names)]


def column_of(given: object, names: list[str]) -> str:
    """Return the column that the user means, whatever its letter case."""
    if (name := str(given)) in names:
        return name
    if len(alike := [each for each in names if plain(each) == plain(name)]) == 1:
        return alike[0]
    raise InputError(f"the table has no column {name!r}, only {listed(names)}", choices=names)


def only(found: list[str], role: str, names: list[str]) -> str:
    if len(set(found)) == 1:
        return found[0]
    hints = {
        "item": ". If each column is an item, with numbers in its cells, pass `pivot=True`; for "
        "items such as Sex=F, `attribute_column=` for each column and `item_column='none'`",
        "basket": ", once for each if it takes several",
    }
    raise InputError(
        f"cannot tell which column of a table is the {role}, among {listed(found or names)}: "
        f"name it with `{role}_column=`" + ("" if found else hints[role]),
        choices=found or names,
    )


def named(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def listed(names: Sequence[str], between: str = ", ") -> str:
    more = ", …" if len(names) > _NAMES_SHOWN else ""
    return between.join(map(repr, names[:_NAMES_SHOWN])) + more or "no columns"
