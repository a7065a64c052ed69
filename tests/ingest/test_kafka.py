"""Where aiokafka, or Apache Kafka, behaves unlike what the other tests meet."""

import asyncio
import struct
import subprocess
import sys
import time
from contextlib import closing

import pytest
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CorruptRecordException
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c

from fim_service.config.kafka_access import KafkaAccess
from fim_service.config.settings import Settings
from fim_service.ingest import election
from fim_service.ingest import topic as feed
from fim_service.ingest.partitions import HaltedError, Partitions, find_partitions
from fim_service.kafka.connecting import started_consumer
from fim_service.kafka.producer import KafkaRecord, producer_app, send_all, started_producer
from fim_service.patches.aiokafka_fetch import RUN_RECORDS, CommittedRuns
from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.runtime.tasks import first_of
from fim_service.store.records import Offset
from tests import brokers
from tests.chaos.proxy import Proxy
from tests.service.inside import running


async def until(predicate):
    async with asyncio.timeout(20):
        while not predicate():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def first_records(partitions):
    async with asyncio.timeout(20):
        while not (records := await partitions.poll()):
            pass
    return [record.value for record in records]


async def test_a_consumer_that_stops_while_the_broker_is_away_ends_only_itself(mock_kafka, topic):
    before = asyncio.all_tasks()
    with pytest.raises(HaltedError):  # noqa: PT012
        async with started_consumer(mock_kafka.address, KafkaAccess()) as consumer:
            await (await Partitions.open(consumer, topic, {})).poll()
            mock_kafka.down()
            await asyncio.sleep(0.25)
            raise HaltedError
    await until(lambda: asyncio.all_tasks() <= before)


@pytest.mark.usefixtures("without_jobs")
async def test_a_feed_that_a_library_breaks_off_starts_again(
    tmp_path, kafka, topic, produce, monkeypatch
):
    poll = Partitions.poll

    async def break_off(_):
        monkeypatch.setattr(Partitions, "poll", poll)
        raise asyncio.CancelledError

    monkeypatch.setattr(Partitions, "poll", break_off)
    produce(['["a"]'] * 3)
    async with running(tmp_path, wait=False, kafka=kafka, topic=topic, stream=topic) as service:
        await service.until(lambda status: status["window"]["baskets"] == 3)


async def test_a_producer_that_stops_with_records_in_hand_leaves_no_task(mock_kafka, topic):
    before = asyncio.all_tasks()
    async with started_producer(producer_app(Settings(kafka=mock_kafka.address))) as producer:
        await send_all(producer, topic, [KafkaRecord(None, b"a")])
        mock_kafka.down()
        receipt = await producer.send(topic, None, b"b", None, None, None)
        asyncio.get_running_loop().call_later(1.3, mock_kafka.up)
    assert receipt.done()
    await until(lambda: asyncio.all_tasks() <= before)


async def test_a_write_gives_the_broker_as_long_as_event_hubs_needs(mock_kafka, topic, monkeypatch):
    send, waits = AIOKafkaClient.send, []

    def send_noting(client, broker, request, **options):
        if isinstance(request, ProduceRequest):
            waits.append(request.prepare({request.API_KEY: (3, 3)}).timeout)
        return send(client, broker, request, **options)

    monkeypatch.setattr(AIOKafkaClient, "send", send_noting)
    async with started_producer(producer_app(Settings(kafka=mock_kafka.address))) as producer:
        await send_all(producer, topic, [KafkaRecord(None, b"a")])
    assert min(waits) > 20_000


