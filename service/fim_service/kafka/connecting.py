"""Starting and stopping Kafka's clients, and diagnosing a connection that fails."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    KafkaConnectionError,
    KafkaError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest
from faust.auth import OAuthCredentials
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth
from faust.types.auth import CredentialsT

from fim_service.config.kafka_access import KafkaAccess
from fim_service.config.settings import Settings
from fim_service.kafka.tokens import TokenError, tokens_for
from fim_service.patches.aiokafka_fetch import IN_RUNS
from fim_service.patches.aiokafka_stop import stop_consumer
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import mark_as_seen

_PATIENCE_SECONDS = 3
CLOSE_SECONDS = 10
SCRAM_REFUSALS = (KeyError, ValueError)
"""What aiokafka raises when a broker refuses within the SCRAM exchange, with no error code."""


def credentials(access: KafkaAccess) -> CredentialsT | None:
    if tokens := tokens_for(access):
        return OAuthCredentials(oauth_cb=tokens, ssl_context=access.tls_context)
    if access.kafka_username:
        return faust.SASLCredentials(
            username=access.kafka_username,
            password=access.kafka_password,
            ssl_context=access.tls_context,
            mechanism=access.kafka_sasl_mechanism,
        )
    return faust.SSLCredentials(access.tls_context) if access.tls_context else None


def client_options(access: KafkaAccess) -> Mapping[str, Any]:
    """Return the credentials as any aiokafka client takes them. They hold the password."""
    return credentials_to_aiokafka_auth(credentials(access))


async def start_client(start: Awaitable[object], servers: str, access: KafkaAccess) -> None:
    """Wait for a client's `start()`, or raise UnavailableError with the cause."""
    try:
        await start
    except (KafkaConnectionError, *SCRAM_REFUSALS) as error:
        reason = await diagnose_connection(servers, access)
        raise UnavailableError(reason or f"cannot reach Kafka at {servers}") from error


async def stop_client(stop: Awaitable[None], extra_seconds: float = 0) -> None:
    """Wait a while for a client to stop, but never interrupt it, and drop what it raises.

    Half stopped, a member would keep its place in the group and a producer would go on sending.
    With a broker away, aiokafka's `stop` can raise CancelledError, which would end the caller.
    """
    stopping = asyncio.ensure_future(stop)
    stopping.add_done_callback(mark_as_seen)
    await asyncio.wait([stopping], timeout=CLOSE_SECONDS + extra_seconds)


async def diagnose_connection(servers: str, access: KafkaAccess) -> str | None:
    """Connect to each bootstrap server, and say what went wrong. None if one lets us in."""
    if tokens := tokens_for(access):
        try:
            await tokens.token()
        except TokenError as error:
            return f"no token for Kafka: {error.args[0]}"
    hosts = collect_hosts(servers, randomize=False)
    reasons = await asyncio.gather(*(_probe(host, port, access) for host, port, _ in hosts))
    return f"cannot reach Kafka at {'; '.join(map(str, reasons))}" if all(reasons) else None


async def _probe(host: str, port: int, access: KafkaAccess) -> str | None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            connection = await create_conn(host, port, client_id="fim", **client_options(access))
            try:
                await connection.send(MetadataRequest([]))
            finally:
                connection.close()
    except (OSError, KafkaError, *SCRAM_REFUSALS) as error:
        return f"{host}:{port}: {_explain(error, access)}"
    return None


def _explain(error: Exception, access: KafkaAccess) -> str:
    """Name the cause. A client's own error is the same whatever that is."""
    mechanism = access.kafka_sasl_mechanism or "PLAIN"
    if isinstance(error, SaslAuthenticationFailed) and access.has_tokens:
        return "it refused the token, which may have expired, or be meant for another cluster"
    if isinstance(error, UnsupportedSaslMechanismError) and access.has_tokens:
        return "it does not take OAUTHBEARER: use another of its ports, or --kafka-username"
    if isinstance(error, SaslAuthenticationFailed) or type(error) in SCRAM_REFUSALS:
        return (
            f"it refused the user {access.kafka_username!r} with {mechanism}: "
            "check --kafka-username, --kafka-password and --kafka-sasl-mechanism"
        )
    if isinstance(error, UnsupportedSaslMechanismError):
        return f"it does not take {mechanism}: set another --kafka-sasl-mechanism"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}): see --kafka-ca-file"
    if isinstance(error, ssl.SSLError | ConnectionResetError) and access.tls_context:
        return "it broke off the TLS handshake, and may want --kafka-cert-file, or --no-kafka-tls"
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, OSError):
        is_refused = isinstance(error, ConnectionRefusedError)
        return "connection refused" if is_refused else str(error)
    remedies = ["--kafka-cert-file" if access.tls_context else "--kafka-tls"]
    if access.has_tokens:
        remedies.append("another token")
    else:
        remedies.append("another user or password" if access.kafka_username else "--kafka-username")
    return f"it closed the connection, and may want {' or '.join(remedies)}"


def consumer_for(
    settings: Settings, **options: Any
) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
    client_id = f"fim-{settings.stream}"
    return started_consumer(settings.kafka or "", settings, client_id=client_id, **options)


@asynccontextmanager
async def started_consumer(
    servers: str, access: KafkaAccess, **options: Any
) -> AsyncIterator[AIOKafkaConsumer]:
    """Yield a consumer that reads only what is committed, and never moves by itself.

    Kafka's errors come out as UnavailableError.
    """
    consumer = AIOKafkaConsumer(
        bootstrap_servers=servers,
        enable_auto_commit=False,
        # With a reset policy, an offset out of range would silently skip or repeat records.
        auto_offset_reset="none",
        isolation_level="read_committed",
        metadata_max_age_ms=10_000,
        **IN_RUNS,
        **client_options(access),
        **options,
    )
    try:
        await start_client(consumer.start(), servers, access)
        yield consumer
    except (KafkaError, TimeoutError) as error:
        raise UnavailableError(f"Kafka: {str(error) or 'no answer in time'}") from error
    finally:
        await stop_client(stop_consumer(consumer))
