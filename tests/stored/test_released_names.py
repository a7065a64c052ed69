"""The Python names that the docs of release 0.1.0 show are still where they were."""

from pkgutil import resolve_name

import pytest

from fim_core import Baskets, DecayingCounter, mine

NAMES = """
    fim_core:Baskets fim_core:DecayingCounter fim_core:InputError fim_core:Itemsets fim_core:Rules
    fim_core:count_itemsets fim_core:mine fim_core:read_baskets
    fim_core.errors:TooLargeError fim_core.window:warm_up fim_core.window.view:View
"""
EXPORTS = "to_rows to_arrow to_polars to_pandas batches"
ATTRIBUTES = {
    "baskets": "from_lists",
    "counter": "update itemsets bounds trending baskets window view "
    "to_bytes from_bytes chunks from_chunks",
    "view": "itemsets trends window bounds unlisted_max to_bytes from_bytes",
    "itemsets": f"filter closed maximal top page rules recommend report to_dict {EXPORTS}",
    "rules": f"filter top take sorted_by {EXPORTS}",
}


@pytest.mark.parametrize("name", NAMES.split())
def test_a_name_imports_from_where_it_was(name):
    assert callable(resolve_name(name))


def test_each_object_has_the_attributes_that_it_had():
    baskets, counter = Baskets.from_lists([["tea", "jam"]]), DecayingCounter()
    itemsets = mine(baskets, min_count=1)
    objects = [baskets, counter, counter.view(), itemsets, itemsets.rules()]
    for each, names in zip(objects, ATTRIBUTES.values(), strict=True):
        assert [name for name in names.split() if not hasattr(each, name)] == []
