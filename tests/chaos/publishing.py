"""Publishes numbered baskets, and keeps the ledger of what became of each."""

import itertools
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import httpx

from tests.brokers import PARTITIONS
from tests.chaos.ledger import (
    OLDER,
    POSTED_EXPORTS,
    POSTED_LINES,
    TOPIC_EXPORTS,
    TOPIC_LINES,
    WITH_IDS,
    WITHOUT_IDS,
    Sent,
)
from tests.chaos.rig import GAP_SECONDS, TOPIC
from tests.servers import PATIENCE_SECONDS
from tests.service.talk import NDJSON

_PAUSE_SECONDS = 0.15


class Publisher:
    def __init__(self, rig, seed):
        self.ledger = {}
        self.acknowledged_posts = self.records = 0
        self.topic_turn = threading.Lock()
        """Held while records are under way: a retry of ours would repeat them in the topic."""
        self._rig = rig
        self._seed = seed
        self._numbers = itertools.count()
        self._older = itertools.count(OLDER)
        self._target = rig.workers[0]
        self._stopping = threading.Event()

    def __enter__(self):
        lanes = [self._post_with_ids, self._post_without_ids, self._post_exports]
        lanes += [self._produce] if self._rig.broker else []
        lanes += [self._post_lines] if self._rig.groups_lines else []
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

    def new(self, lane, count, is_older=False):
        batch = []
        for number in itertools.islice(self._older if is_older else self._numbers, count):
            chance = random.Random(f"{self._seed} {number}")
            items = sorted(chance.sample("abcdefghijkl", chance.randint(1, 4)))
            self.ledger[number] = sent = Sent(number, lane, items)
            batch.append(sent)
        return batch

    def post(self, batch, worker=None):
        """Sends `batch` once, and returns whether it was acknowledged."""
        code = self._send_all(batch, [it.message(self._rig.groups_lines) for it in batch], worker)
        for sent in batch:
            sent.is_acknowledged |= code == 200
            sent.is_refused = code in (409, 429) and sent.lane == WITHOUT_IDS
        return code == 200

    def _send_all(self, batch, messages, worker=None):
        before = [sent.last_sent_at for sent in batch]
        for sent in batch:
            sent.last_sent_at = math.inf
        code, _ = self._send(messages, worker)
        for sent, earlier in zip(batch, before, strict=True):
            if code or not sent.id:
                sent.last_sent_at = max(earlier, time.time())
        return code

    def _exports(self, lane, chance):
        """Yields each export's orders and messages. Now and then one corrects, or is older."""
        done = []
        for number in itertools.count():
            kind, batch = chance.random(), []
            if done and kind < 0.3:
                batch = chance.choice(done[-chance.choice([3, len(done)]) :])
                for sent in batch if kind < 0.04 else ():
                    sent.version += chance.random() < 0.5
                    sent.versions.add(sent.version)
            done.append(new := self.new(lane, chance.randint(1, 8), is_older=kind > 0.98))
            batch = sorted(batch + new, key=lambda sent: sent.number)
            yield batch, [sent.exported(f"{lane} {number}", at) for at, sent in enumerate(batch)]

    def _post_exports(self, chance):
        for batch, messages in self._exports(POSTED_EXPORTS, chance):
            code = None
            while code != 200:
                if self._stopping.wait(3 * _PAUSE_SECONDS):
                    return
                if (code := self._send_all(batch, messages)) is None:
                    for sent in batch:
                        sent.unanswered.add(sent.version)
            for sent in batch:
                sent.is_acknowledged, sent.versions = True, {sent.version, *sent.unanswered}

    def _produce_export(self, producer, batch, messages):
        errors = []
        for sent, message in zip(batch, messages, strict=True):
            sent.last_sent_at = math.inf  # The service may read it at any time, and again.
            producer.produce(
                TOPIC, message, partition=0, on_delivery=lambda it, _: errors.append(it)
            )
            self.records += 1
        assert not producer.flush(PATIENCE_SECONDS), "the broker took no records"
        assert not any(errors), errors
        for sent in batch:
            sent.is_acknowledged, sent.versions = True, {sent.version}

    def _send(self, messages, worker=None):
        """Returns the status and the answer, or None for both."""
        worker, body = worker or self._target, "\n".join(messages)
        try:
            response = worker.http.post("/v1/baskets", content=body, headers=NDJSON, timeout=3)
            code, answer = response.status_code, response.json()
        except httpx.TransportError:
            code = answer = None
        assert code in (None, 200, 409, 429, 503), f"{worker.name} answered a POST with {code}"
        if code == 200:
            self.acknowledged_posts += 1
        elif len(self._rig.workers) > 1:
            self._target = self._rig.other(worker)
        return code, answer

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

    def _post_lines(self, chance):
        """Sends an order a line at a time, each until it is acknowledged."""
        for sent in iter(lambda: self.new(POSTED_LINES, 1)[0], None):
            for item in sent.items:
                code = None
                while code != 200:
                    if self._stopping.wait(chance.random() * _PAUSE_SECONDS):
                        return
                    code, answer = self._send([sent.line(item)])
                if answer["accepted"]:
                    sent.in_time.add(item)
            sent.is_acknowledged = True

    def _produce(self, chance):
        options = {"max.in.flight": 1, "reconnect.backoff.max.ms": 200, "log_level": 0}
        producer = confluent_kafka.Producer(
            {"bootstrap.servers": self._rig.broker.address} | options
        )
        begun, exports = [], self._exports(TOPIC_EXPORTS, chance)
        while not self._stopping.wait(2 * _PAUSE_SECONDS):
            partition = chance.randrange(PARTITIONS)
            with self.topic_turn:
                for sent in self.new(f"partition {partition}", chance.randint(1, 20)):

                    def note(error, _, sent=sent):
                        sent.is_acknowledged = error is None

                    message = sent.message(self._rig.groups_lines)
                    producer.produce(TOPIC, message, partition=partition, on_delivery=note)
                    self.records += 1
                assert not producer.flush(PATIENCE_SECONDS), "the broker took no records"
                if chance.random() < 0.5:
                    self._produce_export(producer, *next(exports))
                if self._rig.groups_lines:
                    begun += [(sent, list(sent.items), None) for sent in self.new(TOPIC_LINES, 2)]
                    begun = self._produce_lines(producer, begun, chance)

    def _produce_lines(self, producer, begun, chance):
        """Sends each order's next line. With it come its unsent items, and when the last left."""
        errors, now = [], time.monotonic()
        for sent, items, _ in begun:
            partition = chance.randrange(PARTITIONS)
            producer.produce(
                TOPIC,
                sent.line(items[0]),
                partition=partition,
                on_delivery=lambda error, _: errors.append(error),
            )
            self.records += 1
        assert not producer.flush(PATIENCE_SECONDS), "the broker took no records"
        assert not any(errors), errors
        going_on = []
        for sent, (item, *rest), before in begun:
            sent.is_acknowledged = True
            # After a longer wait the line may be late, and so may all that follow it.
            is_prompt = before is None or time.monotonic() - before < GAP_SECONDS / 2
            if is_prompt and len(sent.in_time) == sent.items.index(item):
                sent.in_time.add(item)
            going_on += [(sent, rest, now)] if rest else []
        return going_on
