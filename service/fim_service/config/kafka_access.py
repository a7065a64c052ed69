"""How to get into a Kafka cluster: the same settings for the service and for every command."""

import re
import ssl
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from fim_core.errors import InputError
from fim_core.parsing.times import parse_time
from fim_service.config.trust import trusting
from fim_service.runtime.wording import flag

KAFKA_GROUP = Group.create_ordered("Kafka")
_SECURITY = Group.create_ordered("Kafka security")
_SERVER = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?", re.ASCII)
_URL = re.compile(rf"https?://([^/@?#\s]*@)?{_SERVER.pattern}(/[^@?#\s]*)?", re.ASCII)
_EXTENSION = re.compile(r"[A-Za-z]+=[!-~]+")
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


def _variable(name: str, group: Group = _SECURITY, **more: Any) -> Parameter:
    """Let every command take the option from its variable, unless that is empty."""
    return Parameter(
        group=group,
        env_var=f"FIM_{name}",
        env_var_split=lambda _, value: [value] if value else [],
        **more,
    )


def check_servers(servers: str) -> None:
    if not all(_SERVER.fullmatch(server.strip()) for server in servers.split(",")):
        raise InputError("--kafka must be HOST:PORT, or several with commas between")


@dataclass(frozen=True, kw_only=True)
class KafkaAccess:
    kafka_username: Annotated[str | None, _variable("KAFKA_USERNAME")] = None
    """The SASL user, or API key."""
    kafka_password: Annotated[str | None, _variable("KAFKA_PASSWORD")] = field(
        default=None, repr=False
    )
    """The SASL password. Give it as a variable: other users of a machine can see flags."""
    kafka_sasl_mechanism: Annotated[Mechanism | None, _variable("KAFKA_SASL_MECHANISM")] = None
    """PLAIN with a user and OAUTHBEARER with a token, unless another is set."""
    kafka_token_command: Annotated[str | None, _variable("KAFKA_TOKEN_COMMAND")] = field(
        default=None, repr=False
    )
    """A shell command that prints a token for OAUTHBEARER. It is run again for new connections."""
    kafka_token_file: Annotated[Path | None, _variable("KAFKA_TOKEN_FILE")] = None
    """A file that another program keeps a valid token in. It is read for each new connection."""
    kafka_token_extensions: Annotated[str | None, _variable("KAFKA_TOKEN_EXTENSIONS")] = None
    """What the broker wants with a token, such as logicalCluster=lkc-1,identityPoolId=pool-1."""
    kafka_tls: Annotated[bool | None, _variable("KAFKA_TLS", negative="--no-kafka-tls")] = None
    """Connect over TLS. This is the default once a user, a token or a certificate is set."""
    kafka_ca_file: Annotated[Path | None, _variable("KAFKA_CA_FILE")] = None
    """A PEM file of the authorities to trust, in place of the system's."""
    kafka_cert_file: Annotated[Path | None, _variable("KAFKA_CERT_FILE")] = None
    """A PEM file with this client's certificate."""
    kafka_key_file: Annotated[Path | None, _variable("KAFKA_KEY_FILE")] = None
    """A PEM file with that certificate's key, if it is in a file of its own."""
    kafka_key_password: Annotated[str | None, _variable("KAFKA_KEY_PASSWORD")] = field(
        default=None, repr=False
    )
    """The password of that key."""

    def __post_init__(self) -> None:
        for name, needed in (
            ("username", "password"),
            ("password", "username"),
            ("key_file", "cert_file"),
            ("key_password", "cert_file"),
        ):
            if getattr(self, f"kafka_{name}") and not getattr(self, f"kafka_{needed}"):
                raise InputError(f"{flag(f'kafka_{name}')} needs {flag(f'kafka_{needed}')}")
        self._check_mechanism()
        if self.kafka_tls is False and (self.kafka_ca_file or self.kafka_cert_file):
            raise InputError("--no-kafka-tls cannot be set with a certificate")
        _ = self.tls_context

    def _check_mechanism(self) -> None:
        tokens, mechanism = "--kafka-token-command or --kafka-token-file", self.kafka_sasl_mechanism
        ways = self.kafka_username, self.kafka_token_command, self.kafka_token_file
        if sum(map(bool, ways)) > 1:
            raise InputError(f"set only one of --kafka-username, {tokens}")
        if mechanism == "OAUTHBEARER" and not self.has_tokens:
            raise InputError(f"--kafka-sasl-mechanism OAUTHBEARER needs {tokens}")
        if mechanism not in (None, "OAUTHBEARER") and not self.kafka_username:
            raise InputError("--kafka-sasl-mechanism needs --kafka-username")
        if self.token_extensions and not self.has_tokens:
            raise InputError(f"--kafka-token-extensions needs {tokens}")

    @property
    def has_tokens(self) -> bool:
        return bool(self.kafka_token_command or self.kafka_token_file)

    @property
    def token_extensions(self) -> dict[str, str]:
        pairs = (self.kafka_token_extensions or "").replace(",", " ").split()
        if not all(map(_EXTENSION.fullmatch, pairs)):
            raise InputError("--kafka-token-extensions must be NAME=VALUE, with commas between")
        return dict(pair.split("=", 1) for pair in pairs)

    @cached_property
    def tls_context(self) -> ssl.SSLContext | None:
        has_secret = self.kafka_username or self.has_tokens
        is_implied = has_secret or self.kafka_ca_file or self.kafka_cert_file
        if not (is_implied if self.kafka_tls is None else self.kafka_tls):
            return None
        source = f"--kafka-ca-file {self.kafka_ca_file}"
        try:
            context = trusting(self.kafka_ca_file)
            if self.kafka_cert_file:
                source = f"--kafka-cert-file {self.kafka_cert_file} with its key"
                # With no password at all, OpenSSL would ask for one on the terminal.
                password = self.kafka_key_password or ""
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file, password)
        except ssl.SSLError:
            reason = "it is not PEM, the key is not its own, or --kafka-key-password is wrong"
            is_ca = source.startswith("--kafka-ca")
            raise InputError(
                f"cannot use {source}: {'it is not PEM' if is_ca else reason}"
            ) from None
        except OSError as error:
            raise InputError(f"cannot read {source}: {error.strerror}") from None
        return context


