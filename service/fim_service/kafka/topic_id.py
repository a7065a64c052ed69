"""A topic's id, which tells it from an earlier topic of the same name. aiokafka never asks."""

from base64 import urlsafe_b64encode
from io import BytesIO

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.client import ConnectionGroup
from aiokafka.errors import KafkaConnectionError, for_code
from aiokafka.protocol import types
from aiokafka.protocol.api import Request, RequestStruct, Response

_METADATA = 3
_FIRST_VERSION_WITH_IDS = 10
_NO_ID = bytes(16)
_TEXT = types.CompactString("utf-8")
_TAGS = ("tags", types.TaggedFields)


class _Id:
    encode = bytes

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(len(_NO_ID))


class _Answer(Response):  # type: ignore[misc]
    """The response as far as its one topic's id."""

    API_KEY, API_VERSION = _METADATA, _FIRST_VERSION_WITH_IDS
    SCHEMA = types.Schema(
        ("throttle_time_ms", types.Int32),
        (
            "brokers",
            types.CompactArray(
                ("id", types.Int32), ("host", _TEXT), ("port", types.Int32), ("rack", _TEXT), _TAGS
            ),
        ),
        ("cluster_id", _TEXT),
        ("controller_id", types.Int32),
        ("topics", types.UnsignedVarInt32),
        ("error_code", types.Int16),
        ("name", _TEXT),
        ("topic_id", _Id),
    )


class _Fields(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA, _FIRST_VERSION_WITH_IDS
    FLEXIBLE_VERSION, RESPONSE_TYPE = True, _Answer
    SCHEMA = types.Schema(
        ("topics", types.CompactArray(("topic_id", _Id), ("name", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", types.Boolean),
        ("include_cluster_authorized_operations", types.Boolean),
        ("include_topic_authorized_operations", types.Boolean),
        _TAGS,
    )


class _Question(Request[_Fields]):  # type: ignore[misc]
    API_KEY = _METADATA

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, fields: type[_Fields]) -> _Fields:
        return fields([(_NO_ID, self._topic, {})], False, False, False, {})


async def topic_ids(consumer: AIOKafkaConsumer, *partitions: TopicPartition) -> set[str]:
    """Return the ids that these partitions' leaders have for the topic, as Kafka's tools show them.

    Other brokers may not know of a new topic yet. Before Kafka 2.8, topics have no id.
    """
    client, found = consumer._client, set()
    for leader in {client.cluster.leader_for_partition(each) for each in partitions}:
        broker = client.get_random_node() if leader in (None, -1) else leader
        # On the connection that fetches, the answer would wait behind a fetch.
        asking = broker, _Question(partitions[0].topic)
        try:
            try:
                answer = await client.send(*asking, group=ConnectionGroup.COORDINATION)
            except KafkaConnectionError:  # A broker hangs up on a token that has expired.
                answer = await client.send(*asking, group=ConnectionGroup.COORDINATION)
        except NotImplementedError:
            continue
        if answer.error_code:
            raise for_code(answer.error_code)(partitions[0].topic)
        if answer.topic_id != _NO_ID:
            found.add(urlsafe_b64encode(answer.topic_id).decode().rstrip("="))
    return found
