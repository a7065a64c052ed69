"""The published files that have baskets in a stream."""

from collections.abc import Iterator, Mapping, Sequence

from fim_core.errors import InputError
from fim_core.parsing.times import format_time
from fim_service.history.periods import StoredHistory
from fim_service.store.provenance import ImportRecord, sum_imports
from fim_service.store.records import Entry

_IDS_SHOWN = 5


def tail_entries(history: StoredHistory) -> Iterator[Entry]:
    """The history must have been loaded with ids."""
    for part in history.baskets.tail:
        assert isinstance(part, bytes)
        yield Entry.from_bytes(part)


def list_imports(history: StoredHistory) -> dict[str, ImportRecord]:
    in_files = (file.imports for file in history.index.files)
    counted = [{file: it for file, it in part.items() if it.baskets} for part in in_files]
    return sum_imports([*counted, *(entry.imports for entry in tail_entries(history))])


def find_imports(wanted: Sequence[str], imports: Mapping[str, ImportRecord]) -> Iterator[str]:
    """Yield ids for ids or file names. One that is neither stays as it is."""
    for text in wanted:
        named = [] if text in imports else [id for id, it in imports.items() if it.name == text]
        if len(named) > 1:
            latest = ((id, format_time(int(imports[id].at) * 1000)) for id in named[-_IDS_SHOWN:])
            listed = ", ".join(f"{id} from {at}" for id, at in latest)
            raise InputError(f"{len(named):,} imports are called {text!r}, so give an id: {listed}")
        yield named[0] if named else text
