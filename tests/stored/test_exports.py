"""What earlier releases published still counts once, and what they took back is removed."""

import tarfile
from pathlib import Path

import duckdb
import pytest

from tests.service.talk import get
from tests.stored.exports import GROWN, STORED, TAKEN_BACK, write_exports


@pytest.fixture(params=[False, True], ids=["opened", "restored"])
def open_release(request, tmp_path, start_service, fim):
    def start(version):
        with tarfile.open(Path(__file__).with_name(f"exports-{version}.tar.xz")) as archive:
            archive.extractall(folder := tmp_path / "data", filter="data")
        if request.param:
            for file in folder.glob("*.sqlite*"):
                file.unlink()
            assert fim("restore", "--data-dir", folder).status == 0
        return start_service(folder=tmp_path)

    return start


@pytest.mark.parametrize(("version", "returning"), [("0.1.0", 0), ("0.2.0", len(TAKEN_BACK))])
def test_an_export_counts_once_grown_or_saved_again(
    open_release, fim, tmp_path, version, returning
):
    service = open_release(version)
    assert service.baskets() == 3 * STORED - returning
    for export in write_exports(tmp_path, STORED):
        assert fim("publish", export, "--url", service.url).status == 0
    assert service.baskets() == 3 * STORED
    for seconds in (False, True):
        for export in write_exports(tmp_path, GROWN, seconds):
            assert fim("publish", export, "--url", service.url).status == 0
        assert service.baskets() == 3 * GROWN


def test_what_0_2_0_took_back_leaves_the_files_and_the_snapshot_that_held_it(
    open_release, tmp_path
):
    service, history = open_release("0.2.0"), tmp_path / "data" / "history"
    ids = [id for (id,) in duckdb.sql(f"SELECT id FROM '{history}/*.parquet'").fetchall()]
    assert (len(ids), set(ids) & set(TAKEN_BACK)) == (3 * STORED - len(TAKEN_BACK), set())
    assert not list(history.glob("_retracted/*"))
    assert get(service, "/v1/status")["retracted"] == len(TAKEN_BACK)
    assert [it["id"] for it in get(service, "/v1/snapshots")["snapshots"]] == [2]
