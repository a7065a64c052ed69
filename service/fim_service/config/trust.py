"""Whom a process trusts: the hosts that are this machine, and TLS certificates."""

import ssl
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path

NOT_CHECKED = ssl.VERIFY_X509_STRICT
"""From 3.13 on, Python also checks a certificate's form. Strimzi's fail that: they lack an
Authority Key Identifier. The chain, the dates and the name are checked without it."""


def trusting(ca_file: Path | None = None) -> ssl.SSLContext:
    """Return a client's context for these authorities, or else the system's."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~NOT_CHECKED
    return context


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
