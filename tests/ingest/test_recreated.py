"""A topic that is deleted and made again, with nothing but its id to tell it by."""

import pytest
from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient

from fim_service.config.kafka_access import KafkaAccess
from fim_service.ingest.partitions import find_partitions
from fim_service.kafka.connecting import started_consumer
from fim_service.patches.aiokafka_topic_id import topic_ids
from tests import brokers
from tests.service.inside import running

pytestmark = pytest.mark.usefixtures("without_jobs")
NOON = 1_772_366_400_000


class Topic:
    def __init__(self, address, name):
        self.address, self.name = address, name
        self.settings = {"kafka": address, "topic": name, "stream": name}
        brokers.create_topic(address, name)

    def fill(self, item, count):
        # Tansu returns whole batches, so none of these spans the place where reading goes on.
        for _ in range(count // 100):
            brokers.produce(self.address, self.name, [(f'["{item}"]', 0, NOON)] * 100)

    def make_again(self, count):
        """A service that shares this thread sees nothing of it until all is done."""
        brokers.delete_topic(self.address, self.name)
        brokers.create_topic(self.address, self.name)
        self.fill("new", count)


@pytest.fixture
def orders(start_server, topic):
    made = Topic(start_server(brokers.Tansu()).address, topic)
    made.fill("old", 100)
    return made


async def has(service, baskets):
    await service.until(lambda status: status["ready"] and status["journalled"] == baskets)


async def halts(service):
    await service.until(lambda status: "its id was" in str(status["waiting_for"]))
    status = await service.get("/v1/status")
    assert (status["ready"], status["journalled"]) == (False, 100)


@pytest.mark.parametrize("count", [0, 300])
async def test_a_running_service_stops_and_can_read_all_of_the_new_topic(
    orders, tmp_path, caplog, count
):
    async with running(tmp_path, **orders.settings) as service:
        await has(service, 100)
        orders.make_again(count)
        await halts(service)
        assert "re-created" in caplog.text
        await service.http.post("/v1/resume?from=earliest")
        await has(service, 100 + count)


async def test_a_restarted_service_stops_and_can_keep_its_offsets_for_a_mirror(
    orders, start_server, tmp_path
):
    async with running(tmp_path, **orders.settings) as service:
        await has(service, 100)
    mirror = Topic(start_server(brokers.Tansu()).address, orders.name)
    mirror.fill("old", 300)
    async with running(tmp_path, wait=False, **mirror.settings) as service:
        await halts(service)
        await service.http.post("/v1/resume?from=stored")
        await has(service, 300)


async def test_the_id_is_the_one_that_another_client_reads(orders):
    admin = AdminClient({"bootstrap.servers": orders.address, "log_level": 3})
    described = admin.describe_topics(TopicCollection([orders.name]))[orders.name].result(20)
    expected = str(described.topic_id).replace("+", "-").replace("/", "_")
    async with started_consumer(orders.address, KafkaAccess()) as consumer:
        partitions = await find_partitions(consumer, orders.name)
        assert await topic_ids(consumer, *partitions) == {expected}
