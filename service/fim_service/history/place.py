"""Which folder holds a stream's history when --history does not say.

The first stream of a data directory has `history`, whatever its name. Others have `history-NAME`.
"""

from contextlib import suppress

from filelock import FileLock

from fim_core.errors import InputError
from fim_service.config.settings import StreamSettings
from fim_service.history.attach import read_marker
from fim_service.history.folder import Folder
from fim_service.migrations.first_stream import streams_with_store_id
from fim_service.runtime.outages import UnavailableError

_FIRST_STREAM = "first-stream.txt"


def history_of(settings: StreamSettings) -> Folder:
    if settings.history:
        return Folder(settings.history)
    own = settings.data_dir / f"history-{settings.stream}"
    first = Folder(str(settings.data_dir / "history"))
    owners = _owners(settings, first)
    if own.is_dir() or (owners and settings.stream not in owners):
        return Folder(str(own))
    return first


def reserve_history(settings: StreamSettings, *, has_checked: bool = False) -> None:
    """Make this the first stream, unless there is one. A used history must be checked first."""
    data_dir = settings.data_dir
    if settings.history or not history_of(settings).location.endswith("/history"):
        return
    # If the folder cannot be written, the store or the history will say so.
    with suppress(OSError, UnavailableError):
        if has_checked or not any(data_dir.glob("history/*")):
            with FileLock(data_dir / f".{_FIRST_STREAM}.lock"):
                if not (data_dir / _FIRST_STREAM).exists():
                    Folder(str(data_dir)).write(_FIRST_STREAM, settings.stream.encode())


def _owners(settings: StreamSettings, first: Folder) -> list[str]:
    """Return the streams that `first` is known to belong to."""
    with suppress(OSError):
        return (settings.data_dir / _FIRST_STREAM).read_text(errors="replace").split()
    with suppress(UnavailableError, InputError):
        if not settings.redis and (store_id := read_marker(first)):
            return streams_with_store_id(settings.data_dir, store_id)
    return []
