"""What becomes of a rejected record: a note in the store, and a copy in the dead letter topic."""

import time
from typing import NamedTuple

from aiokafka import ConsumerRecord

from fim_service.kafka.producer import KafkaRecord
from fim_service.store.records import DeadLetter

# Any topic takes a record of this size.
_SURELY_TAKEN_BYTES = 16 << 10


class RejectedRecord(NamedTuple):
    letter: DeadLetter
    copy: KafkaRecord | None


def reject(record: ConsumerRecord, reason: str, stream: str, *, with_copy: bool) -> RejectedRecord:
    excerpt = DeadLetter.excerpt(record.value)
    letter = DeadLetter(reason, "kafka", time.time(), excerpt, record.partition, record.offset)
    return RejectedRecord(letter, _copy(record, reason, stream) if with_copy else None)


def _copy(record: ConsumerRecord, reason: str, stream: str) -> KafkaRecord:
    about = {
        "reason": reason,
        "stream": stream,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
    }
    ours = [(f"fim-{name}", str(value).encode()) for name, value in about.items()]
    # A record that was sent back from the dead letter topic still has its old reason.
    theirs = [(name, value) for name, value in record.headers if name not in dict(ours)]
    whole = KafkaRecord(record.key, record.value, theirs + ours)
    if whole.size <= _SURELY_TAKEN_BYTES:
        return whole
    truncated = ("fim-cut-from", str(len(record.value)).encode())
    return whole._replace(if_too_large=KafkaRecord(None, record.value[:1024], [*ours, truncated]))
