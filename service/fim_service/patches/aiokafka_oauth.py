"""Replaces aiokafka's `conn.OAuthAuthenticator`, so that a refused token is reported as one.

A broker refuses a token with a challenge. The client must acknowledge it (RFC 7628, section 3.2.3),
and only then gets the error.

Fault: without it, aiokafka takes the challenge for success. The user is then told that the broker
"closed the connection", and not that it refused the token.
"""

from aiokafka import conn


class _Authenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> tuple[bytes, bool] | None:
        if payload:
            return b"\x01", True
        reply: tuple[bytes, bool] | None = await super().step(payload)
        return reply


def acknowledge_refused_tokens() -> None:
    conn.OAuthAuthenticator = _Authenticator
