"""Loading a snapshot's itemsets."""

from fim_core.baskets.arrow import is_nfc
from fim_core.errors import InputError
from fim_core.itemsets import stored_itemsets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.query.batch import mine
from fim_core.reading.catalog import Catalog
from fim_service.history.folder import Folder
from fim_service.history.rotated import range_of, read_seal
from fim_service.history.snapshot_baskets import snapshot_baskets
from fim_service.migrations.snapshots import migrate_result
from fim_service.runtime.outages import UnavailableError
from fim_service.store.history import Snapshot


def load_itemsets(folder: Folder, snapshot: Snapshot, memory: int = 1 << 30) -> Itemsets:
    name = snapshot.name
    with folder.open(f"{name}.itemsets") as file:
        try:
            stored = stored_itemsets.decode(file.read())
        except InputError as error:
            raise UnavailableError(f"History at {folder}: {name}: {error}") from error
    if is_nfc(stored.names):
        return Itemsets(*stored)
    return migrate_result(stored, snapshot, lambda: _mine_again(folder, snapshot, memory))


def _mine_again(folder: Folder, snapshot: Snapshot, memory: int) -> Itemsets | None:
    """Return the snapshot's sets from its baskets, unless some of those have expired."""
    ranges = sorted((held.start, held.stop, it) for it in folder.names() if (held := range_of(it)))
    files, end = [], snapshot.start
    for start, stop, name in ranges:
        if start == end < snapshot.end:
            files.append(read_seal(folder, name).file)
            end = stop
    if end < snapshot.end:
        return None
    source = snapshot_baskets(snapshot, folder.location, files, Catalog())
    return mine(source, min_count=snapshot.min_count, max_size=snapshot.max_size, memory=memory)