@dataclass(frozen=True, kw_only=True)
class TopicOptions(KafkaAccess):
    """What a reader of a topic needs as well."""

    kafka_start: Annotated[str, Parameter(group=KAFKA_GROUP)] = "earliest"
    """Where a new stream starts: earliest, latest, or a time such as 2026-03-01T10:00Z."""
    schema_registry: Annotated[str | None, _variable("SCHEMA_REGISTRY", KAFKA_GROUP)] = field(
        default=None, repr=False
    )
    """The URL of a Schema Registry, for Avro records. It may hold a user and password."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.start_in(UTC)
        if self.schema_registry:
            if not _URL.fullmatch(self.schema_registry):
                raise InputError(
                    "--schema-registry must be a URL such as https://USER:PASSWORD@HOST:8081, "
                    "with any / or @ in the password written as %2F or %40"
                )
            if find_spec("fastavro") is None:
                raise InputError("--schema-registry needs: pip install 'fim-stream[avro]'")

    def start_in(self, zone: tzinfo) -> str | int:
        """`earliest`, `latest`, or a time in epoch milliseconds."""
        if self.kafka_start in ("earliest", "latest"):
            return self.kafka_start
        try:
            return parse_time(self.kafka_start, zone)
        except InputError:
            raise InputError(
                "--kafka-start must be earliest, latest, or a time such as 2026-03-01T10:00Z"
            ) from None


KafkaAccessFlags = Annotated[KafkaAccess | None, Parameter(name="*")]
