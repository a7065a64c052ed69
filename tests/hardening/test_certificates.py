"""Certificates as Strimzi makes them, under the defaults of Python 3.13 and later."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fim_service.config.kafka_access import KafkaAccess
from fim_service.store.redis import RedisStore
from tests.servers import HOST, RedisServer, free_port


def certificate(name, key, signer, extension):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "ca"))
    now, day = datetime.now(UTC), timedelta(1)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


async def test_a_certificate_without_an_authority_key_identifier_is_trusted(
    start_server, tmp_path, monkeypatch
):
    def strict_context(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    authority, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca, own, port = tmp_path / "ca.pem", tmp_path / "own.pem", free_port()
    ca.write_bytes(certificate("ca", authority, authority, x509.BasicConstraints(True, None)))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))])
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(*form, serialization.NoEncryption())
    own.write_bytes(private + certificate("server", key, authority, names))
    lines = [f"tls-port {port}", f"tls-cert-file {own}", f"tls-key-file {own}"]
    start_server(RedisServer(None, *lines, "tls-auth-clients no"))

    with pytest.raises(ssl.SSLCertVerificationError, match="Authority Key Identifier"):
        await asyncio.open_connection(HOST, port, ssl=strict_context(cafile=ca))
    _, writer = await asyncio.open_connection(
        HOST, port, ssl=KafkaAccess(kafka_ca_file=ca).tls_context
    )
    writer.transport.abort()
    store = RedisStore(f"rediss://{HOST}:{port}?ssl_ca_certs={ca}", "shop")
    assert await store.increment("visits") == 1
    await store.aclose()