def test_the_refusal_of_an_abandoned_request_is_no_fault_in_the_log():
    program = """
import asyncio, fim_service.runtime.logs
fim_service.runtime.logs.set_up_logs("json")
from aiokafka.errors import CorruptRecordException, UnknownMemberIdError
for error in (UnknownMemberIdError, CorruptRecordException, ZeroDivisionError):
    asyncio.new_event_loop().create_future().set_exception(error())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"ZeroDivisionError" in done.stderr
    assert b"CorruptRecord" in done.stderr
    assert b"UnknownMember" not in done.stderr


def batch(offset, *values, producer=7, is_marker=False, key=None):
    builder = DefaultRecordBatchBuilder(2, 0, 1, producer, 0, 0, 1 << 20)
    for number, value in enumerate(values):
        builder.append(number, 1, key, value, [])
    data = builder.build()
    struct.pack_into(">q", data, 0, offset)
    data[22] |= 0x20 * is_marker
    struct.pack_into(">I", data, 17, calc_crc32c(bytes(data[21:])))
    return bytes(data)


def runs_of(*batches, aborted=(), offset=0):
    log = MemoryRecords(b"".join(batches))
    return CommittedRuns(TopicPartition("baskets", 0), log, aborted, offset)


def test_a_marker_that_compaction_has_emptied_is_passed_over():
    [records] = runs_of(batch(0, b"a"), batch(1, is_marker=True), batch(2, b"b"))
    assert [record.value for record in records] == [b"a", b"b"]


def test_an_aborted_transaction_hides_only_its_own_records_and_the_position_passes_them():
    abort = batch(4, b"", is_marker=True, key=bytes(4))
    others = batch(3, b"other", producer=8)
    log = batch(0, b"old", b"new"), batch(2, b"aborted"), others, abort, batch(5, b"later")
    runs = runs_of(*log, batch(6, b"aborted"), aborted=[(7, 6), (7, 2)], offset=1)
    assert [[record.value for record in run] for run in runs] == [[b"new", b"other", b"later"]]
    assert runs.next_fetch_offset == 7


def test_a_damaged_batch_is_not_read_or_passed():
    runs = runs_of(batch(0, b"good"), batch(1, b"tea").replace(b"tea", b"jam"))
    with pytest.raises(CorruptRecordException):
        next(runs)
    assert runs.next_fetch_offset == 0


async def test_a_backlog_of_many_runs_comes_once_with_offsets_that_match_each_poll(
    kafka, topic, produce
):
    now, count = int(time.time() * 1000), 30 * RUN_RECORDS
    produce([(b"%d" % n, n % 3, now - count + n) for n in range(count)])
    async with started_consumer(kafka, KafkaAccess()) as consumer:
        partitions, values = await Partitions.open(consumer, topic, {}), []
        while len(values) < count:
            values += await first_records(partitions)
            assert sum(at.next for at in partitions.offsets.values()) == len(values)
    assert values == [b"%d" % n for n in range(count)]


async def test_a_new_leader_that_lags_is_no_recreated_topic(kafka, topic, produce, monkeypatch):
    now = int(time.time() * 1000)
    produce([("a", 0, now), ("b", 0, now), ("c", 0, now)])
    async with started_consumer(kafka, KafkaAccess()) as consumer:
        partitions = await Partitions.open(consumer, topic, {0: Offset(2, now)})
        with monkeypatch.context() as lagging:
            lagging.setattr(consumer, "highwater", lambda _: 1)
            lagging.setattr(consumer, "getmany", lambda **_: asyncio.sleep(0, {}))
            assert not await partitions.poll()
        assert await first_records(partitions) == [b"c"]


async def test_a_topic_that_ends_at_the_last_counted_record_is_another(kafka, topic, produce):
    produce(["a"])
    async with started_consumer(kafka, KafkaAccess()) as consumer:
        partitions = await Partitions.open(consumer, topic, {0: Offset(2, 1)})
        with pytest.raises(HaltedError, match="ends at offset 1"):
            await first_records(partitions)


async def test_a_distant_broker_is_not_taken_to_lack_the_topic(mock_kafka, topic, monkeypatch):
    mock_kafka.refuse_topic("other", True)
    async with started_consumer(mock_kafka.address, KafkaAccess()) as consumer:
        with monkeypatch.context() as distant:
            distant.setattr(consumer, "partitions_for_topic", lambda _: None)
            asyncio.get_running_loop().call_later(1.2, distant.undo)
            assert len(await find_partitions(consumer, topic)) == brokers.PARTITIONS
        with pytest.raises(UnavailableError, match="no topic 'other'"):
            await find_partitions(consumer, "other")


@pytest.mark.usefixtures("without_jobs")
async def test_a_topic_that_is_recreated_and_refilled_during_an_outage_stops_ingest(
    tmp_path, start_server, topic, monkeypatch
):
    monkeypatch.setattr(feed, "REQUEST_SECONDS", 1)
    tansu = start_server(brokers.Tansu())
    tansu.create_topic(topic)
    brokers.produce(tansu.address, topic, ['["old"]'] * 3)
    async with running(tmp_path, kafka=tansu.address, topic=topic) as service:
        await service.until(lambda status: status["journalled"] == 3)
        # The service shares this thread, so it sees nothing of what happens here.
        tansu.kill()
        tansu.start()
        tansu.create_topic(topic)
        for _ in range(5):
            brokers.produce(tansu.address, topic, ['["new"]'])
        time.sleep(1)  # noqa: ASYNC251
        await service.until(lambda status: "re-created" in "".join(status["waiting_for"]))
        assert (await service.get("/v1/status"))["journalled"] == 3


@pytest.mark.servers
async def test_a_member_finds_brokers_that_have_moved(topic, monkeypatch):
    monkeypatch.setattr(election, "PATIENCE_SECONDS", 1)
    with brokers.MockKafka() as old, brokers.MockKafka() as new:
        old_port, new_port = (int(each.address.split(":")[1]) for each in (old, new))
        with closing(Proxy(old_port)) as bootstrap:
            outages = Outages()
            member = election.GroupElection(outages, Settings(kafka=bootstrap.address, topic=topic))

            async def move():
                await member.won.wait()
                old.down()
                await until(lambda: outages.reasons)
                member.won.clear()
                bootstrap.target_port = new_port
                await until(member.won.is_set)
                assert not outages.reasons

            await first_of(member.run(), move())


async def test_no_offset_is_committed_during_a_rebalance(mock_kafka, topic, monkeypatch):
    commits = []
    monkeypatch.setattr(
        AIOKafkaConsumer, "commit", lambda _, at: asyncio.sleep(0, commits.append(at))
    )
    member = election.GroupElection(Outages(), Settings(kafka=mock_kafka.address, topic=topic))

    async def rebalance():
        await member.won.wait()
        member.on_partitions_revoked([])
        member.offsets = {0: Offset(1)}
        await asyncio.sleep(1.3)
        assert not commits
        member.on_partitions_assigned([])
        await until(lambda: commits)

    await first_of(member.run(), rebalance())
