"""Which TLS certificates are trusted."""

import ssl
from pathlib import Path

NOT_CHECKED = ssl.VERIFY_X509_STRICT
"""From 3.13 on, Python also checks a certificate's form. Strimzi's fail that: they lack an
Authority Key Identifier. The chain, the dates and the name are checked without it."""


def trusting(ca_file: Path | None = None) -> ssl.SSLContext:
    """Return a client's context for these authorities, or else the system's."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~NOT_CHECKED
    return context
