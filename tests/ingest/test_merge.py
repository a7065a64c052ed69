from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from fim_service.kafka.fetched import PartitionMerge, Records


class Record(NamedTuple):
    timestamp: int
    partition: int
    offset: int


def fetch_in_any_order(partitions, data):
    merge, released = PartitionMerge("t", range(len(partitions))), []
    unread = {
        number: [Record(time, number, offset) for offset, time in enumerate(times)]
        for number, times in enumerate(partitions)
        if times
    }
    while unread:
        number = data.draw(st.sampled_from(sorted(unread)))
        size = data.draw(st.integers(1, 4))
        merge.add(number, Records.of("t", number, unread[number][:size]))
        del unread[number][:size]
        if not unread[number]:
            del unread[number]
        released += merge.release(unread).parsed.tolist()
    return released


TIMES = st.lists(st.integers(0, 30), max_size=12)


@given(st.lists(TIMES.map(sorted), max_size=4), st.data())
def test_a_backlog_comes_out_in_time_order_however_it_is_fetched(partitions, data):
    released = fetch_in_any_order(partitions, data)
    assert [record.timestamp for record in released] == sorted(t for ts in partitions for t in ts)


@given(st.lists(TIMES, max_size=4), st.data())
def test_each_partition_keeps_its_order_whatever_its_timestamps(partitions, data):
    released = fetch_in_any_order(partitions, data)
    for number, times in enumerate(partitions):
        assert [r.offset for r in released if r.partition == number] == list(range(len(times)))


def test_a_partition_that_is_caught_up_holds_nothing_back():
    merge = PartitionMerge("t", [0, 1])
    merge.add(0, Records.of("t", 0, [Record(5, 0, 0)]))
    assert not merge.release(unread=[1])
    assert merge.release(unread=[]).parsed.tolist() == [Record(5, 0, 0)]
