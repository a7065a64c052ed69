"""Publishes numbered baskets, and keeps the ledger of what became of each."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import confluent_kafka
import httpx

from tests.brokers import PARTITIONS
from tests.chaos.rig import TOPIC
from tests.servers import PATIENCE_SECONDS
from tests.service.talk import NDJSON

# A basket's number travels as its time, which no part of the service uses to drop repeats.
FIRST_TIME_MS = 1_700_000_000_000
WITH_IDS, WITHOUT_IDS = "POST with ids", "POST without ids"
_PAUSE_SECONDS = 0.15


@dataclass
class Sent:
    number: int
    lane: str
    """A partition, or a way to POST."""
    items: list[str]
    is_acknowledged: bool = False
    is_refused: bool = False
    """The service said that it took nothing."""
    may_be_lost: bool = False
    """It was posted to a Redis that then lost its data."""

    def message(self):
        named = {"id": f"o-{self.number}"} if self.lane == WITH_IDS else {}
        return json.dumps({"time": FIRST_TIME_MS + self.number, "items": self.items} | named)


class Publisher:
    def __init__(self, rig, seed):
        self.ledger = {}
        self.acknowledged_posts = 0
        self.topic_turn = threading.Lock()
        """Held while records are under way: a retry of ours would repeat them in the topic."""
        self._rig = rig
        self._seed = seed
        self._numbers = itertools.count()
        self._target = rig.workers[0]
        self._stopping = threading.Event()

    def __enter__(self):
        lanes = [self._post_with_ids, self._post_without_ids]
        lanes += [self._produce] if self._rig.broker else []
        self._threads = ThreadPoolExecutor(len(lanes))
        self._lanes = [
            self._threads.submit(lane, random.Random(f"{self._seed}{lane.__name__}"))
            for lane in lanes
        ]
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._threads.shutdown()
        for lane in self._lanes:
            lane.result()

    def new(self, lane, count):
        batch = []
        for number in itertools.islice(self._numbers, count):
            chance = random.Random(f"{self._seed} {number}")
            items = sorted(chance.sample("abcdefghijkl", chance.randint(1, 4)))
            self.ledger[number] = sent = Sent(number, lane, items)
            batch.append(sent)
        return batch

    def post(self, batch, worker=None):
        """Sends `batch` once, and returns whether it was acknowledged."""
        worker = worker or self._target
        body = "\n".join(sent.message() for sent in batch)
        try:
            code = worker.http.post(
                "/v1/baskets", content=body, headers=NDJSON, timeout=3
            ).status_code
        except httpx.TransportError:
            code = None
        assert code in (None, 200, 409, 429, 503), f"{worker.name} answered a POST with {code}"
        for sent in batch:
            sent.is_acknowledged |= code == 200
            sent.is_refused = code in (409, 429) and sent.lane == WITHOUT_IDS
        if code == 200:
            self.acknowledged_posts += 1
        elif len(self._rig.workers) > 1:
            self._target = self._rig.other(worker)
        return code == 200

    def _post_without_ids(self, chance):
        while not self._stopping.wait(_PAUSE_SECONDS):
            self.post(self.new(WITHOUT_IDS, chance.randint(1, 12)))

    def _post_with_ids(self, chance):
        """Sends each batch until it is acknowledged, and now and then an old one again."""
        done, batch = [], None
        while not self._stopping.wait(_PAUSE_SECONDS):
            if batch is None and done and chance.random() < 0.3:
                batch = chance.choice(done[-chance.choice([3, 30, len(done)]) :])
            batch = batch or self.new(WITH_IDS, chance.randint(1, 12))
            if self.post(batch):
                done.append(batch)
                batch = None

    def _produce(self, chance):
        options = {"max.in.flight": 1, "reconnect.backoff.max.ms": 200, "log_level": 0}
        producer = confluent_kafka.Producer(
            {"bootstrap.servers": self._rig.broker.address} | options
        )
        while not self._stopping.wait(2 * _PAUSE_SECONDS):
            partition = chance.randrange(PARTITIONS)
            with self.topic_turn:
                for sent in self.new(f"partition {partition}", chance.randint(1, 20)):

                    def note(error, _, sent=sent):
                        sent.is_acknowledged = error is None

                    producer.produce(TOPIC, sent.message(), partition=partition, on_delivery=note)
                assert not producer.flush(PATIENCE_SECONDS), "the broker took no records"
