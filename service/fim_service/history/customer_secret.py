"""The key of the customers' hashes. The store has it, and the history a copy for a restore."""

import secrets

from fim_service.history.folder import Folder
from fim_service.runtime.outages import UnavailableError
from fim_service.store.records import Head

SECRET = "_customer-secret"


def find_secret(folder: Folder, head: Head, stored: bytes | None) -> bytes:
    """Return the stream's secret, or a new one if no basket has a customer yet."""
    if secret := stored or folder.read(SECRET):
        return secret
    if head.has_customers:
        raise UnavailableError(
            f"History at {folder} lacks {SECRET}. Put it back or, if it is lost, write a long "
            "random text into that file: the customers so far can then no longer be found"
        )
    return secrets.token_hex(32).encode()


def keep_secret(folder: Folder, secret: bytes) -> None:
    if folder.read(SECRET) != secret:
        folder.write(SECRET, secret)
