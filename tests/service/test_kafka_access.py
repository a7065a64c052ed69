"""SASL and TLS, with every client that we have."""

import asyncio
import subprocess
import sys

import confluent_kafka
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from fim_core.errors import InputError
from fim_service.config.kafka_access import KafkaAccess
from fim_service.config.settings import Settings
from fim_service.kafka.connecting import started_consumer
from fim_service.runtime.outages import UnavailableError
from tests.brokers import PARTITIONS, Tansu
from tests.service.inside import running
from tests.service.secured import PASSWORD, USER, SecuredKafka
from tests.service.talk_topic import consume

LOGIN = {"kafka_username": USER, "kafka_password": PASSWORD}


def access_to(broker):
    access = {"kafka_sasl_mechanism": broker.mechanism, **LOGIN} if broker.mechanism else {}
    if "SSL" not in broker.librdkafka_config()["security.protocol"]:
        return access | {"kafka_tls": False}
    files = {"ca": broker.ca, "cert": broker.certificate, "key": broker.key}
    return access | {f"kafka_{name}_file": path for name, path in files.items()}


def create_topics(broker, *topics):
    admin = AdminClient(broker.librdkafka_config())
    for created in admin.create_topics([NewTopic(t, PARTITIONS, 1) for t in topics]).values():
        created.result(20)


@pytest.mark.parametrize(
    "kind",
    [
        {"mechanism": "PLAIN"},
        {"mechanism": "SCRAM-SHA-256", "tls": False},
        {"mechanism": "SCRAM-SHA-512"},
        {"client_certificate": True},
    ],
    ids=["plain", "scram-256", "scram-512", "client-certificate"],
)
async def test_both_consumers_and_the_producer_get_in(start_server, tmp_path, kind):
    broker = start_server(SecuredKafka(**kind))
    create_topics(broker, "baskets", "dead")
    producer = confluent_kafka.Producer(broker.librdkafka_config())
    for value in (b"not JSON", b'["a"]'):
        producer.produce("baskets", value, partition=0)
    assert producer.flush(20) == 0
    settings = {"kafka": broker.front, "dead_letter_topic": "dead", **access_to(broker)}
    async with running(tmp_path, **settings) as service:
        await service.until(lambda status: status["journalled"] == 1)
    assert consume(broker.librdkafka_config(), "dead", 1)[0].value() == b"not JSON"


def test_commands_take_the_credentials_from_variables(start_server, tmp_path):
    broker = start_server(SecuredKafka("SCRAM-SHA-512"))
    create_topics(broker, "baskets")
    (tmp_path / "orders.txt").write_text("tea jam\n")
    variables = {f"FIM_{name.upper()}": str(value) for name, value in access_to(broker).items()}

    def fim(*words, **changed):
        command = [sys.executable, "-m", "fim_service", *words, "--kafka", broker.front]
        environment = broker.environment | variables | {"FIM_KAFKA_TLS": ""} | changed
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert "1 accepted" in fim("publish", tmp_path / "orders.txt").stdout
    assert "jam + tea" in fim("preview").stdout
    refused = fim("publish", tmp_path / "orders.txt", FIM_KAFKA_PASSWORD="hunter2")
    assert (refused.returncode, "hunter2" in refused.stderr) == (1, False)
    assert "refused the user 'shop'" in refused.stderr


async def reason_for(address, **access):
    with pytest.raises(UnavailableError) as refusal:
        async with started_consumer(address, KafkaAccess(**access), request_timeout_ms=2000):
            pass
    return str(refusal.value)


async def test_each_way_to_be_shut_out_has_its_own_reason(start_server):
    broker = start_server(SecuredKafka("SCRAM-SHA-256", client_certificate=True))
    for change, words in [
        ({"kafka_password": "hunter2"}, "refused the user 'shop' with SCRAM-SHA-256"),
        ({"kafka_sasl_mechanism": None}, "does not take PLAIN"),
        ({"kafka_ca_file": None}, "not trusted"),
        ({"kafka_cert_file": None, "kafka_key_file": None}, "--kafka-cert-file"),
        (dict.fromkeys([*LOGIN, "kafka_sasl_mechanism"]), "--kafka-username"),
        (dict.fromkeys(access_to(broker)), "--kafka-tls"),
    ]:
        reason = await reason_for(broker.front, **access_to(broker) | change)
        assert words in reason
        assert "hunter2" not in reason


async def test_a_real_brokers_refusal_is_waited_out_and_shows_no_secret(
    start_server, tmp_path, caplog
):
    class WithNoUsers(Tansu):
        def command(self):
            return [*super().command(), "--authentication"]

    access = LOGIN | {"kafka_sasl_mechanism": "SCRAM-SHA-512", "kafka_tls": False}
    address = start_server(WithNoUsers()).address
    async with running(tmp_path, wait=False, kafka=address, **access) as service:
        await service.until(lambda status: "refused the user" in str(status["waiting_for"]))
        shown = str(await service.get("/v1/status")) + repr(service.stream.settings) + caplog.text
    assert PASSWORD not in shown


async def test_a_password_is_not_sent_in_the_clear_unless_that_is_asked_for():
    heard = asyncio.Queue()

    async def listen(reader, writer):
        heard.put_nowait(await reader.read(1))
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert "--no-kafka-tls" in await reason_for(address, **LOGIN)
    assert await heard.get() == b"\x16"  # A TLS handshake.


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kafka_password": "hunter2"}, "--kafka-password needs --kafka-username"),
        ({"kafka_ca_file": "absent.pem"}, "cannot read --kafka-ca-file absent.pem"),
        ({"kafka_ca_file": __file__}, "not PEM"),
        ({"kafka_cert_file": __file__}, "cannot use --kafka-cert-file"),
        ({"kafka": "sasl://me:hunter2@host"}, "HOST:PORT"),
        ({"schema_registry": "http://me:hunter2/@host"}, "--schema-registry must be a URL"),
        ({"kafka_start": "yesterday"}, "--kafka-start"),
        ({"dead_letter_topic": "baskets"}, "must differ from --topic"),
        ({"dead_letter_topic": "a", "trend_topic": "a"}, "must differ from --trend-topic"),
        ({"items_path": "a[0]"}, "items_path"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, words):
    with pytest.raises(InputError, match=words) as refusal:
        Settings(**{"kafka": "127.0.0.1:9092"} | settings)
    assert "hunter2" not in str(refusal.value)
