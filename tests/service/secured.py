"""A TLS and SASL front for Tansu, whose own TLS does not start and whose SASL has no first user."""

import asyncio
import base64
import hashlib
import hmac
import ssl
import struct
import threading
import time
from contextlib import suppress

import trustme

from tests.brokers import Tansu
from tests.servers import HOST, free_port

USER, PASSWORD = "shop", "made-up pass=word,"
TOKEN = "made.up-token_1"
_HANDSHAKE, _API_VERSIONS, _AUTHENTICATE = 17, 18, 36
_UNSUPPORTED_MECHANISM, _AUTHENTICATION_FAILED = 33, 58


class SecuredKafka(Tansu):
    """Clients are told of `front` alone, so that every connection goes through it."""

    def __init__(self, mechanism=None, tls=True, client_certificate=False):
        super().__init__()
        self.mechanism = mechanism
        self.token, self.greetings, self._clients = TOKEN, [], []
        self._front_port = free_port()
        self.front = f"{HOST}:{self._front_port}"
        self.ca, self.certificate, self.key = (self.folder / n for n in ("ca", "cert", "key"))
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        client = authority.issue_cert("client.example")
        client.cert_chain_pems[0].write_to_path(self.certificate)
        client.private_key_pem.write_to_path(self.key)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        if tls:
            authority.issue_cert(HOST).configure_cert(self._tls)
        if client_certificate:
            authority.configure_trust(self._tls)
            self._tls.verify_mode = ssl.CERT_REQUIRED
        self._listening, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))
        self._thread.start()
        self._listening.wait()

    def command(self):
        words = super().command()
        words[words.index("--advertised-listener-url") + 1] = f"tcp://{self.front}"
        return words

    def librdkafka_config(self):
        """For a client that shares no code with ours, or with this front."""
        protocol = "SSL" if self._tls else "PLAINTEXT"
        config = {"bootstrap.servers": self.front, "security.protocol": protocol, "log_level": 2}
        if self._tls:
            files = {"ca": self.ca, "certificate": self.certificate, "key": self.key}
            config |= {f"ssl.{name}.location": str(path) for name, path in files.items()}
        if self.mechanism:
            config |= {"security.protocol": f"SASL_{protocol}", "sasl.mechanism": self.mechanism}
            config |= {"sasl.username": USER, "sasl.password": PASSWORD}
        if self.mechanism == "OAUTHBEARER":
            config["oauth_cb"] = lambda _: (self.token, time.time() + 3600)
        return config

    def expire_token(self, new):
        """Like a broker, hangs up on those who came in with the old one."""
        self.token = new
        for client in self._clients:
            self._loop.call_soon_threadsafe(client.transport.abort)

    def close(self):
        self._closing.set()
        self._thread.join()
        super().close()

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        async with await asyncio.start_server(self._admit, HOST, self._front_port, ssl=self._tls):
            self._listening.set()
            await asyncio.to_thread(self._closing.wait)

    async def _admit(self, reader, writer):
        writers = [writer]
        self._clients.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            broker = await asyncio.open_connection(HOST, self.port)
            writers.append(broker[1])
            if not self.mechanism or await self._authenticate(reader, writer, *broker):
                await asyncio.gather(_copy(reader, broker[1]), _copy(broker[0], writer))
        await asyncio.sleep(0)
        for each in writers:
            each.transport.abort()

    async def _authenticate(self, reader, writer, from_broker, to_broker):
        exchanges = {"PLAIN": _plain(), "OAUTHBEARER": self._bearer()}
        exchange = exchanges.get(self.mechanism) or _scram(self.mechanism)
        next(exchange)
        while True:
            request = await _read_frame(reader)
            key, version, _, name_bytes = struct.unpack_from(">hhih", request)
            number, body = request[4:8], request[10 + max(name_bytes, 0) :]
            if key == _API_VERSIONS:
                to_broker.write(_framed(request))
                writer.write(_framed(await _read_frame(from_broker)))
            elif key == _HANDSHAKE:
                ours = self.mechanism.encode()
                error = 0 if body[2:] == ours else _UNSUPPORTED_MECHANISM
                writer.write(_framed(number + struct.pack(">hih", error, 1, len(ours)) + ours))
            elif key == _AUTHENTICATE and version < 2:
                answer, is_last = exchange.send(body[4:])
                error = _AUTHENTICATION_FAILED if answer is None else 0
                fields = struct.pack(">hh", error, -1) + _framed(answer or b"") + bytes(8 * version)
                writer.write(_framed(number + fields))
                await writer.drain()
                if is_last:
                    return not error
            else:
                return False

    def _bearer(self):
        """The server's side of RFC 7628: a refusal starts as a challenge, with no error code."""
        self.greetings.append((yield).decode().split("\x01"))
        if f"auth=Bearer {self.token}" in self.greetings[-1]:
            yield b"", True
        yield b'{"status":"invalid_token"}', False
        yield None, True


def _plain():
    message = yield
    yield b"" if message.decode().split("\0")[1:] == [USER, PASSWORD] else None, True


def _scram(mechanism):
    """The server's side of RFC 5802."""
    digest, salt = "sha" + mechanism[-3:], b"salt"
    first = (yield).decode().split(",", 2)[2]
    fields = dict(part.split("=", 1) for part in first.split(","))
    challenge = f"r={fields['r']}server,s={base64.b64encode(salt).decode()},i=4096"
    final, _, proof = (yield challenge.encode(), False).decode().rpartition(",p=")
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), salt, 4096)
    said = f"{first},{challenge},{final}".encode()
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
    expected = bytes(a ^ b for a, b in zip(key, signature, strict=True))
    ours = hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest)
    is_right = (fields["n"], base64.b64decode(proof)) == (USER, expected)
    yield b"v=" + base64.b64encode(ours) if is_right else None, True


def _framed(data):
    return len(data).to_bytes(4) + data


async def _read_frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()
