from fim_core import Baskets
from fim_service.ingest.journal import UncountedBatches

PAIR = Baskets.from_lists([["tea"], ["jam"]])


def test_a_batch_that_did_not_fit_is_never_skipped_and_room_comes_back():
    held = UncountedBatches(most_bytes=3)
    for start, nbytes in ((0, 1), (2, 5), (4, 1), (6, 1)):
        held.add(start, PAIR, nbytes)
    assert held.take(0, 8) == [PAIR]
    assert held.take(2, 8) == []
    assert held.take(6, 8) == [PAIR]  # The store gave those from 2 to 6.
    held.add(8, PAIR, 3)
    assert held.take(8, 9) == [PAIR]
