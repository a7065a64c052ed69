"""Customers, quantities, tombstones and amendments that wait are stored."""

import tarfile
from pathlib import Path

import duckdb
import pytest

from tests.service.inside import running
from tests.stored.stream import BASKETS, CUSTOMERS, TAKEN_BACK


@pytest.mark.usefixtures("without_jobs")
async def test_a_store_of_format_3_has_them_all(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-3.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    async with running(folder := tmp_path / "sqlite") as service:
        query = f"SELECT items, line_quantities FROM '{folder}/history/*.parquet' ORDER BY seq"
        assert duckdb.sql(query).fetchall() == [(sorted(it), [2] * len(it)) for it in BASKETS]
        assert (await service.post([TAKEN_BACK]))["retracted"] == 1
        erased = await service.http.delete("/v1/baskets", params={"customer": CUSTOMERS[0]})
        assert erased.json()["retracted"] == CUSTOMERS.count(CUSTOMERS[0])
