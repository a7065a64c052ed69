"""Bearer tokens for OAUTHBEARER, from a command or a file. No error ever quotes one."""

import asyncio
import re
import subprocess
import threading
import time
from functools import cache
from pathlib import Path

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaError

from fim_service.config.kafka_access import KafkaAccess
from fim_service.patches.aiokafka_oauth import acknowledge_refused_tokens

COMMAND_SECONDS = 10
# Connections are made in bursts, and one run of the command serves a burst.
REUSE_SECONDS = 5.0
_BEARER_TOKEN = re.compile(rb"[\w.~+/-]+=*")


class TokenError(KafkaError):  # type: ignore[misc]
    """aiokafka takes a KafkaError for a failed connection. Any other would end its tasks."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Each new connection asks for a token, and a broker hangs up when one expires."""

    def __init__(self, command: str | None, file: Path | None, extensions: dict[str, str]) -> None:
        self._command, self._file, self._extensions = command, file, extensions
        self._turn = threading.Lock()
        self._printed, self._printed_at = b"", -REUSE_SECONDS

    async def token(self) -> str:
        token = (await asyncio.to_thread(self._read if self._file else self._run)).strip()
        if not _BEARER_TOKEN.fullmatch(token):
            source = "file must hold" if self._file else "command must print"
            raise TokenError(f"--kafka-token-{source} one token, and nothing else")
        return token.decode()

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _read(self) -> bytes:
        assert self._file
        try:
            return self._file.read_bytes()
        except OSError as error:
            # Not its name either: that may be a token which was given by mistake.
            raise TokenError(f"cannot read --kafka-token-file: {error.strerror}") from None

    def _run(self) -> bytes:
        assert self._command
        with self._turn:
            if time.monotonic() - self._printed_at >= REUSE_SECONDS:
                self._printed, self._printed_at = _output_of(self._command), time.monotonic()
            return self._printed


@cache
def tokens_for(access: KafkaAccess) -> Tokens | None:
    if not access.has_tokens:
        return None
    acknowledge_refused_tokens()
    return Tokens(access.kafka_token_command, access.kafka_token_file, access.token_extensions)


def _output_of(command: str) -> bytes:
    # The command, and what it says of a failure, can hold secrets too.
    try:
        done = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TokenError(f"--kafka-token-command did not end in {COMMAND_SECONDS} s") from None
    except OSError as error:
        raise TokenError(f"cannot start --kafka-token-command: {error.strerror}") from None
    if done.returncode:
        raise TokenError(
            f"--kafka-token-command exited with {done.returncode}: run it yourself to see why"
        )
    return done.stdout
