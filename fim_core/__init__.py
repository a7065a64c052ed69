"""Frequent itemsets, from a stream or from files."""

from importlib import import_module
from typing import TYPE_CHECKING

from fim_core.errors import InputError

if TYPE_CHECKING:
    from fim_core.baskets.baskets import Baskets
    from fim_core.io.api import read_baskets
    from fim_core.io.catalog import Catalog, read_catalog
    from fim_core.itemsets.itemsets import Itemsets
    from fim_core.itemsets.rules import Rules
    from fim_core.mining.recount import count_itemsets
    from fim_core.query.batch import mine
    from fim_core.query.files import open_baskets
    from fim_core.query.live import LiveWindow
    from fim_core.query.recommender import Recommender
    from fim_core.query.result import Result
    from fim_core.window.counter import DecayingCounter

__all__ = [
    "Baskets",
    "Catalog",
    "DecayingCounter",
    "InputError",
    "Itemsets",
    "LiveWindow",
    "Recommender",
    "Result",
    "Rules",
    "count_itemsets",
    "mine",
    "open_baskets",
    "read_baskets",
    "read_catalog",
]

# Imported on first use: Numba and Arrow take half a second, which `fim --help` need not pay.
_MODULES = {
    "Baskets": "fim_core.baskets.baskets",
    "Catalog": "fim_core.io.catalog",
    "DecayingCounter": "fim_core.window.counter",
    "Itemsets": "fim_core.itemsets.itemsets",
    "LiveWindow": "fim_core.query.live",
    "Recommender": "fim_core.query.recommender",
    "Result": "fim_core.query.result",
    "Rules": "fim_core.itemsets.rules",
    "count_itemsets": "fim_core.mining.recount",
    "mine": "fim_core.query.batch",
    "open_baskets": "fim_core.query.files",
    "read_baskets": "fim_core.io.api",
    "read_catalog": "fim_core.io.catalog",
}

if not TYPE_CHECKING:  # Hidden, so that type checkers still catch a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
