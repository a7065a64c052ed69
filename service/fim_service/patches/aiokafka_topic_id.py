"""Asks for a topic's id, with aiokafka's protocol classes and a consumer's private `_client`.

The id tells a topic from an earlier one of the same name, and aiokafka never asks for it.

Fault: without it, a topic that was read to offset 100 and then made again with 300 records of the
same timestamp was read on from 100. Its first 100 records were lost with no error.
"""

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


class _MetadataResponse(Response):  # type: ignore[misc]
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


class _RequestFields(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA, _FIRST_VERSION_WITH_IDS
    FLEXIBLE_VERSION, RESPONSE_TYPE = True, _MetadataResponse
    SCHEMA = types.Schema(
        ("topics", types.CompactArray(("topic_id", _Id), ("name", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", types.Boolean),
        ("include_cluster_authorized_operations", types.Boolean),
        ("include_topic_authorized_operations", types.Boolean),
        _TAGS,
    )


class _MetadataRequest(Request[_RequestFields]):  # type: ignore[misc]
    API_KEY = _METADATA

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, fields: type[_RequestFields]) -> _RequestFields:
        return fields([(_NO_ID, self._topic, {})], False, False, False, {})


async def topic_ids(consumer: AIOKafkaConsumer, *partitions: TopicPartition) -> set[str]:
    """Return the ids that these partitions' leaders have for the topic, as Kafka's tools show them.

    Other brokers may not know of a new topic yet. Before Kafka 2.8, topics have no id.
    """
    client, found = consumer._client, set()
    for leader in {client.cluster.leader_for_partition(each) for each in partitions}:
        broker = client.get_random_node() if leader in (None, -1) else leader
        # On the connection that fetches, the answer would wait behind a fetch.
        request = broker, _MetadataRequest(partitions[0].topic)
        try:
            try:
                response = await client.send(*request, group=ConnectionGroup.COORDINATION)
            except KafkaConnectionError:  # A broker hangs up on a token that has expired.
                response = await client.send(*request, group=ConnectionGroup.COORDINATION)
        except NotImplementedError:
            continue
        if response.error_code:
            raise for_code(response.error_code)(partitions[0].topic)
        if response.topic_id != _NO_ID:
            found.add(urlsafe_b64encode(response.topic_id).decode().rstrip("="))
    return found
