"""A file that was published with a release must not count again after an upgrade."""

import json
from dataclasses import fields

import pytest

from fim_core.io.options import ReadingOptions
from tests.released.digests import CASES, HERE, digest

RELEASED = json.loads((HERE / "digests.json").read_text())
LATER = {
    "currency": "EUR",
    "currency_column": "status",
    "currency_path": "shop",
    "customer_column": "status",
    "customer_path": "shop",
    "discount_column": "none",
    "discount_path": "lines[].n",
    "discount_unit": "share",
    "join": "stores.csv",
    "merge_orders": True,
    "name_column": "name",
}


@pytest.mark.parametrize("case", sorted({*CASES, *RELEASED}))
def test_a_file_has_the_digest_that_0_2_0_gave_it(tmp_path, case):
    assert digest(tmp_path, *CASES[case]) == RELEASED[case]


def test_no_option_is_added_without_deciding_whether_it_enters_the_digest():
    pinned = {option for _, options in CASES.values() for option in options}
    assert {option.name for option in fields(ReadingOptions)} - pinned == {"labels", *LATER}


@pytest.mark.parametrize("option", LATER)
def test_a_later_option_leaves_the_digest_as_it_was(tmp_path, monkeypatch, option):
    (tmp_path / "stores.csv").write_text("store,size\nLeeds,large\nYork,small\n")
    monkeypatch.chdir(tmp_path)
    name, options = (
        ("nested.jsonl", {"items_path": "lines[].sku"}) if "path" in option else ("export.csv", {})
    )
    assert digest(tmp_path, name, options | {option: LATER[option]}) == digest(
        tmp_path, name, options
    )
