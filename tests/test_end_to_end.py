"""From a topic, through a real Redis, to HTTP."""

import json
import random
import subprocess
import sys
import time

import pytest

from fim_core import DecayingCounter
from tests.brokers import PARTITIONS, Record
from tests.public_data import public_file


def generate_baskets(count):
    generator = random.Random(1)
    items = [f"item-{rank}" for rank in range(2000)]
    weights = [1 / (rank + 1) for rank in range(len(items))]
    drawn = iter(generator.choices(items, weights, k=12 * count))
    return [[next(drawn) for _ in range(generator.randint(1, 12))] for _ in range(count)]


def test_each_basket_counts_once_when_the_worker_is_killed_mid_stream(
    start_service, broker, topic, redis_url, produce
):
    baskets = generate_baskets(40_000)
    start_ms = int(time.time() * 1000) - 60_000

    def records(start, stop, partitions=PARTITIONS, delay_ms=0):
        for number in range(start, stop):
            # Most have no id, or dropping repeated ids would hide a wrong offset.
            message = {"id": None if number % 10 else f"o-{number}", "items": baskets[number]}
            yield Record(json.dumps(message), number % partitions, start_ms + number + delay_ms)

    # Partitions merge in a fixed order only as a backlog, so the live part goes to one of them.
    produce(records(0, 10_000))
    service = start_service("--kafka", broker, "--topic", topic, "--redis", redis_url)
    assert service.wait_for_baskets(10_000) == 10_000
    produce(records(10_000, 15_000, partitions=1))
    service.wait_for_baskets(10_001)
    produce(records(15_000, 30_000, partitions=1))
    service.kill()

    sent_again = list(records(0, 10_000, delay_ms=30_000))[::10]
    produce(sorted([*sent_again, *records(30_000, 40_000)], key=lambda record: record.timestamp_ms))
    service.start()
    service.wait_for_baskets(len(baskets))

    counter = DecayingCounter()
    counter.update(baskets)
    query = {"min_count": 10, "limit": 100_000, "exact": False}
    answer = service.http.get("/v1/itemsets", params=query).json()
    assert answer["window"]["baskets"] == len(baskets)
    assert answer["window"]["tracked"] == len(counter.itemsets())
    counts = {tuple(row["items"]): row["count"] for row in answer["itemsets"]}
    assert len(counts) > 1000
    assert counts == pytest.approx(counter.itemsets(min_count=10).to_dict(), rel=1e-5)
    assert service.stop() == 0


def test_retail_published_to_a_topic_gives_the_known_itemsets(
    start_service, broker, topic, redis_url
):
    publish = ["publish", public_file("retail.dat"), "--kafka", broker, "--topic", topic]
    service = start_service("--kafka", broker, "--topic", topic, "--redis", redis_url, wait=False)
    subprocess.run([sys.executable, "-m", "fim_service", *publish], check=True, timeout=120)
    service.wait_for_baskets(88_162, timeout=service.start_timeout)

    answer = service.http.get("/v1/itemsets", params={"min_support": 0.002}).json()
    assert answer["window"]["baskets"] == 88_162
    assert answer["window"]["tracked"] == 1_076_347
    assert answer["itemsets"][0]["items"] == ["39"]
    # 3,501 sets are truly frequent: the bounds may leave some of them open, but rule none out.
    assert answer["total"] <= 3501 <= answer["total"] + answer["uncertain"]
