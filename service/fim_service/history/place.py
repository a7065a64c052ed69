"""Which folder holds a stream's history when --history does not say.

The first stream of a data directory has `history`, whatever its name. Others have `history-NAME`.
"""

from contextlib import suppress

from filelock import FileLock

from fim_core.errors import InputError
from fim_service.config.settings import StreamSettings
from fim_service.history.attach import read_marker
from fim_service.history.folder import Folder
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import DamagedError
from fim_service.store.records import Head
from fim_service.store.sqlite import peek

_FIRST_STREAM = "first-stream.txt"


def history_of(settings: StreamSettings) -> Folder:
    if settings.history:
        return Folder(settings.history)
    own = settings.data_dir / f"history-{settings.stream}"
    first = Folder(str(settings.data_dir / "history"))
    inverted_index = _holders(settings, first)
    is_later = own.is_dir() or (inverted_index and settings.stream not in inverted_index)
    return Folder(str(own)) if is_later else first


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


def _holders(settings: StreamSettings, first: Folder) -> list[str]:
    """Return the streams that `first` is known to belong to."""
    with suppress(OSError):
        return (settings.data_dir / _FIRST_STREAM).read_text(errors="replace").split()
    # Release 0.1.0 noted no name, so only the stores can tell.
    with suppress(UnavailableError, InputError, DamagedError):
        if not settings.redis and (store_id := read_marker(first)):
            heads = {path.stem: peek(path, Head.key) for path in settings.data_dir.glob("*.sqlite")}
            return [
                name
                for name, head in heads.items()
                if head and Head.from_bytes(head).store_id == store_id
            ]
    return []
