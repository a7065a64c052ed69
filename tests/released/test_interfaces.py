"""A release's routes, parameters, fields and flags stay as they are. Others may join them."""

import pytest

from tests.released.interfaces import as_built, as_released, flag_facts, route_facts

# The changelog has the upgrade step for each.
CHANGED = {"fim publish --timezone default UTC"}
# What was refused is now taken: a customer needs no cart.
LOOSENED = {
    "paths /v1/recommendations get parameters item required true",
    "paths /v1/recommendations get parameters item schema minItems 1.0",
}


@pytest.fixture(scope="module")
def built():
    return as_built()


@pytest.mark.parametrize("facts", [flag_facts, route_facts])
def test_all_that_0_2_0_offered_is_still_offered(built, facts):
    released = set(facts(as_released("0.2.0")))
    assert len(released) > 500
    assert sorted(released - set(facts(built)) - CHANGED - LOOSENED) == []
