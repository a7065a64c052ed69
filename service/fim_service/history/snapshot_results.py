"""Loading a snapshot's itemsets."""

from contextlib import suppress

from fim_core.errors import InputError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.respelling import is_misspelled
from fim_core.query.batch import mine
from fim_core.reading.catalog import Catalog
from fim_service.history.folder import Folder
from fim_service.history.rotated import range_of, read_seal
from fim_service.history.snapshot_baskets import snapshot_baskets
from fim_service.runtime.outages import UnavailableError
from fim_service.store.history import Snapshot


def load_itemsets(folder: Folder, snapshot: Snapshot, memory: int = 1 << 30) -> Itemsets:
    name = snapshot.name
    with folder.open(f"{name}.itemsets") as file:
        try:
            stored = Itemsets.as_stored(file.read())
        except InputError as error:
            raise UnavailableError(f"History at {folder}: {name}: {error}") from error
    if not is_misspelled(stored):
        return stored
    # 0.1.0 counted an item's spellings apart. Only the baskets give every count of the one item.
    with suppress(InputError):
        if (again := _mined_again(folder, snapshot, memory)) and again.weight == stored.weight:
            return again
    return stored.respelled(snapshot.unlisted_max)[0]


def _mined_again(folder: Folder, snapshot: Snapshot, memory: int) -> Itemsets | None:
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
