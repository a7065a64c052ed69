import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import Provenance
from fim_service.history import rotated
from fim_service.store.chunk import Chunk
from fim_service.store.records import Head


def test_a_file_keeps_every_basket_but_not_the_labels_of_ever_new_items(monkeypatch):
    monkeypatch.setattr(rotated, "_LABEL_BYTES", 1000)
    labels = {f"item {n}": "x" * 100 for n in range(100)}
    baskets = Baskets.from_lists([[item] for item in labels], [0] * 100, labels=labels)
    builder = rotated.RotatedFileBuilder([])
    builder.add(Chunk.of(baskets, Provenance.of_marks(baskets.times)))
    _, data = builder.finish(rotated.Seal.new(0, Head("store", end=100), {}), {})
    metadata = pq.ParquetFile(pa.BufferReader(data)).metadata
    kept = msgspec.json.decode(metadata.metadata[rotated.LABELS_KEY])
    assert (metadata.num_rows, list(kept)) == (100, list(labels)[:9])
