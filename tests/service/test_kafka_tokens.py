"""OAUTHBEARER, with a token from a command or a file."""

import confluent_kafka
import pytest

from fim_core.errors import InputError
from fim_service.config.kafka_access import KafkaAccess
from fim_service.kafka import tokens
from tests.service.inside import running
from tests.service.secured import TOKEN, SecuredKafka
from tests.service.talk_topic import consume
from tests.service.test_kafka_access import reason_for


@pytest.fixture
def broker(start_server):
    return start_server(SecuredKafka("OAUTHBEARER"))


def send(broker, *values):
    producer = confluent_kafka.Producer(broker.librdkafka_config())
    for value in values:
        producer.produce("baskets", value, partition=0)
    assert producer.flush(20) == 0


@pytest.mark.usefixtures("without_jobs")
async def test_every_client_goes_on_with_a_new_token_and_none_is_shown(
    broker, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(tokens, "REUSE_SECONDS", 0.2)
    admin = confluent_kafka.admin.AdminClient(broker.librdkafka_config())
    admin.poll(0)  # Fetches its token.
    topics = [confluent_kafka.admin.NewTopic(name, 1, 1) for name in ("baskets", "dead")]
    for created in admin.create_topics(topics).values():
        created.result(20)
    (file := tmp_path / "token").write_text(TOKEN + "\n")
    settings = {"kafka": broker.front, "kafka_ca_file": broker.ca, "dead_letter_topic": "dead"}
    settings |= {"kafka_token_command": f"cat {file}", "kafka_token_extensions": "pool=a-1,b=2"}
    send(broker, b'["a"]', b"first")
    async with running(tmp_path, **settings) as service:
        await service.until(lambda status: status["dead_letters"] == 1)
        assert ["n,,", f"auth=Bearer {TOKEN}", "pool=a-1", "b=2", "", ""] in broker.greetings
        file.write_text("made.up-token_2")
        broker.expire_token("made.up-token_2")
        send(broker, b'["b"]', b"second")
        await service.until(lambda status: status["dead_letters"] == 2 and status["ready"])
        status = await service.get("/v1/status")
    assert status["journalled"] == 2
    letters = consume(broker.librdkafka_config(), "dead", 2)
    assert [each.value() for each in letters] == [b"first", b"second"]
    assert "up-token" not in f"{status} {service.stream.settings} {caplog.text}"


async def test_each_way_to_lack_a_good_token_has_its_own_reason(
    broker, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(tokens, "COMMAND_SECONDS", 0.5)
    (stale := tmp_path / "token").write_text("hunter2")
    for source, given, words in [
        ("file", stale, "refused the token"),
        ("file", tmp_path / "hunter2", "cannot read --kafka-token-file"),
        ("command", "echo hunter2; echo hunter2 >&2; exit 3", "exited with 3"),
        ("command", """echo '{"access_token": "hunter2"}'""", "must print one token"),
        ("command", "true", "must print one token"),
        ("command", "echo hunter2; exec sleep 9", "did not end"),
    ]:
        access = {f"kafka_token_{source}": given, "kafka_ca_file": broker.ca}
        reason = await reason_for(broker.front, **access)
        assert words in reason
        assert "hunter2" not in reason + caplog.text


async def test_a_burst_of_connections_runs_the_command_once(tmp_path):
    access = KafkaAccess(kafka_token_command=f"echo run >> {tmp_path}/runs; echo abc")
    assert [await tokens.tokens_for(access).token() for _ in range(3)] == ["abc"] * 3
    assert (tmp_path / "runs").read_text() == "run\n"
    assert access.tls_context


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs --kafka-token-command or"),
        ({"sasl_mechanism": "PLAIN", "token_file": "a"}, "needs --kafka-username"),
        ({"token_command": "a", "token_file": "a"}, "only one"),
        ({"token_file": "a", "token_extensions": "pool"}, "NAME=VALUE"),
        ({"token_extensions": "pool=1"}, "needs --kafka-token-command or"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        KafkaAccess(**{f"kafka_{name}": value for name, value in settings.items()})
