"""A message for each line, beside whole baskets; and the memory of ever more open groups."""

import argparse
import json
import time
from functools import partial
from itertools import count, cycle
from statistics import median

import psutil

from benchmarks.common import print_table, read_public_baskets
from benchmarks.service import Feed, new_feed, running_service
from tests import brokers, servers
from tests.service.talk import NDJSON, status

BACKLOGS, BACKLOG_MESSAGES = 8, 30_000
OPEN_GROUPS = 100_000
_POSTED_AT_ONCE = 20_000
# A hundred orders a second of the records' time, so that 6,000 groups are open at a gap of 1m.
_ORDER_MILLISECONDS = 10

FLAT = b'{"order":"o-%d","sku":%b}', ("--items-path", "sku", "--group-by", "order")
DEBEZIUM = (
    b'{"before":null,"after":{"order_id":%d,"product_id":%b},"op":"c"}',
    ("--items-path", "after.product_id", "--group-by", "after.order_id"),
)


class LineFeed(Feed):
    def __init__(self, template, address, baskets):
        super().__init__(address, [])
        start = int(time.time() * 1000) - 86_400_000
        self._records = (
            (
                template % (order, json.dumps(item).encode()),
                order % brokers.PARTITIONS,
                start + order * _ORDER_MILLISECONDS,
            )
            for order, basket in zip(count(), cycle(baskets))
            for item in basket
        )

    def send(self, count):
        brokers.produce(self.address, self.topic, [next(self._records) for _ in range(count)])
        self.sent += count


def wait_until_read(service, messages):
    def is_read():
        now = status(service)
        return sum(now["offsets"].values()) == messages and not now["uncounted"]

    service.wait_until(is_read)


class GroupingService(servers.Service):
    def wait_for_baskets(self, count):
        wait_until_read(self, count)


def rate(baskets, shape=None):
    """Messages a second, until all are durable and queries show every basket that has closed."""
    kind, options = (
        (partial(LineFeed, shape[0]), (*shape[1], "--group-gap", "1m")) if shape else (Feed, ())
    )
    seconds = 0
    with (
        new_feed("mock", baskets, kind) as feed,
        running_service(feed, *options, kind=GroupingService) as service,
    ):
        for _ in range(BACKLOGS):
            service.pause()
            feed.send(BACKLOG_MESSAGES)
            service.resume()
            start = time.monotonic()
            wait_until_read(service, feed.sent)
            seconds += time.monotonic() - start
        assert not status(service)["late_lines"]
    return BACKLOGS * BACKLOG_MESSAGES / seconds


def rates(rounds):
    baskets = read_public_baskets("retail.dat")
    runs = [[rate(baskets, shape) for shape in (None, FLAT, DEBEZIUM)] for _ in range(rounds)]
    whole, *grouped = map(median, zip(*runs, strict=True))
    yield "Whole baskets", f"{whole:,.0f}/s", "", ""
    for name, each in zip(("A line each", "Debezium's events"), grouped, strict=True):
        yield name, f"{each:,.0f}/s", f"{each / whole:.0%}", "≥ 60%"


def resident_after(orders, options, messages_of):
    """Yields the service's MiB once each number of `orders` has been posted."""
    with servers.Service(*options, "--recent-memory", "16MiB") as service:
        for end in range(_POSTED_AT_ONCE, max(orders) + 1, _POSTED_AT_ONCE):
            body = b"\n".join(map(messages_of, range(end - _POSTED_AT_ONCE, end)))
            service.wait_until(lambda: not status(service)["uncounted"])
            service.http.post("/v1/baskets", content=body, headers=NDJSON).raise_for_status()
            if end in orders:
                yield psutil.Process(service.process.pid).memory_info().rss >> 20


def memory():
    """No gap passes, so only the limit closes groups. Their baskets take memory in any case."""

    def lines(order):
        return b"\n".join(FLAT[0] % (order, b"%d" % (order % 50 + at)) for at in range(3))

    def whole(order):
        return b'{"id":"o-%d","items":[%d,%d,%d]}' % (order, *range(order % 50, order % 50 + 3))

    orders = [times * OPEN_GROUPS for times in (1, 2, 5, 10)]
    grouped = list(resident_after(orders, (*FLAT[1], "--group-gap", "1d"), lines))
    for n, ours, plain in zip(orders, grouped, resident_after(orders, (), whole), strict=True):
        yield f"{n:,}", f"{ours} MiB", f"{plain} MiB", f"{ours - plain} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each rate is their median")
    rounds = parser.parse_args().rounds
    print_table(["Messages of retail.dat", "Rate", "Ratio", "Target"], rates(rounds))
    print_table(["Orders within one gap", "As lines", "As whole baskets", "Difference"], memory())


if __name__ == "__main__":
    main()
